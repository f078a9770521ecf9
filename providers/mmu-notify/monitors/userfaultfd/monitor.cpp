// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
// The monitor for stock kernels. A thread reads the events, as whoever unmaps sleeps until then.
//
// An address is free for reuse before its event is queued, so a client first asks the gate whether
// any event is unread, and only then loads the generation. The reader marks the generation busy
// before each read, so an event that the gate no longer sees is one that the generation shows.
//
// Some changes raise no event, but leave a mapping that we do not follow. So a hit asks the probe,
// which is the gate and also tells whether its pages are still followed.
//
// The reader has a descriptor table of its own. Whatever the program closes, the mappings stay
// followed until the reader has fired every watch. It uses no descriptor of the program's table, so
// it cannot log. It never calls the allocator, and never maps or unmaps.
#include <poll.h>
#include <semaphore.h>

#include <span>
#include <thread>

#include "discards.hpp"
#include "event_delay.hpp"
#include "extents.hpp"
#include "followed_mappings.hpp"
#include "gpu_hmm.hpp"
#include "map_query.hpp"
#include "mapping_counter.hpp"
#include "monitors/table.hpp"
#include "noise.hpp"
#include "priority.hpp"
#include "reader_link.hpp"
#include "self_test.hpp"
#include "util/background_thread.hpp"
#include "util/explain.hpp"
#include "util/mapping.hpp"
#include "util/per_process.hpp"
#include "util/silent_changes.hpp"

namespace vext::mmu {
namespace {

using namespace std::chrono_literals;
using Caller = FollowedMappings::Caller;
using Probe = Userfaultfd::Probe;
using Time = MappingTable::Time;

constexpr Range everything{0, UINTPTR_MAX};
constexpr Time never = Time::max();

class UserfaultfdMonitor;

// The monitor that is running, for those who have no channel to it.
struct Current {
	std::atomic<UserfaultfdMonitor *> monitor{nullptr};
	std::atomic<unsigned> users{0};
};

class UserfaultfdMonitor final : public Monitor {
public:
	explicit UserfaultfdMonitor(KeptFd uffd) : uffd_(std::move(uffd)) {}
	~UserfaultfdMonitor() override
	{
		auto *self = this;
		current_.monitor.compare_exchange_strong(self, nullptr);
		stop_reader();
		while (current_.users)
			std::this_thread::sleep_for(100us);
	}

	// 0, or an errno value with a reason for ibv_ext_last_error().
	int start()
	{
		if (const int error = link_.open())
			return explain({error}, "cannot create a pair of sockets").code;
		// With these flags it does not merge with the program's mappings.
		auto page = Mapping::create(page_size(), PROT_NONE,
					    MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE);
		if (!page)
			return explain(page.error(), "cannot map a page").code;
		madvise(page->addr(), page_size(), MADV_DONTDUMP);
		stop_page_ = page->range();
		followed_.keep(stop_page_);

		readers_uffd_ = Userfaultfd(uffd_.unchecked());
		sem_init(&reader_ready_, 0, 0);
		reader_.emplace("vext-uffd", 0, [this] { run_reader(); });
		while (sem_wait(&reader_ready_)) {
		}
		link_.hand_over();
		if (start_error_) {
			reader_->wait();
			return explain({start_error_}, start_failure_).code;
		}
		page->release();
		reader_running_ = true;
		if (const int error = self_test_.run(Userfaultfd(uffd_.unchecked())))
			return error;
		counter_.start(link_);
		priority_.keep_ahead_of_all();
		current_.monitor = this;
		return 0;
	}

	const uint64_t *generation() const override { return &generation_.value; }
	bool needs_settle() const override { return true; }
	MappingCalls mapping_calls() const override { return counter_.calls(); }
	std::chrono::nanoseconds delay() const override { return delay_.get(); }

	int attach(Mailbox &mailbox) override
	{
		auto copy = link_.lend(mailbox.fd());
		if (copy)
			mailbox.readers_bell = *copy;
		return copy.error().code;
	}

	void detach(Mailbox &mailbox) override
	{
		if (mailbox.readers_bell >= 0 && !link_.take_back(mailbox.readers_bell))
			abandon();
	}

	uint64_t pull() override
	{
		// With the lock held it can be busy only while the reader drops events. The reader
		// rings the bells when it is done.
		const uint64_t now = __atomic_load_n(generation(), __ATOMIC_ACQUIRE);
		if (now & 1 || (missed_a_change_ && missed_a_change_.exchange(false)))
			fire(everything, VEXT_MMU_EVENT_CHANGED);
		return now & ~uint64_t{1};
	}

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

	// For pages that have changed, or are about to, without an event. Without the lock.
	void report(Range pages)
	{
		if (interrupted_a_lock()) {
			missed_a_change_ = true;
			__atomic_fetch_add(&generation_.value, 2, __ATOMIC_RELEASE);
			return;
		}
		const std::lock_guard guard(lock);
		if (fire(pages, VEXT_MMU_EVENT_CHANGED))
			announce();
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
			if (watch.mailbox->avoids_noise && noise_.avoids(pages))
				return VEXT_MMU_REFUSED_NOISY;
			table_.add_watch(watch);
			discarded = discards_.is_marked(pages);
		}
		if (discarded && !discards_.have_ended(pages)) {
			disarm(watch);
			return VEXT_MMU_REFUSED_UNSTABLE;
		}
		// No other file agrees to follow a mapping that ours follows, so the number needs
		// no check for this.
		if (followed_.follows(Userfaultfd(uffd_.unchecked()), pages))
			return VEXT_MMU_REFUSED_NOTHING;
		priority_.keep_ahead_of_caller();
		priority_.keep_ahead_of_all();
		const Userfaultfd uffd(uffd_.get());
		const auto refusal = uffd.fd() < 0 ? VEXT_MMU_REFUSED_NO_MONITOR
						   : followed_.follow(uffd, maps(), pages, watch);
		if (refusal)
			disarm(watch);
		if (headroom_.next_count() != never)
			alert_reader();
		if (!refusal && watch.mailbox->avoids_noise && delay_.wants_sample())
			sample_delay();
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
			table_.remove_watch(watch);
			watch.state = Watch::State::spent;
		}
		const auto idle = table_.first_idle();
		if (!idle || lost_)
			return;
		guard.unlock();
		if (idle->keep_until <= Time::clock::now())
			if (const int fd = uffd_.get(); fd >= 0)
				followed_.let_go(Userfaultfd(fd), maps(), Caller::client);
		alert_reader();
	}

private:
	bool has_descriptors() const override { return uffd_.get() >= 0 && link_.intact(); }
	void stop_watching() override { stop_reader(); }

	ProcMaps maps() const { return {readers_thread_, maps_.get()}; }

	void sample_delay()
	{
		// Once the reader has been stopped, the page's address may be the program's.
		const std::unique_lock guard(stop_lock_, std::try_to_lock);
		if (guard && reader_running_ && !lost_)
			delay_.sample(stop_page_);
	}

	void alert_reader()
	{
		std::unique_lock guard(lock);
		const bool sooner = set_alarm();
		guard.unlock();
		if (sooner && !link_.wake())
			abandon();
	}

	bool counter_vouches()
	{
		if (counter_.is_settled())
			return true;
		if (counter_.note_visit_to_gate())
			link_.wake();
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
		       confirms(query_map(maps_.unchecked(), bytes.start)->range);
	}

	// A hit waits for no lock.
	Range record_unless_busy(uintptr_t address)
	{
		const std::unique_lock guard(lock, std::try_to_lock);
		return guard ? table_.record_at(address) : Range();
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
		report(page);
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

	// An event is the one message that needs no descriptor, so unmapping a page is what stops
	// the reader. The program's copy of the userfaultfd goes first: the reader's is then
	// normally the last, and closing that ends any wait for an event to be read.
	void stop_reader()
	{
		const std::lock_guard guard(stop_lock_);
		if (!std::exchange(reader_running_, false))
			return;
		uffd_.close();
		stop_wanted_ = true;
		syscall(SYS_munmap, stop_page_.start, stop_page_.length());
		reader_->wait();
		const std::lock_guard reader_has_gone(lock);
		mark_dropped_discards();
		discards_.bequeath();
	}

	// From here to range_of(), all need the lock.

	// For a thread other than the reader, which has fired watches.
	void announce()
	{
		// Pairs with a client's acquire.
		__atomic_fetch_add(&generation_.value, 2, __ATOMIC_RELEASE);
		for (Mailbox &mailbox : mailboxes)
			if (mailbox.take_ring())
				mailbox.ring();
	}

	template <typename Wanted>
	bool fire_if(Range changed, vext_mmu_event_kind kind, Wanted &&wanted)
	{
		const auto accept = [&](const IntervalNode &node) {
			return wanted(static_cast<const Watch &>(node));
		};
		bool any = false;
		while (auto *watch = static_cast<Watch *>(table_.find_watch(changed, accept))) {
			table_.remove_watch(*watch);
			watch->mailbox->fire(*watch, changed, kind);
			any = true;
		}
		return any;
	}

	void fire_others(Range pages, const IntervalNode &spared)
	{
		if (fire_if(pages, VEXT_MMU_EVENT_CHANGED,
			    [&](const Watch &watch) { return &watch != &spared; }))
			announce();
	}

	// Has the reader come back to its chores. True if that is sooner than it knew.
	bool set_alarm()
	{
		Time due = headroom_.next_count();
		if (const auto idle = table_.first_idle())
			due = std::min(due,
				       std::max(idle->keep_until, Time::clock::now() + idle_pause));
		if (due >= alarm_.load())
			return false;
		alarm_ = due;
		return true;
	}

	bool fire(Range changed, vext_mmu_event_kind kind)
	{
		bool any = false;
		while (auto *node = changed.empty() ? nullptr : table_.any_watch(changed)) {
			auto &watch = static_cast<Watch &>(*node);
			table_.remove_watch(watch);
			watch.mailbox->fire(watch, changed, kind);
			watch.mailbox->count_delay(events_);
			any = true;
		}
		return any;
	}

	// For an event at these pages that concerns no watch. True if it fired some all the same.
	bool weigh_noise(Range pages)
	{
		const Time now = Time::clock::now();
		const Range mapping = table_.record_for(pages);
		// Other channels may keep an avoided mapping followed. That is not held against the
		// rest.
		const bool avoided = !mapping.empty() && noise_.avoids(mapping);
		const bool too_much = avoided || noise_.is_too_much(delay_.get(), now);
		if (mapping.empty() || (!too_much && table_.any_watch(mapping)))
			return false;
		// If it has no watch, do not leave it for the usual pause.
		alarm_ = now;
		if (!too_much)
			return false;
		table_.stop_keeping(mapping);
		if (avoided)
			return false;
		noise_.avoid(mapping, now);
		return fire_if(mapping, VEXT_MMU_EVENT_GIVEN_UP,
			       [](const Watch &watch) { return watch.mailbox->avoids_noise; });
	}

	bool apply(const uffd_msg &message)
	{
		const Range range = range_of(message);
		events_++;
		const bool is_noise =
			!range.empty() && range != stop_page_ && !table_.any_watch(range);
		const bool shed = is_noise && weigh_noise(range);
		return apply(message, range) || shed;
	}

	bool apply(const uffd_msg &message, Range range)
	{
		switch (message.event) {
		case UFFD_EVENT_UNMAP: {
			// What has just shrunk is likely to grow, and so is not let go at once.
			const Range split = table_.cut(
				range,
				noise_.avoids(range) ? Time() : Time::clock::now() + idle_pause);
			const bool any = fire(range, VEXT_MMU_EVENT_UNMAPPED);
			if (split.empty())
				return any;
			// With no room for more mappings, both parts lose their watches and are let
			// go.
			headroom_.note_change();
			const bool crowded = table_.full() || headroom_.used_up();
			return (crowded && fire(split, VEXT_MMU_EVENT_CHANGED)) || any;
		}
		case UFFD_EVENT_REMOVE:
			if (range != stop_page_)
				discards_.mark(range);
			return fire(range, VEXT_MMU_EVENT_DISCARDED);
		case UFFD_EVENT_REMAP: {
			// The mapping is still followed at its new address, where it would pass the
			// probe for memory that has been replaced without an event.
			const auto to = static_cast<uintptr_t>(message.arg.remap.to);
			const Range place{to, to + range.length()};
			table_.add(place);
			const bool replaced = fire(place, VEXT_MMU_EVENT_CHANGED);
			return fire(range, VEXT_MMU_EVENT_MOVED) || replaced;
		}
		default:
			return false;
		}
	}

	static Range range_of(const uffd_msg &message)
	{
		const auto &remove = message.arg.remove;
		const auto &remap = message.arg.remap;
		const bool moved = message.event == UFFD_EVENT_REMAP;
		return {static_cast<uintptr_t>(moved ? remap.from : remove.start),
			static_cast<uintptr_t>(moved ? remap.from + remap.len : remove.end)};
	}

	// The rest runs on the reader's thread.

	void run_reader()
	{
		start_error_ = prepare_reader();
		const bool prepared = !start_error_;
		sem_post(&reader_ready_);
		if (!prepared)
			return;
		serve();
		wind_up();
		// We stopped serving of our own accord. Until a client has noticed, the userfaultfd
		// may be open in the program's table, and whoever unmaps the page needs a reader.
		if (!stopped_ && !syscall(SYS_fcntl, readers_uffd_.fd(), F_SETFL, 0))
			while (!stopped_ && !deaf_)
				drop_event();
		ReaderLink::close_table();
	}

	int prepare_reader()
	{
		// The table is still the program's, so both get this descriptor.
		start_failure_ = "cannot open /proc/thread-self/maps";
		auto thread = ProcMaps::this_thread();
		if (!thread)
			return thread.error().code;
		auto file = KeptFd::from(open("/proc/thread-self/maps", O_RDONLY | O_CLOEXEC));
		if (!file)
			return file.error().code;
		maps_ = std::move(*file);
		readers_thread_ = *thread;
		priority_.set_reader(gettid());
		readers_maps_fd_ = maps_.unchecked();

		start_failure_ =
			"cannot give the userfaultfd's reader a descriptor table of its own, "
			"as close_range failed";
		if (const int error =
			    link_.leave_programs_table(readers_uffd_.fd(), readers_maps_fd_))
			return error;
		start_failure_ = "this kernel's userfaultfd cannot follow a mapping";
		const int error = readers_uffd_.follow(stop_page_);
		if (error)
			ReaderLink::close_table();
		return error;
	}

	// Until we are stopped, the link hangs up, or a system call that we need is denied.
	void serve()
	{
		std::array<pollfd, 2> fds{
			{{readers_uffd_.fd(), POLLIN, 0}, {link_.readers_fd(), POLLIN, 0}}};
		while (!stopped_ && !deaf_) {
			const int timeout = do_chores();
			if (stopped_)
				return;
			const int ready = poll(fds.data(), fds.size(), timeout);
			if (ready < 0 && errno != EINTR)
				return;
			if (ready > 0 && fds[0].revents)
				read_batch();
			if (ready > 0 && fds[1].revents && !link_.serve())
				return;
			counter_.settle([this] { return is_quiet(); });
			if (!self_test_.running())
				priority_.keep_ahead_of_all();
		}
	}

	// A mapping call holds the mmap lock from before it is counted until it has shut the gate.
	// Following our own page once more takes that lock, and changes nothing.
	bool is_quiet()
	{
		// Once we are being stopped, the page's address may be the program's.
		const std::unique_lock guard(stop_lock_, std::try_to_lock);
		return guard && !readers_uffd_.follow(stop_page_) && !readers_uffd_.gate();
	}

	// Lets idle mappings go and counts the process's mappings, if that is due. Returns the
	// milliseconds until the next time, or -1.
	int do_chores()
	{
		if (alarm_.load() == never)
			return -1;
		if (alarm_.load() <= Time::clock::now()) {
			followed_.let_go(readers_uffd_, readers_maps(), Caller::reader);
			if (headroom_.next_count() <= Time::clock::now())
				headroom_.recount([this] { return count_mappings(); });
			const std::unique_lock guard(lock, std::try_to_lock);
			alarm_ = guard ? never : Time::clock::now() + idle_pause;
			if (guard && !set_alarm())
				return -1;
		}
		const auto left = alarm_.load() - Time::clock::now();
		return static_cast<int>(
			std::max(std::chrono::ceil<std::chrono::milliseconds>(left), 0ms).count());
	}

	size_t count_mappings()
	{
		size_t count = 0;
		const auto tally = [&](const Vma &) {
			// Whoever unmaps meanwhile does not wait for the whole count.
			if (++count % 128 == 0 && readers_uffd_.gate() == EAGAIN)
				read_batch();
		};
		readers_maps().each(std::cref(tally));
		return count;
	}

	ProcMaps readers_maps() const
	{
		return {readers_thread_, readers_maps_fd_};
	}

	void wind_up()
	{
		link_.shut();
		publish([this] {
			lost_ = true;
			fire(everything, VEXT_MMU_EVENT_CHANGED);
			return true;
		});
		while (!followed_.close())
			drop_event_or_pause();
		const auto drop = [this] { drop_event(); };
		followed_.let_go_of_all(readers_uffd_, readers_maps(), std::cref(drop));
		// Nobody may be left asleep in munmap when the reader goes.
		while (!deaf_ && readers_uffd_.gate() == EAGAIN)
			drop_event_or_pause();
	}

	void read_batch()
	{
		std::array<uffd_msg, 16> messages;
		std::span room(messages.data(), messages.size());
		if (self_test_.running()) {
			self_test_.before_event(readers_uffd_);
			room = room.first(1);
		}
		publish([&] {
			bool fired = false;
			for (const uffd_msg &message : read_events(room))
				fired |= apply(message);
			set_alarm();
			return fired;
		});
	}

	// Calls change with the lock held and the generation busy. It says whether it fired a
	// watch.
	template <typename Change> void publish(Change &&change)
	{
		const bool locked = lock.try_lock() || lock.try_lock_for(1);
		// Before any read, which lets the unmapping thread go on. Pairs with a client's
		// acquire.
		__atomic_fetch_add(&generation_.value, 1, __ATOMIC_SEQ_CST);
		// The lock's holder may be in a signal handler that unmaps, or stopped by a garbage
		// collector that does. It then waits for us, so read without the lock, and count
		// everything as changed.
		while (!locked && !lock.try_lock())
			drop_event_or_pause();
		const std::lock_guard guard(lock, std::adopt_lock);
		if (!locked) {
			fire(everything, VEXT_MMU_EVENT_CHANGED);
			mark_dropped_discards();
		}

		const bool fired = change() || !locked;
		if (fired)
			ring_bells();
		// Most events concern no watch. Going back to the old value spares every client a
		// look.
		__atomic_fetch_add(&generation_.value, fired ? 1 : UINT64_MAX, __ATOMIC_RELEASE);
	}

	// Needs the lock.
	void mark_dropped_discards()
	{
		std::exchange(dropped_discards_, {}).each([this](Range range) {
			discards_.mark(range);
		});
	}

	void ring_bells()
	{
		const uint64_t one = 1;
		for (Mailbox &mailbox : mailboxes)
			if (mailbox.take_ring())
				syscall(SYS_write, mailbox.readers_bell, &one, sizeof(one));
	}

	std::span<uffd_msg> read_events(std::span<uffd_msg> room)
	{
		const long bytes =
			syscall(SYS_read, readers_uffd_.fd(), room.data(), room.size_bytes());
		if (bytes < 0) {
			deaf_ = errno != EAGAIN && errno != EINTR;
			return {};
		}
		const auto messages = room.first(static_cast<size_t>(bytes) / sizeof(uffd_msg));
		for (const uffd_msg &message : messages)
			if (stop_wanted_ && message.event == UFFD_EVENT_UNMAP &&
			    range_of(message) == stop_page_)
				stopped_ = true;
		return messages;
	}

	bool drop_event()
	{
		uffd_msg dropped;
		if (read_events({&dropped, 1}).empty())
			return false;
		if (dropped.event == UFFD_EVENT_REMOVE)
			dropped_discards_.add(range_of(dropped));
		return true;
	}

	void drop_event_or_pause()
	{
		if (!drop_event())
			std::this_thread::sleep_for(100us);
	}

	// On a line of its own, as every hit loads it. Odd means that the reader is busy.
	struct alignas(64) {
		uint64_t value = 0;
	} generation_;
	MappingCounter counter_;
	const uintptr_t page_mask_ = -page_size();
	Extents extents_;

	KeptFd uffd_;
	KeptFd maps_;
	ReaderLink link_;

	Headroom headroom_;
	// Each record can cost two mappings: its own, and the neighbour that it keeps apart.
	MappingTable table_{headroom_.max_map_count() / 4}; // guarded by the lock
	FollowedMappings followed_{
		table_, headroom_, lock,
		[this](Range pages, const IntervalNode &spared) { fire_others(pages, spared); }};
	Discards discards_{lock};
	std::atomic<bool> missed_a_change_{false}; // for want of the lock: it may be of any watch
	Current &current_ = PerProcess<Current>::get();
	Priority priority_;
	std::atomic<Time> alarm_{never}; // when the reader next does its chores
	SelfTest self_test_;
	EventDelay delay_;
	Noise noise_;	      // guarded by the lock
	uint64_t events_ = 0; // the same

	// These are set by the time that the reader is ready.
	sem_t reader_ready_{};
	int start_error_ = 0;
	const char *start_failure_ = "";
	int readers_thread_ = 0;
	Range stop_page_;

	// The reader's own.
	Userfaultfd readers_uffd_{-1};
	int readers_maps_fd_ = -1;
	Marks dropped_discards_;
	bool stopped_ = false;
	bool deaf_ = false; // events cannot be read

	Mutex stop_lock_;
	bool reader_running_ = false; // guarded by stop_lock_
	std::atomic<bool> stop_wanted_{false};
	std::optional<BackgroundThread> reader_;
};

void report_to_current(Range pages)
{
	Current *current = PerProcess<Current>::peek();
	if (!current)
		return;
	const DeferSignals defer_signals;
	current->users++;
	if (UserfaultfdMonitor *monitor = current->monitor)
		monitor->report(pages);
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
	auto uffd = open_userfaultfd();
	if (!uffd)
		return uffd.error();
	if (const int error = check_gpu_hmm())
		return Error{error};
	auto monitor = std::make_unique<UserfaultfdMonitor>(std::move(*uffd));
	if (const int error = monitor->start())
		return Error{error};
	return {std::move(monitor)};
}

} // namespace vext::mmu
