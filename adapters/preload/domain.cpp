// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "domain.hpp"

#include <bit>
#include <memory>

#include <infiniband/verbs_ext_driver.h>

#include "adapters/common/reasons.hpp"
#include "adapters/common/run.hpp"
#include "forks.hpp"
#include "inside.hpp"
#include "next.hpp"
#include "spans.hpp"

namespace vext::preload {
namespace {

// Each has a thread and descriptors, and some programs make a PD for every connection.
constexpr uint64_t max_caches = 32;

template <typename Mr> Range range_of(const Mr &mr)
{
	return Range::of(mr.addr, mr.length);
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

int deregister(ibv_mr *mr)
{
	Span span(mr);
	const int error = next().dereg_mr(mr);
	if (!error)
		span.forget();
	return error;
}

ibv_mr *Domain::reg(void *self, ibv_pd *pd, const vext_mr_request *request, void **context)
{
	return pointer_call([&]() -> Result<ibv_mr *> {
		auto loan = std::make_unique<Loan>();
		ibv_mr *mr =
			next().reg_mr(pd, request->addr, request->length,
				      reinterpret_cast<uintptr_t>(request->addr), request->access);
		if (!mr)
			return last_error();
		if (!Span(mr).set(range_of(*request))) {
			next().dereg_mr(mr);
			return Error{ENOMEM};
		}
		static_cast<Domain *>(self)->shared_.count(adapter::made);
		loan->mr = mr;
		*context = loan.release();
		return mr;
	});
}

int Domain::dereg(void *self, ibv_mr *, void *context)
{
	const Inside inside;
	auto *loan = static_cast<Loan *>(context);
	const bool was_idle = std::exchange(loan->idle, false);
	if (loan->mr && was_idle && static_cast<Domain *>(self)->untracks())
		loan->mr->length = 0;
	const int error = loan->mr ? deregister(loan->mr) : 0;
	// After an error the cache tries again.
	if (!error)
		delete loan;
	// Last: from here on the allocator cannot hold this thread up.
	static_cast<Domain *>(self)->idle_ -= was_idle;
	return error;
}

void Domain::open()
{
	const DeferSignals defer_signals;
	const std::unique_lock opening(shared_.opening, std::try_to_lock);
	const std::unique_lock life(life_, std::try_to_lock);
	if (!opening || !life || cache_ || refused_)
		return;
	refused_ = shared_.caches == max_caches;
	if (refused_) {
		ibv_ext_log(IBV_EXT_LOG_INFO, "too many PDs have a cache: another passes through");
		if (adapter::options().strict)
			adapter::go_without("a PD is not cached", "too many others are");
		return;
	}
	refused_ = shared_.fork_tracking.get() == ForkTracking::needed;
	if (refused_)
		return shared_.explain(adapter::tracks_forks);
	const vext_mr_registrar registrar{sizeof(registrar), reg, dereg, this};
	const unsigned flags = VEXT_MR_CACHE_FLUSH_ON_FORK | VEXT_MR_CACHE_UNTRACKED |
			       (device_ ? VEXT_MR_CACHE_ON_DEVICE : 0) |
			       (adapter::options().cache_remote ? VEXT_MR_CACHE_KEEP_KEYS : 0);
	const vext_mr_cache_attr attr{.size = sizeof(attr),
				      .flags = flags,
				      .name = "vext-preload",
				      .registrar = &registrar};
	ops_ = shared_.cache_ops();
	protections_seen_ = shared_.protections.count();
	cache_ = ops_->open(pd_, &attr);
	if (cache_ && !Forks::start_counting())
		ops_->close(std::exchange(cache_, nullptr));
	refused_ = !cache_;
	if (refused_)
		return adapter::go_without("nothing is cached", ibv_ext_last_error());
	shared_.caches++;
}

// Some reasons hold for the whole process, and can arise at any time. A query is slow, so it is
// made less and less often.
void Domain::look_at_bypasses()
{
	constexpr uint64_t at_least_every = 1024;
	if (!adapter::options().strict && !adapter::options().stats)
		return;
	const uint64_t count = ++first_loans_;
	vext_mr_cache_stats stats{};
	if ((!std::has_single_bit(count) && count % at_least_every) ||
	    ops_->query(cache_, &stats, sizeof(stats)))
		return;
	if (stats.bypasses_by_reason[VEXT_MR_BYPASS_GPU_HMM])
		shared_.explain(adapter::beside_gpu);
	if (stats.bypasses_by_reason[VEXT_MR_BYPASS_NO_MONITOR] ||
	    stats.monitor == VEXT_MONITOR_NONE)
		shared_.explain(adapter::no_monitor);
}

ibv_mr *Domain::lend(Range range, unsigned access)
{
	std::shared_lock life(life_, std::try_to_lock);
	if (life && !cache_ && !refused_) {
		life.unlock();
		open();
		if (!life.try_lock())
			return nullptr;
	}
	if (!life || !cache_)
		return nullptr;

	shared_.protections.catch_up(protections_seen_, [this](Range changed) {
		ops_->invalidate(cache_, changed.addr(), changed.length());
	});
	// Tight, so that a first MR is in every way what libibverbs would have given.
	const vext_mr *handle = ops_->get(cache_, range.addr(), range.length(), access,
					  VEXT_MR_EXCLUSIVE | VEXT_MR_TIGHT);
	if (!handle)
		return nullptr;
	auto &loan = *static_cast<Loan *>(handle->context);
	if (loan.idle && untracks() && verbs().dontfork_range(range.addr(), range.length())) {
		ops_->put(cache_, handle);
		return nullptr;
	}
	if (std::exchange(loan.handle, handle))
		shared_.count(adapter::hits);
	else
		look_at_bypasses();
	idle_ -= std::exchange(loan.idle, false);
	loan.forks = Forks::now();
	show(*handle->mr, range);
	const std::lock_guard guard(lock_);
	loans_.insert(loan);
	return handle->mr;
}

bool Domain::take_back(ibv_mr *mr, bool nested)
{
	std::shared_lock life(life_, std::defer_lock);
	std::unique_lock guard(lock_);
	const auto found = loans_.find(mr);
	if (found == loans_.end())
		return false;
	Loan &loan = *found;
	// This thread may be inside the cache, or another that closes the cache may wait for it.
	if (nested || !life.try_lock()) {
		disown(loan);
		return false;
	}
	// A child may have deregistered its copy of the MR. With another key, ours was deregistered
	// behind our back and this one has its address.
	const uint64_t forks = loan.forks;
	if (Forks::any_since(forks) || loan.handle->lkey != mr->lkey) {
		disown(loan);
		revoke_disowned(guard);
		return false;
	}
	loans_.erase(found);
	const Range shown = range_of(*mr), range = range_of(*loan.handle);
	show(*mr, range);
	loan.idle = true;
	idle_++;
	revoke_disowned(guard);
	if (untracks())
		verbs().dofork_range(shown.addr(), shown.length());
	// If this fails to deregister, the MR stays the cache's, which tries again.
	ops_->put(cache_, loan.handle);
	if (Forks::any_since(forks))
		ops_->invalidate(cache_, range.addr(), range.length());
	return true;
}

// Makes a lent MR the program's own. With the lock held.
void Domain::disown(Loan &loan)
{
	loans_.erase(loans_.iterator_to(loan));
	disowned_.push_front(loan);
	loan.mr = nullptr;
}

// Has the cache forget them. Needs life_; drops the lock.
void Domain::revoke_disowned(std::unique_lock<Mutex> &guard)
{
	auto loans = std::move(disowned_);
	guard.unlock();
	loans.clear_and_dispose([this](const Loan *loan) { ops_->revoke(cache_, loan->handle); });
}

void Domain::give_away(ibv_mr *mr)
{
	const std::shared_lock life(life_, std::try_to_lock);
	std::unique_lock guard(lock_);
	if (const auto loan = loans_.find(mr); loan != loans_.end())
		disown(*loan);
	if (life)
		revoke_disowned(guard);
}

void Domain::evict(Range range)
{
	if (const std::shared_lock life(life_, std::try_to_lock); life && cache_)
		ops_->evict(cache_, range.addr(), range.length());
}

bool Domain::release_idle()
{
	const std::shared_lock life(life_, std::try_to_lock);
	if (life && cache_) {
		std::unique_lock guard(lock_);
		revoke_disowned(guard);
		ops_->invalidate(cache_, everything().addr(), everything().length());
	}
	return !idle_;
}

bool Domain::dissolve()
{
	const std::unique_lock life(life_, std::try_to_lock);
	if (!life || !cache_)
		return bool(life);
	std::unique_lock guard(lock_);
	while (!loans_.empty())
		disown(*loans_.begin());
	revoke_disowned(guard);
	ops_->invalidate(cache_, everything().addr(), everything().length());

	// With nothing left to deregister, close has nothing to wait for.
	const std::unique_lock opening(shared_.opening, std::try_to_lock);
	if (idle_ || !opening)
		return false;
	if (const int error = ops_->close(std::exchange(cache_, nullptr)))
		ibv_ext_log(IBV_EXT_LOG_ERROR, "an idle MR could not be deregistered: error %d",
			    error);
	shared_.caches--;
	return true;
}

} // namespace vext::preload
