#include "reader.hpp"

#include <poll.h>

#include "util/explain.hpp"

namespace vext::mmu {

using namespace std::chrono_literals;

int Reader::start()
{
	if (const int error = watches_.gpu.examine_machine())
		return error;
	if (const int error = link.open())
		return explain({error}, "cannot create a pair of sockets").code;
	// With these flags it does not merge with the program's mappings.
	auto page = Mapping::create(page_size(), PROT_NONE,
				    MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE);
	if (!page)
		return explain(page.error(), "cannot map a page").code;
	madvise(page->addr(), page_size(), MADV_DONTDUMP);
	watches_.own_page = page->range();
	followed_.keep(watches_.own_page);

	uffd_ = Userfaultfd(programs_uffd_.unchecked());
	thread_.emplace("vext-uffd", 0, [this] { run(); });
	ready_.wait();
	link.hand_over();
	if (start_error_) {
		thread_->wait();
		return explain({start_error_}, start_failure_).code;
	}
	page->release();
	running_ = true;
	if (const int error = self_test_.run(Userfaultfd(programs_uffd_.unchecked())))
		return error;
	counter.start(link);
	priority.keep_ahead_of_all();
	return 0;
}

// An event is the one message that needs no descriptor, so unmapping a page is what stops
// the reader. The program's copy of the userfaultfd goes first: the reader's is then
// normally the last, and closing that ends any wait for an event to be read.
void Reader::stop()
{
	const std::lock_guard guard(stop_lock_);
	if (!std::exchange(running_, false))
		return;
	programs_uffd_.close();
	stop_wanted_ = true;
	syscall(SYS_munmap, watches_.own_page.start, watches_.own_page.length());
	thread_->wait();
	const std::lock_guard reader_has_gone(watches_.lock);
	mark_dropped_discards();
	watches_.discards.bequeath();
}

void Reader::sample_delay()
{
	// Once the reader has been stopped, the page's address may be the program's.
	const std::unique_lock guard(stop_lock_, std::try_to_lock);
	if (guard && running_ && !lost_)
		watches_.delay.sample(watches_.own_page);
}

// The rest runs on the reader's thread.

void Reader::run()
{
	start_error_ = prepare();
	const bool prepared = !start_error_;
	ready_.post();
	if (!prepared)
		return;
	serve();
	let_go_of_everything();
	// We stopped serving of our own accord. Until a client has noticed, the userfaultfd
	// may be open in the program's table, and whoever unmaps the page needs a reader.
	if (!stopped_ && !syscall(SYS_fcntl, uffd_.fd(), F_SETFL, 0))
		while (!stopped_ && !deaf_)
			drop_event();
	ReaderLink::close_table();
}

int Reader::prepare()
{
	// The table is still the program's, so both get this descriptor.
	start_failure_ = "cannot open /proc/thread-self/maps";
	auto thread = ProcMaps::this_thread();
	if (!thread)
		return thread.error().code;
	auto file = KeptFd::from(open("/proc/thread-self/maps", O_RDONLY | O_CLOEXEC));
	if (!file)
		return file.error().code;
	programs_maps_ = std::move(*file);
	thread_in_proc_ = *thread;
	priority.set_reader(gettid());
	maps_fd_ = programs_maps_.unchecked();

	start_failure_ = "cannot give the userfaultfd's reader a descriptor table of its own, "
			 "as close_range failed";
	if (const int error = link.leave_programs_table(uffd_.fd(), maps_fd_))
		return error;
	start_failure_ = "cannot use inotify to learn when the process starts to use NVIDIA's HMM "
			 "(VEXT_IGNORE_HMM=1 does without)";
	int error = watches_.gpu.start_listening();
	if (!error && watches_.gpu.has_begun())
		watches_.gpu.has_let_go();
	if (!error) {
		start_failure_ = "this kernel's userfaultfd cannot follow a mapping";
		error = uffd_.follow(watches_.own_page);
	}
	if (error)
		ReaderLink::close_table();
	return error;
}

// Until we are stopped, the link hangs up, or a system call that we need is denied.
void Reader::serve()
{
	while (!stopped_ && !deaf_) {
		if (watches_.gpu.has_begun([this] { read_batch(); }))
			give_way_to_gpu();
		const Time next = std::min(do_chores(), watches_.gpu.next_look());
		if (stopped_)
			return;
		const auto left =
			std::chrono::ceil<std::chrono::milliseconds>(next - Time::clock::now());
		const int timeout =
			next == never ? -1 : static_cast<int>(std::max(left, 0ms).count());
		std::array<pollfd, 3> fds{{{uffd_.fd(), POLLIN, 0},
					   {link.readers_fd(), POLLIN, 0},
					   {watches_.gpu.fd(), POLLIN, 0}}};
		const int ready = poll(fds.data(), fds.size(), timeout);
		if (ready < 0 && errno != EINTR)
			return;
		if (ready > 0 && fds[0].revents)
			read_batch();
		if (ready > 0 && fds[1].revents && !link.serve())
			return;
		if (ready > 0 && fds[2].revents)
			watches_.gpu.note_open();
		counter.settle([this] { return is_quiet(); });
		if (!self_test_.running())
			priority.keep_ahead_of_all();
	}
}

// A mapping call holds the mmap lock from before it is counted until it has shut the gate.
// Following our own page once more takes that lock, and changes nothing.
bool Reader::is_quiet()
{
	// Once we are being stopped, the page's address may be the program's.
	const std::unique_lock guard(stop_lock_, std::try_to_lock);
	return guard && !uffd_.follow(watches_.own_page) && !uffd_.gate();
}

// Lets idle mappings go and counts the process's mappings, if that is due. Returns the next time.
Time Reader::do_chores()
{
	if (watches_.alarm.load() == never || watches_.alarm.load() > Time::clock::now())
		return watches_.alarm;
	followed_.let_go(uffd_, own_maps(), FollowedMappings::Caller::reader);
	if (watches_.headroom.next_count() <= Time::clock::now())
		watches_.headroom.recount([this] { return count_mappings(); });
	const std::unique_lock guard(watches_.lock, std::try_to_lock);
	watches_.alarm = guard ? never : Time::clock::now() + idle_pause;
	if (guard)
		watches_.set_alarm();
	return watches_.alarm;
}

size_t Reader::count_mappings()
{
	size_t count = 0;
	const auto tally = [&](const Vma &) {
		// Whoever unmaps meanwhile does not wait for the whole count.
		if (++count % 128 == 0 && uffd_.gate() == EAGAIN)
			read_batch();
	};
	own_maps().each(std::cref(tally));
	return count;
}

void Reader::give_way_to_gpu()
{
	publish([this] { return watches_.fire(all_addresses, VEXT_MMU_EVENT_CHANGED); });
	const auto read = [this] {
		read_batch();
		sched_yield();
	};
	followed_.let_go_of_all(uffd_, own_maps(), false, std::cref(read));
	// Letting go of a record would follow its mapping once more, for a moment.
	publish([this] { return watches_.table.cut(all_addresses), false; });
	watches_.gpu.has_let_go();
}

void Reader::let_go_of_everything()
{
	link.shut();
	publish([this] {
		lost_ = true;
		watches_.fire(all_addresses, VEXT_MMU_EVENT_CHANGED);
		return true;
	});
	const auto drop = [this] { drop_event_or_pause(); };
	followed_.let_go_of_all(uffd_, own_maps(), true, std::cref(drop));
	// Nobody may be left asleep in munmap when the reader goes.
	while (!deaf_ && uffd_.gate() == EAGAIN)
		drop_event_or_pause();
}

void Reader::read_batch()
{
	std::array<uffd_msg, 16> messages;
	std::span room(messages.data(), messages.size());
	if (self_test_.running()) {
		self_test_.before_event(uffd_);
		room = room.first(1);
	}
	publish([&] {
		bool fired = false;
		for (const uffd_msg &message : read_events(room))
			fired |= watches_.apply(message);
		watches_.set_alarm();
		return fired;
	});
}

// Calls change with the lock held and the generation busy. It says whether it fired a
// watch.
template <typename Change> void Reader::publish(Change &&change)
{
	const bool locked = watches_.lock.try_lock() || watches_.lock.try_lock_for(1);
	// Before any read, which lets the unmapping thread go on. Pairs with a client's
	// acquire.
	__atomic_fetch_add(&watches_.generation.value, 1, __ATOMIC_SEQ_CST);
	// The lock's holder may be in a signal handler that unmaps, or stopped by a garbage
	// collector that does. It then waits for us, so read without the lock, and count
	// all_addresses as changed.
	while (!locked && !watches_.lock.try_lock())
		drop_event_or_pause();
	const std::lock_guard guard(watches_.lock, std::adopt_lock);
	if (!locked) {
		watches_.fire(all_addresses, VEXT_MMU_EVENT_CHANGED);
		mark_dropped_discards();
	}

	const bool fired = change() || !locked;
	if (fired)
		ring_bells();
	// Most events concern no watch. Going back to the old value spares every client a
	// look.
	__atomic_fetch_add(&watches_.generation.value, fired ? 1 : UINT64_MAX, __ATOMIC_RELEASE);
}

// Needs the lock.
void Reader::mark_dropped_discards()
{
	std::exchange(dropped_discards_, {}).each([this](Range range) {
		watches_.discards.mark(range);
	});
}

void Reader::ring_bells()
{
	const uint64_t one = 1;
	for (Mailbox &mailbox : watches_.mailboxes)
		if (mailbox.take_ring())
			syscall(SYS_write, mailbox.readers_bell, &one, sizeof(one));
}

std::span<uffd_msg> Reader::read_events(std::span<uffd_msg> room)
{
	const long bytes = syscall(SYS_read, uffd_.fd(), room.data(), room.size_bytes());
	if (bytes < 0) {
		deaf_ = errno != EAGAIN && errno != EINTR;
		return {};
	}
	const auto messages = room.first(static_cast<size_t>(bytes) / sizeof(uffd_msg));
	for (const uffd_msg &message : messages)
		if (stop_wanted_ && message.event == UFFD_EVENT_UNMAP &&
		    range_of(message) == watches_.own_page)
			stopped_ = true;
	return messages;
}

bool Reader::drop_event()
{
	uffd_msg dropped;
	if (read_events({&dropped, 1}).empty())
		return false;
	if (dropped.event == UFFD_EVENT_REMOVE)
		dropped_discards_.add(range_of(dropped));
	return true;
}

void Reader::drop_event_or_pause()
{
	if (!drop_event())
		std::this_thread::sleep_for(100us);
}

} // namespace vext::mmu
