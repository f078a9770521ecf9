// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
// A cache on real pins. It uses REQUIRE, so it serves in threads and children too.
#pragma once

#include <atomic>
#include <functional>
#include <string>

#include <infiniband/vext_mr_cache.h>

#include "buffer.hpp"
#include "device.hpp"

namespace test {

const vext_mr_cache_ops &cache_ops();
const vext_mmu_notify_ops &notify_ops();

// The monitor that a cache would get now. Skips the program if VEXT_MONITOR's is unavailable.
vext_monitor monitor();

// Whether this kernel's userfaultfd can follow this program's .data.
bool static_data_can_be_followed();

constexpr unsigned local = IBV_ACCESS_LOCAL_WRITE;
constexpr unsigned remote_read = local | IBV_ACCESS_REMOTE_READ;
constexpr unsigned remote_write = local | IBV_ACCESS_REMOTE_WRITE;

// Whether a transfer through the key moves what the CPU sees, at the start of every page.
bool moves_current_bytes(Device &device, uint32_t lkey, const void *addr, size_t length);

// A registrar on a device, which counts, and lets a test step in.
class Pins {
public:
	explicit Pins(std::unique_ptr<Device> opened = open_device());
	~Pins(); // requires that no pin is left
	Pins(const Pins &) = delete;

	uint64_t live() const { return regs - deregs; }

	const std::unique_ptr<Device> device;
	const vext_mr_registrar registrar;
	std::atomic<uint64_t> regs{0}, deregs{0}, bytes{0}, peak_bytes{0};

	// Set these before any other thread runs. A non-zero result fails the call with that errno.
	std::function<int(const vext_mr_request &)> before_reg;
	std::function<void(const vext_mr_request &)> after_reg;
	std::function<int(ibv_mr *)> before_dereg;

private:
	static ibv_mr *reg(void *self, ibv_pd *pd, const vext_mr_request *request, void **context);
	static int dereg(void *self, ibv_mr *mr, void *context);
};

class Cache {
public:
	// Fills in attr's size and registrar.
	explicit Cache(Pins &pins, vext_mr_cache_attr attr = {});
	// On libibverbs, with no registrar.
	explicit Cache(Device &device, vext_mr_cache_attr attr = {});
	~Cache();
	Cache(const Cache &) = delete;

	operator vext_mr_cache *() const { return cache_; }
	int close();

	// These require success.
	const vext_mr *get(void *addr, size_t length, unsigned access = local, unsigned flags = 0);
	const vext_mr *get(const Buffer &buffer, unsigned access = local, unsigned flags = 0)
	{
		return get(buffer.addr(), buffer.length(), access, flags);
	}
	void put(const vext_mr *mr);
	vext_mr_cache_stats stats();

	// Stamps the memory, and then gets, transfers and puts. False if old bytes were moved.
	bool fresh(void *addr, size_t length, unsigned access = local, unsigned flags = 0);
	bool fresh(const Buffer &buffer, unsigned access = local)
	{
		return fresh(buffer.addr(), buffer.length(), access);
	}

	// Whether a get would hit. If so, it counts as one.
	bool has(void *addr, size_t length, unsigned access = local, unsigned flags = 0);
	bool has(const Buffer &buffer, unsigned access = local)
	{
		return has(buffer.addr(), buffer.length(), access);
	}

private:
	void open(vext_mr_cache_attr attr, const vext_mr_registrar *registrar);

	Device &device_;
	vext_mr_cache *cache_ = nullptr;
};

// Sets a variable for as long as it lives.
class Setting {
public:
	Setting(const char *name, const char *value);
	~Setting();

private:
	const char *name_;
	std::unique_ptr<std::string> before_;
};

} // namespace test
