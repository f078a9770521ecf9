// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "discards.hpp"

#include <ctime>

#include "proc_maps.hpp"
#include "util/old_headers.hpp"
#include "util/tasks.hpp"

namespace vext::mmu {
namespace {

constinit Marks bequeathed;

Range hull(Range one, Range other)
{
	return {std::min(one.start, other.start), std::max(one.end, other.end)};
}

// This clock advances only when a tick finds the thread in user mode. The figure in /proc is scaled
// by the thread's whole running time, and so advances inside a system call too.
int64_t user_time_of(pid_t thread)
{
	constexpr unsigned of_thread = 4, user_mode = 1; // as the kernel encodes a clock's ID
	timespec time{};
	const unsigned clock = ~static_cast<unsigned>(thread) << 3 | of_thread | user_mode;
	if (clock_gettime(static_cast<clockid_t>(clock), &time))
		return -1;
	return int64_t{time.tv_sec} * 1'000'000'000 + time.tv_nsec;
}

bool cannot_be_discarding(const TaskStatus &status)
{
	return status.polls_ring ||
	       std::string_view("STtZX").find(status.state) != std::string_view::npos;
}

} // namespace

// With no room, the range is joined to the one that this widens least.
void Marks::add(Range range)
{
	const auto growth = [&](Range old) { return hull(old, range).length() - old.length(); };
	Range *const end = ranges_.begin() + count_;
	Range *nearest = std::min_element(ranges_.begin(), end,
					  [&](Range a, Range b) { return growth(a) < growth(b); });
	if (count_ == ranges_.size() || (nearest != end && growth(*nearest) <= range.length()))
		*nearest = hull(*nearest, range);
	else
		ranges_[count_++] = range;
}

bool Marks::overlaps(Range range) const
{
	return std::any_of(ranges_.begin(), ranges_.begin() + count_,
			   [&](Range each) { return each.overlaps(range); });
}

bool GracePeriod::list_threads()
{
	awaited_ = 0;
	TaskList tasks;
	while (const pid_t id = tasks.next()) {
		if (awaited_ == threads_.size() && int_call([&] { return threads_.append(), 0; }))
			return false;
		threads_[awaited_++].id = id;
	}
	return count_tasks() == awaited_;
}

bool GracePeriod::begin()
{
	// Each takes some microseconds to look at. Among many, that gets a tenth of the time.
	constexpr size_t few_threads = 16;
	const auto start = std::chrono::steady_clock::now();
	auto self = ProcMaps::this_thread();
	if (start < not_before_ || !self || !list_threads())
		return false;

	// /proc may be of another PID namespace, whose IDs name no thread of ours.
	const bool same_ids = *self == gettid();
	const size_t listed = std::exchange(awaited_, 0);
	for (size_t i = 0; i < listed; i++) {
		const pid_t id = threads_[i].id;
		// Our own threads are woken by the very events that we ask about. They discard only
		// what the allocator has got back.
		if (id == *self || (same_ids && ibv_ext_is_own_thread(id)))
			continue;
		auto status = TaskStatus::of(id);
		// If it has ended while the list was read, the list may lack another.
		if (!status)
			return false;
		if (!cannot_be_discarding(*status))
			threads_[awaited_++] = {id, same_ids ? user_time_of(id) : -1};
	}
	if (const auto end = std::chrono::steady_clock::now(); listed > few_threads)
		not_before_ = end + 10 * (end - start);
	return true;
}

bool GracePeriod::is_over()
{
	for (; awaited_; awaited_--) {
		const auto [id, user_time] = threads_[awaited_ - 1];
		if (user_time >= 0 && user_time_of(id) > user_time)
			continue;
		auto status = TaskStatus::of(id);
		const int error = status.error().code;
		// Without /proc, every thread would seem to have gone.
		const bool gone = (error == ENOENT || error == ESRCH) && count_tasks();
		if (!gone && !(status && cannot_be_discarding(*status)) &&
		    id != *ProcMaps::this_thread())
			return false;
	}
	return true;
}

Discards::Discards(Mutex &monitor_lock) : monitor_lock_(monitor_lock), newer_(bequeathed) {}

void Discards::bequeath() const
{
	bequeathed = newer_;
	older_.each([](Range range) { bequeathed.add(range); });
}

// It ends the grace period that is running, and then one that it begins itself.
bool Discards::have_ended(Range pages)
{
	const KeepErrno keep_errno;
	const std::lock_guard one_at_a_time(grace_lock_);
	if (has_begun_ && !grace_.is_over())
		return false;

	std::unique_lock guard(monitor_lock_);
	if (std::exchange(has_begun_, false))
		older_ = {};
	if (!is_marked(pages))
		return true;
	std::exchange(newer_, {}).each([this](Range range) { older_.add(range); });
	guard.unlock();

	// Threads that end spoil the list.
	for (int tries = 0; tries < 3 && !has_begun_; tries++)
		has_begun_ = grace_.begin();
	if (!has_begun_ || !grace_.is_over())
		return false;
	has_begun_ = false;
	guard.lock();
	older_ = {};
	return true;
}

} // namespace vext::mmu
