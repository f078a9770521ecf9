// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "cache.hpp"

#include <linux/magic.h>
#include <sys/vfs.h>

#include <array>
#include <cstring>

#include "harness.hpp"
#include "util/range.hpp"

namespace test {
namespace {

template <typename Ops> const Ops &table(const char *name)
{
	static const auto *ops = static_cast<const Ops *>(ibv_get_ext_op(nullptr, name));
	REQUIRE(ops);
	return *ops;
}

uint64_t pinned_size(const void *addr, size_t length)
{
	return vext::Range::of(addr, length).pages().length();
}

} // namespace

const vext_mr_cache_ops &cache_ops()
{
	return table<vext_mr_cache_ops>(VEXT_MR_CACHE_OPS);
}

const vext_mmu_notify_ops &notify_ops()
{
	return table<vext_mmu_notify_ops>(VEXT_MMU_NOTIFY_OPS);
}

vext_monitor monitor()
{
	vext_mmu_channel *channel = notify_ops().create_channel(nullptr);
	if (!channel)
		cannot_run(ibv_ext_last_error());
	const auto kind = static_cast<vext_monitor>(channel->monitor);
	REQUIRE(notify_ops().destroy_channel(channel) == 0);
	return kind;
}

bool static_data_can_be_followed()
{
	struct statfs file_system {};
	REQUIRE(!statfs("/proc/self/exe", &file_system));
	return linux_is_at_least(6, 7) && file_system.f_type != TMPFS_MAGIC;
}

bool moves_current_bytes(Device &device, uint32_t lkey, const void *addr, size_t length)
{
	for (size_t offset = 0; offset < length; offset += page) {
		const char *at = static_cast<const char *>(addr) + offset;
		std::array<char, 8> moved{};
		const size_t size = std::min(moved.size(), length - offset);
		REQUIRE(device.read(lkey, at, size, moved.data()));
		if (std::memcmp(at, moved.data(), size) != 0)
			return false;
	}
	return true;
}

Pins::Pins(std::unique_ptr<Device> opened)
	: device(std::move(opened)), registrar{sizeof(registrar), reg, dereg, this}
{
}

Pins::~Pins()
{
	REQUIRE(live() == 0);
}

ibv_mr *Pins::reg(void *self, ibv_pd *, const vext_mr_request *request, void **context)
{
	auto &pins = *static_cast<Pins *>(self);
	if (const int error = pins.before_reg ? pins.before_reg(*request) : 0) {
		errno = error;
		return nullptr;
	}
	ibv_mr *mr = pins.device->reg(request->addr, request->length, request->access);
	if (!mr)
		return nullptr;
	pins.regs++;
	const uint64_t now = pins.bytes += pinned_size(request->addr, request->length);
	for (uint64_t peak = pins.peak_bytes;
	     now > peak && !pins.peak_bytes.compare_exchange_weak(peak, now);) {
	}
	*context = &mr->lkey;
	if (pins.after_reg)
		pins.after_reg(*request);
	return mr;
}

int Pins::dereg(void *self, ibv_mr *mr, void *context)
{
	auto &pins = *static_cast<Pins *>(self);
	REQUIRE(context == &mr->lkey);
	if (const int error = pins.before_dereg ? pins.before_dereg(mr) : 0)
		return error;
	const uint64_t size = pinned_size(mr->addr, mr->length);
	REQUIRE(pins.device->dereg(mr) == 0);
	pins.bytes -= size;
	pins.deregs++;
	return 0;
}

Cache::Cache(Pins &pins, vext_mr_cache_attr attr) : device_(*pins.device)
{
	open(attr, &pins.registrar);
}

Cache::Cache(Device &device, vext_mr_cache_attr attr) : device_(device)
{
	open(attr, nullptr);
}

void Cache::open(vext_mr_cache_attr attr, const vext_mr_registrar *registrar)
{
	attr.size = sizeof(attr);
	attr.registrar = registrar;
	cache_ = cache_ops().open(device_.pd(), &attr);
	if (!cache_) {
		const std::string why = ibv_ext_last_error();
		monitor();
		die(why.c_str(), __FILE__, __LINE__);
	}
}

Cache::~Cache()
{
	REQUIRE(!cache_ || close() == 0);
}

int Cache::close()
{
	const int error = cache_ops().close(cache_);
	if (error != EBUSY)
		cache_ = nullptr;
	return error;
}

const vext_mr *Cache::get(void *addr, size_t length, unsigned access, unsigned flags)
{
	const vext_mr *mr = cache_ops().get(cache_, addr, length, access, flags);
	REQUIRE(mr);
	REQUIRE(vext::Range::of(mr->addr, mr->length).contains(vext::Range::of(addr, length)));
	return mr;
}

void Cache::put(const vext_mr *mr)
{
	REQUIRE(cache_ops().put(cache_, mr) == 0);
}

vext_mr_cache_stats Cache::stats()
{
	vext_mr_cache_stats now{};
	REQUIRE(cache_ops().query(cache_, &now, sizeof(now)) == 0);
	return now;
}

bool Cache::fresh(void *addr, size_t length, unsigned access, unsigned flags)
{
	stamp(addr, length);
	const vext_mr *mr = get(addr, length, access, flags);
	const bool current = moves_current_bytes(device_, mr->lkey, addr, length);
	put(mr);
	return current;
}

bool Cache::has(void *addr, size_t length, unsigned access, unsigned flags)
{
	const vext_mr *mr = cache_ops().get(cache_, addr, length, access, flags | VEXT_MR_LOOKUP);
	REQUIRE(mr || errno == ENOENT);
	if (mr)
		put(mr);
	return mr;
}

Setting::Setting(const char *name, const char *value) : name_(name)
{
	if (const char *before = std::getenv(name))
		before_ = std::make_unique<std::string>(before);
	REQUIRE((value ? setenv(name, value, 1) : unsetenv(name)) == 0);
}

Setting::~Setting()
{
	REQUIRE((before_ ? setenv(name_, before_->c_str(), 1) : unsetenv(name_)) == 0);
}

} // namespace test
