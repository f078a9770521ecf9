// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "cache.hpp"

#include "adapters/common/reasons.hpp"
#include "layout_check.hpp"
#include "util/old_headers.hpp"
#include "util/thread.hpp"

namespace vext::ucx {
namespace {

constexpr const char *another_layout = "its cache does not behave as that version's should";

// For a version whose parameters we cannot read. These hold GPU memory or another process's, and
// UCX cannot do without some of them.
bool is_named_as_foreign(std::string_view name)
{
	for (const char *start : {"gdr_copy", "rocm", "cuda", "xpmem", "ucp_import"})
		if (name.starts_with(start))
			return true;
	return false;
}

// It assumes so where the kernel cannot tell, before Linux 5.14.
bool cpu_can_read(Range pages)
{
	return !syscall(SYS_madvise, pages.start, pages.length(), MADV_POPULATE_READ) ||
	       syscall(SYS_madvise, pages.start, 0L, MADV_POPULATE_READ);
}

} // namespace

const Ops Cache::ops_{mem_reg, mem_dereg, {forward<0>, forward<1>}};

Cache::Cache(const Library &library, adapter::UcxVersion version, const char *name)
	: library_(library), version_(version), is_ucps_(std::string_view(name) == "ucp_rcache"),
	  process_(PerProcess<Process>::get())
{
}

Status Cache::create(const void *caller, const void *params, const char *name, void *stats,
		     Rcache **created)
{
	const Library &library = Library::find(caller);
	Process &process = PerProcess<Process>::get();
	const auto version = library.version(true);
	const auto refuse = [&](std::string_view why) {
		if (is_named_as_foreign(name))
			return library.create(params, name, stats, created);
		process.note_cache(version);
		process.note_off(why);
		return unsupported;
	};
	if (const std::string why = library.why_not(version); !version || !why.empty())
		return refuse(why);

	const auto create_with = [&](const auto &theirs) {
		if (!looks_right(theirs))
			return refuse(another_layout);
		// Only a cache of this process's host memory asks to hear of unmaps.
		if (!(theirs.callbacks.ucm_events & event_vm_unmapped))
			return library.create(params, name, stats, created);
		if (const Status status = try_layout(library, theirs))
			return refuse(status == other_layout ? another_layout
							     : "UCX cannot create one");
		process.note_cache(version);
		std::unique_ptr<Cache> cache(new Cache(library, *version, name));
		const Status status = cache->wrap(theirs, name, stats);
		if (status == ok)
			*created = cache.release()->rcache_;
		return status;
	};
	return version->has_late_layout() ? create_with(*static_cast<const LateParams *>(params))
					  : create_with(*static_cast<const EarlyParams *>(params));
}

template <typename Params> Status Cache::wrap(Params params, const char *name, void *stats)
{
	watcher_ = process_.watcher();
	theirs_ = params.callbacks;
	params.callbacks.ops = &ops_;
	params.callbacks.context = this;
	trailer_offset_ = (params.region_size + alignof(Trailer) - 1) & -alignof(Trailer);
	params.region_size = trailer_offset_ + sizeof(Trailer);
	if (const Status status = library_.create(&params, name, stats, &rcache_))
		return status;
	if (enlist())
		return ok;
	library_.destroy(rcache_);
	process_.note_off("the process has more than " + std::to_string(slots_.size()) +
			  " of them");
	return unsupported;
}

bool Cache::enlist()
{
	for (size_t i = 0; i < slots_.size(); i++) {
		if (Cache *none = nullptr; !slots_[i].cache.compare_exchange_strong(none, this))
			continue;
		slot_ = &slots_[i];
		slot_->rcache.store(reinterpret_cast<uintptr_t>(rcache_),
				    std::memory_order_release);
		for (size_t used = slots_used_;
		     used <= i && !slots_used_.compare_exchange_weak(used, i + 1);) {
		}
		return true;
	}
	return false;
}

void Cache::destroy()
{
	if (slot_) {
		slot_->rcache = 0;
		slot_->cache = nullptr;
	}
	library_.destroy(rcache_);
	// A child must not touch the watcher, whose locks may have been held at the fork.
	if (!inherited())
		delete this;
}

// Only a region that UCX has found is probed, as a probe of other memory could map its pages.
Status Cache::get(void *addr, size_t length, uintptr_t a, uintptr_t b, uintptr_t c, uintptr_t d)
{
	const Range bytes = Range::of(addr, length),
		    some = Range::of(addr, std::max<size_t>(length, 1));
	count(adapter::checked);
	// A round fails if any watch fires during it, so few are ever needed.
	bool can_tell = !inherited();
	for (int round = 0; can_tell && round < 3; round++) {
		Get call;
		if (const Status status = get_once(call, bytes, {a, b, c, d});
		    status != ok || call.registered)
			return status;
		Region *found = *reinterpret_cast<Region **>(version_.has_late_layout() ? d : c);
		const Trailer &trailer = trailer_of(*found);
		can_tell = trailer.record && watcher_->confirm(some);
		if (can_tell)
			trailer.record->count_hit();
		if (trailer.gpu_memory || (can_tell && watcher_->generation() == call.told))
			return ok;
		library_.put(rcache_, found);
	}
	// When nobody can tell whether what the cache has is still true, it must register afresh.
	library_.invalidate(some);
	Get call;
	return get_once(call, bytes, {a, b, c, d});
}

Status Cache::get_once(Get &call, Range bytes, const std::array<uintptr_t, 4> &rest)
{
	call.told = watches() ? watcher_->catch_up() : 0;
	Get *outer = std::exchange(current_get_, &call);
	const Status status = library_.get(rcache_, bytes.addr(), bytes.length(), rest[0], rest[1],
					   rest[2], rest[3]);
	current_get_ = outer;

	// UCX may only queue what it is told, but a get empties that queue.
	if (applied_.load(std::memory_order_relaxed) != call.told)
		applied_.store(call.told, std::memory_order_release);
	while (Watcher::Record *record = call.retired) {
		call.retired = record->next_retired;
		watcher_->unwatch(*record);
	}
	return status;
}

// It is not enough that UCX has been told of every change. libucp looked at its queue before it
// came here, and another thread may have added to it since. So the changes must have been through
// get().
bool Cache::may_use(const Region &region) const
{
	if (trailer_of(region).gpu_memory)
		return true;
	count(adapter::checked);
	if (inherited() || !trailer_of(region).record)
		return false;
	trailer_of(region).record->count_hit();
	// The load pairs with the release in get().
	return watcher_->confirm({region.start, region.end}) &&
	       watcher_->generation() == applied_.load(std::memory_order_acquire);
}

void Cache::count(adapter::Figure figure) const
{
	if (!inherited())
		process_.report.count(adapter::Stack::ucx, figure);
}

Cache::Trailer &Cache::trailer_of(const Region &region) const
{
	return *reinterpret_cast<Trailer *>(reinterpret_cast<uintptr_t>(&region) + trailer_offset_);
}

bool Cache::is_gpu_memory(Range range, const void *arg) const
{
	if (!version_.has_one_cache())
		return library_.knows_as_gpu_memory(range);
	// libucp's argument starts with the type of the memory.
	return is_ucps_ && *static_cast<const int *>(arg) != host_memory;
}

// The watch comes before the pin, or a change between the two would be missed.
void Cache::before_pin(Region &region, const void *arg)
{
	const NoCancel no_cancel;
	const DeferSignals defer_signals;
	if (current_get_)
		current_get_->registered = true;
	const Range range{region.start, region.end};
	Trailer &trailer = trailer_of(region);
	count(adapter::registered);
	trailer.gpu_memory = is_gpu_memory(range, arg);
	if (trailer.gpu_memory || inherited())
		return;
	vext_mmu_refusal refusal{};
	trailer.record = watcher_ ? watcher_->watch(library_, range, refusal) : nullptr;
	// UCX may know of no GPU memory, if its record of allocations is turned off.
	trailer.gpu_memory =
		refusal == VEXT_MMU_REFUSED_DEVICE_MEMORY && !cpu_can_read(range.pages());
	if (trailer.record || trailer.gpu_memory)
		return;
	// The cache is locked, so UCX queues this, and no later look-up finds the region.
	library_.invalidate(range);
	count(adapter::not_kept);
	if (refusal == VEXT_MMU_REFUSED_NO_MONITOR)
		int_call([this] { return process_.note_off("the monitor has stopped"), 0; });
	if (refusal == VEXT_MMU_REFUSED_GPU_HMM)
		int_call([this] { return process_.note_off(adapter::beside_gpu), 0; });
}

// UCX merges a request with the regions that it overlaps, by deregistering those and then
// registering the whole. One of them may be changing just then. So its watch lasts until the new
// one has begun.
void Cache::end_watch(Region &region)
{
	Watcher::Record *record = std::exchange(trailer_of(region).record, nullptr);
	if (!record || inherited())
		return;
	if (current_get_)
		record->next_retired = std::exchange(current_get_->retired, record);
	else
		watcher_->unwatch(*record);
}

Status Cache::mem_reg(void *self, Rcache *rcache, void *arg, Region *region, uint16_t flags)
{
	auto &cache = *static_cast<Cache *>(self);
	cache.before_pin(*region, arg);
	const Status status =
		cache.theirs_.ops->mem_reg(cache.theirs_.context, rcache, arg, region, flags);
	if (status != ok)
		cache.end_watch(*region);
	else if (Watcher::Record *record = cache.trailer_of(*region).record)
		cache.watcher_->seal(*record, !cache.is_ucps_ || cache.version_.has_one_cache());
	return status;
}

void Cache::mem_dereg(void *self, Rcache *rcache, Region *region)
{
	auto &cache = *static_cast<Cache *>(self);
	cache.end_watch(*region);
	cache.theirs_.ops->mem_dereg(cache.theirs_.context, rcache, region);
}

template <size_t index> void Cache::forward(void *self, Rcache *rcache, void *a, void *b, void *c)
{
	const Callbacks &theirs = static_cast<Cache *>(self)->theirs_;
	theirs.ops->others[index](theirs.context, rcache, a, b, c);
}

} // namespace vext::ucx
