// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "domain.hpp"

#include <pthread.h>

#include <memory>

#include <infiniband/verbs_ext_driver.h>

#include "next.hpp"

namespace vext::preload {
namespace {

// Each has a thread and descriptors, and some programs make a PD for every connection.
constexpr uint64_t max_caches = 32;
// A pool is searched from end to end.
constexpr size_t max_pool = 256;
// The cache's limits do not see spares, which get this fraction of them on top.
constexpr uint64_t spare_divisor = 4;

// The bytes that this thread's get is for.
thread_local Range wanted;

// Rises before and after each fork.
std::atomic<uint64_t> forks{0};

[[gnu::constructor]] void count_forks()
{
	const auto count = [] { forks++; };
	pthread_atfork(count, count, nullptr);
}

void show(ibv_mr &mr, Range range)
{
	mr.addr = range.addr();
	mr.length = range.length();
}

} // namespace

Domain::Domain(Shared &shared, ibv_pd *pd)
	: shared_(shared), pd_(pd), context_(pd->context), device_(pd->context->device),
	  kernel_handle_(pd->handle)
{
}

bool Domain::resembles(const ibv_pd &pd) const
{
	return pd.handle == kernel_handle_ && pd.context->device == device_;
}

bool Domain::add_pin(Pool &pool, Range range, unsigned access)
{
	Pin &pin = pool.emplace_back();
	pin.range = range;
	pin.access = access;
	pin.mr = next().reg_mr(pd_, range.addr(), range.length(), range.start, access);
	if (pin.mr)
		shared_.report.made.count();
	return pin.mr;
}

ibv_mr *Domain::reg(void *self, ibv_pd *, const vext_mr_request *request, void **context)
{
	// The cache asks for whole pages. The caller's own bytes pin the same ones, and make an MR
	// that is in every way what it would have got from libibverbs.
	const Range asked = Range::of(request->addr, request->length);
	const Range range = wanted.pages() == asked.pages() ? wanted : asked;
	return pointer_call([&]() -> Result<ibv_mr *> {
		auto pool = std::make_unique<Pool>();
		if (!static_cast<Domain *>(self)->add_pin(*pool, range, request->access))
			return last_error();
		ibv_mr *mr = pool->front().mr;
		*context = pool.release();
		return mr;
	});
}

int Domain::dereg(void *self, ibv_mr *, void *context)
{
	auto *pool = static_cast<Pool *>(context);
	std::mutex &lock = static_cast<Domain *>(self)->lock_;
	std::unique_lock guard(lock);
	Pool pins(std::move(*pool));
	guard.unlock();

	int error = 0;
	pins.remove_if([&](const Pin &pin) {
		const int result = next().dereg_mr(pin.mr);
		error = result ? result : error;
		return !result;
	});
	if (!error) {
		delete pool;
		return 0;
	}
	// The cache tries these again.
	guard.lock();
	pool->swap(pins);
	return error;
}

void Domain::open()
{
	const std::lock_guard life(life_);
	if (cache_ || refused_)
		return;
	refused_ = true;
	Share place(shared_.caches, 1, max_caches);
	if (!place) {
		ibv_ext_log(IBV_EXT_LOG_INFO, "too many PDs have a cache: another passes through");
		return;
	}
	const vext_mr_registrar registrar{sizeof(registrar), reg, dereg, this};
	const vext_mr_cache_attr attr{
		.size = sizeof(attr), .name = "vext-preload", .registrar = &registrar};
	ops_ = shared_.cache_ops();
	cache_ = ops_->open(pd_, &attr);
	if (!cache_) {
		ibv_ext_log(IBV_EXT_LOG_ERROR, "a PD has no cache, and passes through");
		return;
	}
	refused_ = false;
	place_ = std::move(place);
	vext_mr_cache_stats stats{};
	ops_->query(cache_, &stats, sizeof(stats));
	max_spares_ = stats.max_regions / spare_divisor;
	max_spare_bytes_ = stats.max_bytes / spare_divisor;
}

ibv_mr *Domain::lend(Range range, unsigned access)
{
	std::shared_lock life(life_);
	if (!cache_ && !refused_) {
		life.unlock();
		open();
		life.lock();
	}
	if (!cache_)
		return nullptr;

	wanted = range;
	const vext_mr *handle = ops_->get(cache_, range.addr(), range.length(), access, 0);
	if (!handle)
		return nullptr;
	ibv_mr *mr = lend_idle(*handle, range, access);
	if (!mr)
		mr = pointer_call(
			[&]() -> Result<ibv_mr *> { return lend_spare(*handle, range, access); });
	if (!mr)
		ops_->put(cache_, handle);
	return mr;
}

ibv_mr *Domain::lend_idle(const vext_mr &handle, Range range, unsigned access)
{
	const std::lock_guard guard(lock_);
	for (Pin &pin : *static_cast<Pool *>(handle.context))
		if (!pin.handle && pin.access == access && pin.range.contains(range))
			return start_loan(pin, handle, range);
	return nullptr;
}

ibv_mr *Domain::lend_spare(const vext_mr &handle, Range range, unsigned access)
{
	Pool &pool = *static_cast<Pool *>(handle.context);
	std::unique_lock guard(lock_);
	if (pool.empty() || pool.size() >= max_pool)
		return nullptr;
	// If the program varies its requests, whole pages will serve more of them.
	const bool exact = access & ~local_access || range == pool.front().range;
	guard.unlock();

	Share count(shared_.spares, 1, max_spares_);
	Share bytes(shared_.spare_bytes, range.pages().length(), max_spare_bytes_);
	Pool fresh;
	if (!count || !bytes || !add_pin(fresh, exact ? range : range.pages(), access))
		return nullptr;
	Pin &pin = fresh.front();
	pin.count = std::move(count);
	pin.bytes = std::move(bytes);
	guard.lock();
	pool.splice(pool.end(), fresh);
	return start_loan(pin, handle, range);
}

// With the lock held.
ibv_mr *Domain::start_loan(Pin &pin, const vext_mr &handle, Range range)
{
	if (std::exchange(pin.used, true))
		shared_.report.hits.count();
	pin.handle = &handle;
	pin.forks = forks;
	pin.lkey = pin.mr->lkey;
	loans_.insert(pin);
	show(*pin.mr, range);
	return pin.mr;
}

bool Domain::take_back(ibv_mr *mr, bool nested)
{
	std::shared_lock life(life_, std::defer_lock);
	std::unique_lock guard(lock_);
	const auto loan = loans_.find(mr);
	if (loan == loans_.end())
		return false;
	Pin &pin = *loan;
	// This thread may hold the cache's lock, or another that closes the cache may wait for it.
	if (nested || !life.try_lock()) {
		disown(pin);
		return false;
	}
	// A child shares the kernel's object, and may have deregistered its copy of the MR.
	// With another key, ours was deregistered behind our back and this one has its address.
	if (pin.forks != forks || pin.lkey != mr->lkey) {
		disown(pin);
		revoke_disowned(guard);
		return false;
	}
	loans_.erase(loan);
	show(*mr, pin.range);
	const vext_mr *handle = std::exchange(pin.handle, nullptr);
	revoke_disowned(guard);
	// If this fails to deregister, the MR stays the cache's, which tries again.
	ops_->put(cache_, handle);
	return true;
}

// Takes a lent MR out of its pool. With the lock held.
void Domain::disown(Pin &pin)
{
	Pool &pool = *static_cast<Pool *>(pin.handle->context);
	loans_.erase(loans_.iterator_to(pin));
	disowned_.splice(disowned_.end(), pool,
			 std::find_if(pool.begin(), pool.end(),
				      [&](const Pin &each) { return &each == &pin; }));
	if (pin.lkey == pin.mr->lkey && Range::of(pin.mr->addr, pin.mr->length) != pin.range)
		shared_.wide.add(pin.mr, pin.note);
}

// Their entries may have lost the MRs that kept their pages in place. Needs life_; drops the lock.
void Domain::revoke_disowned(std::unique_lock<std::mutex> &guard)
{
	const Pool pins(std::move(disowned_));
	guard.unlock();
	for (const Pin &pin : pins)
		ops_->revoke(cache_, pin.handle);
}

void Domain::give_away(ibv_mr *mr)
{
	const std::shared_lock life(life_);
	std::unique_lock guard(lock_);
	if (const auto loan = loans_.find(mr); loan != loans_.end())
		disown(*loan);
	revoke_disowned(guard);
}

// With life_ held exclusively.
void Domain::disown_all()
{
	std::unique_lock guard(lock_);
	while (!loans_.empty())
		disown(*loans_.begin());
	revoke_disowned(guard);
}

bool Domain::flush()
{
	const std::lock_guard life(life_);
	// One lent MR would keep all the idle ones of its entry.
	disown_all();
	if (cache_)
		ops_->flush(cache_);
	return cache_;
}

void Domain::dissolve()
{
	const std::lock_guard life(life_);
	if (!cache_)
		return;
	disown_all();
	if (const int error = ops_->close(std::exchange(cache_, nullptr)))
		ibv_ext_log(IBV_EXT_LOG_ERROR, "an idle MR could not be deregistered: error %d",
			    error);
	place_ = {};
}

} // namespace vext::preload
