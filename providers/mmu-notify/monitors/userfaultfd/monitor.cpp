// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
// The monitor for stock kernels, as its clients' threads see it.
//
// An address is free for reuse before its event is queued, so a client first asks the gate whether
// any event is unread, and only then loads the generation.
//
// Some changes raise no event, but leave a mapping that we do not follow. So a hit asks the probe,
// which is the gate and also tells whether its pages are still followed.
#include "extents.hpp"
#include "map_query.hpp"
#include "monitors/table.hpp"
#include "reader.hpp"
#include "silent_changes.hpp"
#include "util/per_process.hpp"

namespace vext::mmu {
namespace {

using namespace std::chrono_literals;
using Probe = Userfaultfd::Probe;

// Those of the monitor that is running, for those who have no channel to it.
struct Current {
	std::atomic<Watches *> watches{nullptr};
	std::atomic<unsigned> users{0};
};

class UserfaultfdMonitor final : public Monitor {
public:
	UserfaultfdMonitor(KeptFd uffd, const Executable &executable)
		: uffd_(std::move(uffd)), followed_(watches_, executable)
	{
	}
	~UserfaultfdMonitor() override
	{
		Watches *own = &watches_;
		current_.watches.compare_exchange_strong(own, nullptr);
		reader_.stop();
		while (current_.users)
			std::this_thread::sleep_for(100us);
	}

	// 0, or an errno value with a reason for ibv_ext_last_error().
	int start()
	{
		const int error = reader_.start();
		if (!error)
			current_.watches = &watches_;
		return error;
	}

	const uint64_t *generation() const override { return &watches_.generation.value; }
	bool needs_settle() const override { return true; }
	MappingCalls mapping_calls() const override { return reader_.counter.calls(); }
	std::chrono::nanoseconds delay() const override { return watches_.delay.get(); }

	int attach(Mailbox &mailbox) override
	{
		auto copy = reader_.link.lend(mailbox.fd());
		if (copy)
			mailbox.readers_bell = *copy;
		return copy.error().code;
	}

	void detach(Mailbox &mailbox) override
	{
		if (mailbox.readers_bell >= 0 && !reader_.link.take_back(mailbox.readers_bell))
			abandon();
	}

	bool reconsider() override { return watches_.gpu.reconsider(); }
	uint64_t pull() override { return watches_.pull(); }

	// The number is not checked here or in confirm(), as that would cost a hit two more system
	// calls. Nearly every other file refuses the gate with an error that makes us look.
	int settle(uint64_t nanoseconds) noexcept override
	{
		if (counter_vouches())
			return 0;
		const int error = gate();
		return error ? wait_for_gate(error, nanoseconds) : 0;
	}

	int confirm(Range bytes, uint64_t nanoseconds, iovec *more) noexcept override
	{
		if (counter_vouches() || (more && confirm_mapping(bytes, *more)))
			return 0;
		const Range pages{bytes.start & page_mask_, (bytes.end + ~page_mask_) & page_mask_};
		const Range part = extents_.guess(pages);
		const Probe answer = probe(part);
		if (answer == Probe::anonymous && part == pages) [[likely]]
			return 0;
		return go_on_confirming(pages, part, answer, nanoseconds);
	}

	Result<Range> find_mapping(uintptr_t address, bool &had_discard) override
	{
		auto found = reader_.maps().find(address);
		if (!found)
			return found.error();
		const std::lock_guard guard(lock);
		had_discard = watches_.table.had_discard(found->range);
		return found->range;
	}

	vext_mmu_refusal arm(Watch &watch) override
	{
		const Range pages = watch.range().pages();
		bool discarded = false;
		{
			// First, so that no event slips between the look at the mappings and the
			// watch.
			const std::lock_guard guard(lock);
			if (lost_)
				return VEXT_MMU_REFUSED_NO_MONITOR;
			if (watches_.gpu.forbids_following())
				return VEXT_MMU_REFUSED_GPU_HMM;
			if (watch.mailbox->avoids_noise && watches_.noise.avoids(pages))
				return VEXT_MMU_REFUSED_NOISY;
			watches_.table.add_watch(watch);
			discarded = watches_.discards.is_marked(pages);
		}
		if (discarded && !watches_.discards.have_ended(pages)) {
			disarm(watch);
			return VEXT_MMU_REFUSED_UNSTABLE;
		}
		// No other file agrees to follow a mapping that ours follows, so the number needs
		// no check for this.
		if (followed_.follows(Userfaultfd(uffd_.unchecked()), pages))
			return VEXT_MMU_REFUSED_NOTHING;
		reader_.priority.keep_ahead_of_caller();
		reader_.priority.keep_ahead_of_all();
		const Userfaultfd uffd(uffd_.get());
		const auto refusal = uffd.fd() < 0
					     ? VEXT_MMU_REFUSED_NO_MONITOR
					     : followed_.follow(uffd, reader_.maps(), pages, watch);
		if (refusal)
			disarm(watch);
		if (watches_.headroom.next_count() != never)
			alert_reader();
		if (!refusal && watch.mailbox->avoids_noise && watches_.delay.wants_sample())
			reader_.sample_delay();
		if (!refusal)
			return refusal;
		// If the descriptor or the ioctls have been lost, do not go this long way again.
		if (const int error = uffd.gate(); error && error != EAGAIN)
			lost_ = true;
		return refusal;
	}

	void disarm(Watch &watch) override
	{
		std::unique_lock guard(lock);
		if (!watch.fired()) {
			watches_.table.remove_watch(watch);
			watch.state = Watch::State::spent;
		}
		const auto idle = watches_.table.first_idle();
		if (!idle || lost_)
			return;
		guard.unlock();
		if (idle->keep_until <= Time::clock::now())
			if (const int fd = uffd_.get(); fd >= 0)
				followed_.let_go(Userfaultfd(fd), reader_.maps(),
						 FollowedMappings::Caller::client);
		alert_reader();
	}

private:
	bool has_descriptors() const override { return uffd_.get() >= 0 && reader_.link.intact(); }
	void stop_watching() override { reader_.stop(); }

	void alert_reader()
	{
		std::unique_lock guard(lock);
		const bool sooner = watches_.set_alarm();
		guard.unlock();
		if (sooner && !reader_.link.wake())
			abandon();
	}

	bool counter_vouches()
	{
		if (reader_.counter.is_settled())
			return true;
		if (reader_.counter.note_visit_to_gate())
			reader_.link.wake();
		return false;
	}

	// The kernel's load in the gate is relaxed, and the generation's must follow it.
	template <typename Answer> static Answer before_later_loads(Answer answer)
	{
#ifndef __SANITIZE_THREAD__
		std::atomic_thread_fence(std::memory_order_acquire);
#endif
		return answer;
	}

	int gate() const
	{
		return before_later_loads(Userfaultfd(uffd_.unchecked()).gate());
	}

	[[gnu::always_inline]] Probe probe(Range pages) const
	{
		return before_later_loads(Userfaultfd(uffd_.unchecked()).probe(pages));
	}

	// One probe for the whole mapping, as we have recorded it or else as the kernel has it.
	[[gnu::noinline]] bool confirm_mapping(Range bytes, iovec &confirmed)
	{
		const auto confirms = [&](Range mapping) {
			if (!mapping.contains(bytes) || probe(mapping) != Probe::anonymous)
				return false;
			confirmed = {mapping.addr(), mapping.length()};
			return true;
		};
		const KeepErrno keep_errno;
		return confirms(record_unless_busy(bytes.start)) ||
		       confirms(query_map(reader_.unchecked_maps_fd(), bytes.start)->range);
	}

	// A hit waits for no lock.
	Range record_unless_busy(uintptr_t address)
	{
		const std::unique_lock guard(lock, std::try_to_lock);
		return guard ? watches_.table.record_at(address) : Range();
	}

	// Probes the rest mapping by mapping, given the answer for a part at its start.
	[[gnu::noinline]] int go_on_confirming(Range rest, Range part, Probe answer,
					       uint64_t nanoseconds) noexcept
	{
		const KeepErrno keep_errno;
		for (Patience patience(nanoseconds);; answer = probe(part = extents_.guess(rest))) {
			const Range first{rest.start, rest.start + page_size()};
			if (answer == Probe::other && part != first &&
			    (answer = probe(first)) == Probe::anonymous)
				part = before_later_loads(
					extents_.search(Userfaultfd(uffd_.unchecked()), part));
			if (answer == Probe::in_flight && !patience.wait())
				return give_up_waiting(nanoseconds);
			if (answer == Probe::other)
				return report_unfollowed(first);
			if (answer == Probe::anonymous && (rest.start = part.end) == rest.end)
				return 0;
		}
	}

	int report_unfollowed(Range page)
	{
		// Or else it was not our userfaultfd that answered.
		const int error = Userfaultfd(uffd_.get()).gate();
		if (error && error != EAGAIN)
			return give_up();
		watches_.report(page);
		return 0;
	}

	// The number is checked, but not for one who has no time for that.
	int give_up_waiting(uint64_t nanoseconds)
	{
		return nanoseconds != patiently || uffd_.get() >= 0 ? EBUSY : give_up();
	}

	// With every watch fired, there is no change left to wait for.
	int give_up()
	{
		if (interrupted_a_lock())
			return EBUSY;
		abandon();
		return 0;
	}

	[[gnu::noinline]] int wait_for_gate(int error, uint64_t nanoseconds) noexcept
	{
		for (Patience patience(nanoseconds); error == EAGAIN && patience.wait();)
			error = gate();
		return error == EAGAIN ? give_up_waiting(nanoseconds) : error ? give_up() : 0;
	}

	Watches watches_{*this};
	const uintptr_t page_mask_ = -page_size();
	Extents extents_;
	KeptFd uffd_;
	FollowedMappings followed_;
	Reader reader_{uffd_, watches_, followed_, lost_};
	Current &current_ = PerProcess<Current>::get();
};

void report_to_current(Range pages)
{
	Current *current = PerProcess<Current>::peek();
	if (!current)
		return;
	const DeferSignals defer_signals;
	current->users++;
	if (Watches *watches = current->watches)
		watches->report(pages);
	current->users--;
}

[[gnu::constructor]] void listen_to_libc()
{
	static constinit ChangeListener listener{report_to_current};
	if (vext_listen_to_libc)
		vext_listen_to_libc(&listener);
}

} // namespace

Result<std::unique_ptr<Monitor>> start_userfaultfd_monitor()
{
	const Executable executable = Executable::find();
	bool with_files = executable.inode;
	auto uffd = open_userfaultfd(with_files);
	if (!uffd)
		return uffd.error();
	auto monitor = std::make_unique<UserfaultfdMonitor>(std::move(*uffd),
							    with_files ? executable : Executable());
	if (const int error = monitor->start())
		return Error{error};
	return {std::move(monitor)};
}

} // namespace vext::mmu
