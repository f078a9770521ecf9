// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "model.hpp"

#include <algorithm>

#include <rdma/fabric.h>
#include <rdma/fi_ext.h>

#include "tests/support/cache.hpp"

namespace test::model {

bool unsubscribes = false;
int import_result = 0, imports = 0;
std::mutex cache_lock, notify_gate;
std::atomic<int> notifies_running{0};
void (*on_close)() = nullptr;

namespace {

fid_mem_monitor *monitor = nullptr;
std::list<Domain *> domains; // guarded by cache_lock
bool initialised = false;

void notify(fid_mem_monitor *, const void *addr, size_t length)
{
	notifies_running++;
	notify_gate.lock();
	notify_gate.unlock();
	{
		const std::lock_guard guard(cache_lock);
		for (Domain *domain : domains)
			domain->drop_overlapping(static_cast<const char *>(addr), length);
	}
	notifies_running--;
}

int close_monitor(fid *)
{
	if (on_close)
		on_close();
	return 0;
}

int import_monitor(fid *, fid *offered, uint64_t)
{
	static fi_ops_mem_notify notify_ops{sizeof(notify_ops), notify};
	static fi_ops ops{};
	// Or else initialising would put FI_MR_CACHE_MONITOR's choice in its place.
	REQUIRE(initialised);
	REQUIRE(offered->fclass == FI_CLASS_MEM_MONITOR);
	if (import_result)
		return import_result;
	ops.close = close_monitor;
	monitor = reinterpret_cast<fid_mem_monitor *>(offered);
	monitor->fid.ops = &ops;
	monitor->import_ops = &notify_ops;
	imports++;
	return 0;
}

} // namespace

bool valid(const Buffer &buffer)
{
	const std::lock_guard guard(cache_lock);
	return monitor->export_ops->valid(monitor, buffer.addr(), buffer.length());
}

Domain::Domain(size_t capacity) : capacity_(capacity)
{
	if (domains.empty())
		REQUIRE(monitor->export_ops->start(monitor) == 0);
	const std::lock_guard guard(cache_lock);
	domains.push_back(this);
}

Domain::~Domain()
{
	{
		const std::lock_guard guard(cache_lock);
		while (!entries_.empty())
			drop(entries_.begin());
		domains.remove(this);
	}
	if (domains.empty())
		monitor->export_ops->stop(monitor);
}

Use Domain::use(char *addr, size_t length, const std::function<void()> &after_pin)
{
	stamp(addr, length);
	auto mr = look_up(addr, length);
	const bool hit = mr != nullptr;
	if (!hit) {
		ibv_mr *pin = device_->reg(addr, length, local);
		REQUIRE(pin);
		mr.reset(pin, [this](ibv_mr *last) { REQUIRE(device_->dereg(last) == 0); });
		if (after_pin)
			after_pin();
		offer({addr, length, mr});
	}
	return {hit, moves_current_bytes(*device_, mr->lkey, addr, length)};
}

size_t Domain::size()
{
	const std::lock_guard guard(cache_lock);
	return entries_.size();
}

void Domain::drop_overlapping(const char *addr, size_t length)
{
	for (auto entry = entries_.begin(); entry != entries_.end();)
		if (entry->addr < addr + length && addr < entry->addr + entry->length)
			entry = drop(entry);
		else
			++entry;
}

// Entries of one domain may overlap, but none lies within another.
Domain::Entries::iterator Domain::find_nested(const char *addr, size_t length)
{
	return std::ranges::find_if(entries_, [&](const Entry &entry) {
		const char *end = entry.addr + entry.length;
		return (entry.addr <= addr && addr + length <= end) ||
		       (addr <= entry.addr && end <= addr + length);
	});
}

Domain::Entries::iterator Domain::drop(Entries::iterator entry)
{
	if (unsubscribes)
		monitor->export_ops->unsubscribe(monitor, entry->addr, entry->length);
	return entries_.erase(entry);
}

std::shared_ptr<ibv_mr> Domain::look_up(char *addr, size_t length)
{
	const std::lock_guard guard(cache_lock);
	auto entry = find_nested(addr, length);
	if (entry != entries_.end() && entry->length >= length &&
	    monitor->export_ops->valid(monitor, entry->addr, entry->length)) {
		entries_.splice(entries_.end(), entries_, entry);
		return entry->mr;
	}
	for (; entry != entries_.end(); entry = find_nested(addr, length))
		drop(entry);
	return nullptr;
}

void Domain::offer(const Entry &entry)
{
	const std::lock_guard guard(cache_lock);
	if (find_nested(entry.addr, entry.length) != entries_.end())
		return;
	if (entries_.size() == capacity_)
		drop(entries_.begin());
	const auto added = entries_.insert(entries_.end(), entry);
	if (monitor->export_ops->subscribe(monitor, entry.addr, entry.length))
		drop(added);
}

} // namespace test::model

int fi_getparams(fi_param **params, int *count)
{
	test::model::initialised = true;
	*params = nullptr;
	*count = 0;
	return 0;
}

void fi_freeparams(fi_param *) {}

int fi_open(uint32_t, const char *name, void *, size_t, uint64_t, fid **opened, void *)
{
	static fi_ops ops{};
	static fid cache{};
	REQUIRE(std::string(name) == "mr_cache");
	ops.close = [](fid *) { return 0; };
	ops.bind = test::model::import_monitor;
	cache.ops = &ops;
	*opened = &cache;
	return 0;
}
