// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "ledger.hpp"

#include <atomic>

#include "providers/mmu-notify/events.hpp"
#include "util/explain.hpp"
#include "util/mutex.hpp"

namespace vext::fabric {
namespace {

// Counts the watches that have been started, by every ledger that the process has had.
std::atomic<uint64_t> watch_clock{0};

// The clock at this thread's last subscription. Whatever the thread subscribes next, it pins after
// that. It has to be per thread: another's watch may be younger than a pin that is on its way here.
thread_local uint64_t last_subscribed_at = 0;

// The provider sets it to -1 when it finds that the program has closed it.
int descriptor_of(const Channel &channel)
{
	return __atomic_load_n(&channel->fd, __ATOMIC_RELAXED);
}

} // namespace

Ledger::Ledger(Channel channel, Doorbell bell, size_t max_watches, Count count)
	: channel_(std::move(channel)), event_file_(FileIdentity::of(descriptor_of(channel_))),
	  bell_(std::move(bell)), max_watches_(max_watches), count_(count)
{
}

int Ledger::subscribe(Range range)
{
	const bool tracking = fork_tracking_.is_on();
	const std::lock_guard guard(lock_);
	const int error =
		tracking ? EDEADLK : int_call([&] { return admit(range, last_subscribed_at); });
	last_subscribed_at = watch_clock;
	turned_down_ = error ? range : Range{};
	(!error ? stats_.accepted : error == EAGAIN ? stats_.deferred : stats_.refused)++;
	return error;
}

// There is no need to settle: a change that is still in flight fires the watch before any hit.
int Ledger::admit(Range range, uint64_t pinned_after)
{
	if (!apply_events())
		return EIO;
	free_spent();
	const auto record = find(range);
	if (!record) {
		const int error = start_watch(range);
		return error ? error : EAGAIN;
	}
	if ((*record)->list == &condemned_ || (*record)->watched_at > pinned_after)
		return EAGAIN;
	(*record)->entries++;
	move_to_end(backing_, *record);
	return 0;
}

// The watch stays, so that an entry which libfabric evicted can come back at its next registration.
void Ledger::unsubscribe(Range range)
{
	const std::lock_guard guard(lock_);
	// libfabric also unsubscribes what was turned down, at once. That is no other domain's
	// entry.
	if (std::exchange(turned_down_, {}) == range)
		return;
	const auto record = find(range);
	if (record && (*record)->list == &backing_ && --(*record)->entries == 0)
		move_to_end(idle_, *record);
}

bool Ledger::valid(Range range)
{
	const int error =
		ops().confirm(channel_.get(), range.addr(), range.length(), UINT64_MAX, nullptr);
	const std::lock_guard guard(lock_);
	count_(adapter::checked);
	turned_down_ = {};
	// Pairs with the monitor's release.
	if (error || (__atomic_load_n(channel_->generation, __ATOMIC_ACQUIRE) != applied_ &&
		      !apply_events()))
		return false;
	const auto record = find(range);
	if (!record || (*record)->list != &backing_)
		return false;
	move_to_end(backing_, *record);
	(*record)->hits++;
	stats_.hits++;
	return true;
}

std::optional<Range> Ledger::first_condemned()
{
	const std::lock_guard guard(lock_);
	apply_events();
	if (condemned_.empty())
		return std::nullopt;
	return condemned_.front().range;
}

void Ledger::dropped()
{
	const std::lock_guard guard(lock_);
	move_to_end(spent_, condemned_.begin());
}

// Whatever would stay readable after first_condemned() would make its poller spin.
int Ledger::event_fd()
{
	const int fd = descriptor_of(channel_);
	const std::lock_guard guard(lock_);
	return event_file_ && FileIdentity::of(fd) == event_file_ ? fd : -1;
}

vext_libfabric_stats Ledger::stats()
{
	const std::lock_guard guard(lock_);
	stats_.watches = watches();
	stats_.max_watches = max_watches_;
	return stats_;
}

std::optional<Ledger::Place> Ledger::find(Range range)
{
	const auto found = records_.find(key(range));
	if (found == records_.end())
		return std::nullopt;
	return found->second;
}

void Ledger::move_to_end(List &list, Place record)
{
	list.splice(list.end(), *std::exchange(record->list, &list), record);
}

// Not watch_pinned, whose seal is a pin too: it would outlast the entry that libfabric evicts, and
// count against RLIMIT_MEMLOCK where libfabric cannot release it.
int Ledger::start_watch(Range range)
{
	if (condemned_.size() >= max_watches_)
		return EAGAIN;
	const auto start = mmu::Admission::Clock::now();
	if (!admission_.admits(range.length(), start))
		return ECANCELED;
	// First whatever can throw.
	List fresh{{range, &fresh}};
	const auto record = fresh.begin();
	const auto slot = records_.emplace(key(range), record).first;

	vext_mmu_refusal refusal{};
	record->watch = ops().watch(channel_.get(), range.addr(), range.length(),
				    reinterpret_cast<uintptr_t>(&slot->second), &refusal);
	if (!record->watch) {
		const int error = last_error().code;
		records_.erase(slot);
		ibv_ext_log(IBV_EXT_LOG_DEBUG, "libfabric may not cache %p+%zu: %s", range.addr(),
			    range.length(), refusal ? ops().refusal_name(refusal) : "no watch");
		return error;
	}
	record->watched_at = ++watch_clock;
	record->watching = mmu::Admission::Clock::now() - start;
	// Only now, so that a range which cannot be watched displaces nothing.
	make_room();
	move_to_end(idle_, record);
	return 0;
}

// This frees memory.
void Ledger::unwatch(Record &record)
{
	if (record.watch)
		ops().unwatch(channel_.get(), std::exchange(record.watch, nullptr));
}

// For a record whose watch has fired or been ended, and so gives no further event.
void Ledger::retire(Place record)
{
	admission_.settle(record->range.length(), record->hits, record->watching);
	if (record->list == &idle_)
		return move_to_end(spent_, record);
	if (condemned_.empty())
		bell_.ring();
	move_to_end(condemned_, record);
}

void Ledger::end_oldest_watch(List &list)
{
	unwatch(list.front());
	retire(list.begin());
}

void Ledger::free_spent()
{
	for (Record &record : spent_) {
		unwatch(record);
		records_.erase(key(record.range));
	}
	spent_.clear();
}

// Idle watches may claim a quarter of the room. With more, buffers that are used once would push
// out those in use; with none, entries that libfabric evicted without a word would keep new ones
// out.
void Ledger::make_room()
{
	if (watches() < max_watches_)
		return;
	end_oldest_watch(idle_.size() > max_watches_ / 4 || backing_.empty() ? idle_ : backing_);
	stats_.evictions++;
}

bool Ledger::apply_events()
{
	// Events cannot be read in a signal handler that has interrupted a lock of ours.
	if (interrupted_a_lock())
		return false;
	applied_ = mmu::drain_events(ops(), channel_.get(), [this](const vext_mmu_event &event) {
		const Place record =
			*reinterpret_cast<Place *>(static_cast<uintptr_t>(event.cookie));
		if (record->list == &backing_)
			count_(adapter::invalidated);
		retire(record);
		stats_.invalidations++;
	});
	admission_.note_delays(channel_->delays, channel_->delay_ns);
	return true;
}

} // namespace vext::fabric
