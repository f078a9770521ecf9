// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "channel.hpp"

#include <sys/epoll.h>

#include "util/explain.hpp"

namespace vext::mmu {
namespace {

struct Refusal {
	const char *name;
	int error;
	const char *sentence;
};

// In the order of enum vext_mmu_refusal.
constexpr std::array<Refusal, 11> refusals{{
	{"nothing", 0, ""},
	{"no-monitor", EOPNOTSUPP, "cannot watch with no monitor; vext doctor says why none runs"},
	{"unmapped", EFAULT, "cannot watch a range with a hole"},
	{"memory-kind", EMEDIUMTYPE, "cannot watch shared memory or a file without the module"},
	{"device-memory", ENODEV, "cannot watch a device's memory, or a PROT_NONE reservation"},
	{"foreign-userfaultfd", EBUSY,
	 "cannot watch another userfaultfd's mapping without the module"},
	{"resources", ENOSPC, "cannot watch more, for vm.max_map_count or the module's caps"},
	{"unstable", EAGAIN, "cannot watch memory while its mappings are changing"},
	{"fork-tracking", EDEADLK, "cannot watch an MR that ibv_fork_init() has libibverbs track"},
	{"noisy", ECANCELED, "will not watch a mapping that changes so often"},
	{"gpu-hmm", EXDEV,
	 "cannot watch beside a GPU with HMM; use the module or see VEXT_IGNORE_HMM"},
}};

constexpr uint64_t always_settled = 0;

// Owns one pin of a client's pinner.
class Pin {
public:
	explicit Pin(const vext_mmu_pinner *pinner) : pinner_(pinner) {}
	Pin(const Pin &) = delete;
	~Pin() { drop(); }

	// Pinning a zero or fork-shared page replaces it, which spoils the watch. A second pin is
	// quiet, and holding the first meanwhile keeps a fork from sharing the page again.
	int renew()
	{
		void *fresh = nullptr;
		int error = pinner_->pin(pinner_->arg, &fresh);
		if (drop() && error) // there may be room for only one
			error = pinner_->pin(pinner_->arg, &fresh);
		held_ = !error;
		pin_ = fresh;
		return error;
	}

	void *release()
	{
		held_ = false;
		return pin_;
	}

private:
	bool drop()
	{
		if (held_)
			pinner_->unpin(pinner_->arg, pin_);
		return std::exchange(held_, false);
	}

	const vext_mmu_pinner *pinner_;
	void *pin_ = nullptr;
	bool held_ = false;
};

} // namespace

const char *refusal_name(vext_mmu_refusal refusal)
{
	const size_t index = raw_value(refusal);
	return index < refusals.size() ? refusals[index].name : nullptr;
}

const char *refusal_sentence(vext_mmu_refusal refusal)
{
	return refusals[refusal].sentence;
}

Result<std::unique_ptr<Channel>> Channel::create(uint32_t attr_flags)
{
	auto subscription = Subscription::choose();
	if (!subscription)
		return subscription.error();
	auto bell = Doorbell::create();
	if (!bell)
		return explain(bell.error(), "cannot create an eventfd");
	auto channel =
		std::make_unique<Channel>(std::move(*subscription), std::move(*bell), attr_flags);
	if (const int error = channel->open_poll_fd())
		return explain({error}, "cannot create an epoll descriptor");
	if (const int error = channel->join_monitor())
		return explain({error}, "cannot pass an eventfd to the monitor's thread");
	channel->monitor_->reconsider();
	return channel;
}

Channel::Channel(Subscription subscription, Doorbell bell, uint32_t attr_flags)
	: vext_mmu_channel{}, monitor_(std::move(subscription)), mailbox_(std::move(bell)),
	  minds_forks_(!(attr_flags & VEXT_MMU_UNTRACKED_PINS))
{
	size = sizeof(vext_mmu_channel);
	mapping_calls = settled_at = &always_settled;
	if (monitor_->needs_settle() && !(attr_flags & VEXT_MMU_ORDERED_UNMAPS)) {
		const Monitor::MappingCalls calls = monitor_->mapping_calls();
		flags = VEXT_MMU_CHANNEL_NEEDS_SETTLE |
			(calls.counted ? VEXT_MMU_CHANNEL_COUNTS_MAPPINGS : 0);
		mapping_calls = calls.count;
		settled_at = calls.settled_at;
	}
	mailbox_.avoids_noise = attr_flags & VEXT_MMU_AVOID_NOISE;
	delay_ns = static_cast<uint64_t>(monitor_->delay().count());
	monitor = monitor_.kind() == VEXT_MONITOR_PAGEMAP ? VEXT_MONITOR_NONE : monitor_.kind();
	fd = mailbox_.fd();
	generation = monitor_->generation();
	last_read_at_ = __atomic_load_n(generation, __ATOMIC_RELAXED);
}

Channel::~Channel()
{
	std::unique_lock guard(monitor_->lock);
	while (Watch *left = mailbox_.any_watch()) {
		guard.unlock();
		unwatch(left);
		guard.lock();
	}
	if (!mailbox_.link.is_linked())
		return;
	monitor_->mailboxes.erase(monitor_->mailboxes.iterator_to(mailbox_));
	guard.unlock();
	monitor_->detach(mailbox_);
}

int Channel::join_monitor()
{
	if (const int error = monitor_->attach(mailbox_))
		return error;
	const std::lock_guard guard(monitor_->lock);
	monitor_->mailboxes.push_back(mailbox_);
	return 0;
}

// An event may still be in the kernel, or another channel's call may have moved it to our mailbox.
int Channel::open_poll_fd()
{
	if (monitor_->pull_fd() < 0)
		return 0;
	auto epoll = KeptFd::from(epoll_create1(EPOLL_CLOEXEC));
	if (!epoll)
		return epoll.error().code;
	epoll_ = std::move(*epoll);
	has_epoll_ = true;
	fd = epoll_.unchecked();
	// To one who only polls, EPOLLET makes no difference. It is for found_loss().
	epoll_event edge{EPOLLIN | EPOLLET, {}}, level{EPOLLIN, {}};
	if (epoll_ctl(fd, EPOLL_CTL_ADD, monitor_->pull_fd(), &edge) ||
	    epoll_ctl(fd, EPOLL_CTL_ADD, mailbox_.fd(), &level))
		return errno;
	return 0;
}

// Checks that the descriptors are still ours. If not, it keeps the client from polling a file of
// the program's, or one that stays readable for ever.
bool Channel::found_loss()
{
	const int epoll = epoll_.get();
	if (mailbox_.fd() < 0 || (has_epoll_ && epoll < 0))
		__atomic_store_n(&fd, -1, __ATOMIC_RELAXED);
	else if (!monitor_->lost())
		return false;
	monitor_->abandon();
	if (epoll >= 0) {
		// A child may keep the monitor's file open, with events that we can no longer read.
		const NoCancel no_cancel;
		std::array<epoll_event, 2> ready{};
		epoll_wait(epoll, ready.data(), ready.size(), 0);
	}
	return true;
}

Channel::OwnedWatch Channel::start_watch(Range range, uint64_t cookie, vext_mmu_refusal &refusal)
{
	std::unique_lock making(watches_lock_);
	Watch &fresh = watches_.make();
	making.unlock();
	{
		const std::lock_guard guard(monitor_->lock);
		fresh.set_range(range);
		fresh.cookie = cookie;
		fresh.mailbox = &mailbox_;
		mailbox_.add(fresh);
	}
	refusal = monitor_->arm(fresh);
	if (!refusal)
		return {&fresh, {this}};

	forget(fresh);
	if (monitor_->lost()) {
		monitor_->abandon();
		refusal = VEXT_MMU_REFUSED_NO_MONITOR;
	}
	return {nullptr, {this}};
}

void Channel::forget(Watch &watch)
{
	{
		const std::lock_guard guard(monitor_->lock);
		mailbox_.remove(watch);
	}
	const std::lock_guard guard(watches_lock_);
	watches_.destroy(watch);
}

// Moves a tentative watch on, unless it has been spoilt.
bool Channel::advance(Watch &watch, Watch::State next)
{
	const std::lock_guard guard(monitor_->lock);
	monitor_->pull();
	if (watch.fired())
		return false;
	watch.state = next;
	return true;
}

Result<Watch *> Channel::watch(Range range, uint64_t cookie, const vext_mmu_pinner *pinner,
			       void **pin, vext_mmu_refusal &refusal)
{
	const auto refuse = [&](vext_mmu_refusal why) {
		refusal = why;
		return Error{refusals[why].error};
	};
	if (pinner && fork_tracking_.known() > ForkTracking::off)
		return refuse(VEXT_MMU_REFUSED_FORK_TRACKING);

	// Reading an event does not mean that the change has ended, so each try has a new watch.
	Pin held(pinner);
	for (int tries = 0; tries < 4; tries++) {
		OwnedWatch attempt = start_watch(range, cookie, refusal);
		// Only a call that pins may allocate.
		if (refusal == VEXT_MMU_REFUSED_GPU_HMM && pinner && monitor_->reconsider())
			continue;
		if (!attempt)
			return refuse(refusal);
		if (pinner) {
			// The late event of an earlier use of this address is not worth a pin.
			if (!advance(*attempt, Watch::State::tentative))
				continue;
			if (const int error = held.renew())
				return Error{error};
			if (minds_forks_ && fork_tracking_.is_on())
				return refuse(VEXT_MMU_REFUSED_FORK_TRACKING);
			monitor_->seal(*attempt);
		}
		if (advance(*attempt, Watch::State::armed)) {
			if (pinner)
				*pin = held.release();
			return attempt.release();
		}
	}
	return refuse(VEXT_MMU_REFUSED_UNSTABLE);
}

int Channel::seal(Watch *watch)
{
	if (watch->mailbox != &mailbox_)
		return EINVAL;
	monitor_->seal(*watch);
	return 0;
}

int Channel::unwatch(Watch *watch)
{
	if (watch->mailbox != &mailbox_)
		return EINVAL;
	monitor_->disarm(*watch);
	forget(*watch);
	return 0;
}

Result<ibv_mr *> Channel::reg_mr(ibv_pd *pd, Range range, unsigned access, uint64_t cookie,
				 vext_mmu_refusal &refusal)
{
	if (!verbs().reg_mr_iova2)
		return Error{EOPNOTSUPP};
	struct Request {
		ibv_pd *pd;
		Range range;
		unsigned access;
	} request{pd, range, access};

	const vext_mmu_pinner pinner{
		sizeof(pinner),
		[](void *arg, void **pin) {
			const auto &asked = *static_cast<const Request *>(arg);
			errno = 0;
			*pin = verbs().reg_mr_iova2(asked.pd, asked.range.addr(),
						    asked.range.length(), asked.range.start,
						    asked.access);
			return *pin ? 0 : last_error().code;
		},
		[](void *, void *pin) { verbs().dereg_mr(static_cast<ibv_mr *>(pin)); }, &request};

	void *pin = nullptr;
	auto watched = watch(range, cookie, &pinner, &pin, refusal);
	if (!watched)
		return watched.error();
	auto *mr = static_cast<ibv_mr *>(pin);
	try {
		const std::lock_guard guard(registrations_lock_);
		registrations_.emplace(mr, *watched);
	} catch (const std::bad_alloc &) {
		unwatch(*watched);
		verbs().dereg_mr(mr);
		throw;
	}
	return mr;
}

int Channel::dereg_mr(ibv_mr *mr)
{
	// Out of the table first: once the MR is freed, another thread's may get its address.
	std::unique_lock guard(registrations_lock_);
	auto entry = registrations_.extract(mr);
	guard.unlock();
	if (!entry)
		return EINVAL;
	if (const int error = verbs().dereg_mr(mr)) {
		guard.lock();
		registrations_.insert(std::move(entry));
		return error;
	}
	return unwatch(entry.mapped());
}

bool Channel::has_registrations()
{
	const std::lock_guard guard(registrations_lock_);
	return !registrations_.empty();
}

size_t Channel::read_events(std::byte *events, size_t event_size, size_t room, uint64_t *seen)
{
	uint64_t now = 0;
	size_t count = take_events(events, event_size, room, now);
	// A call with nothing new to read may come from one who polls what is no longer ours. Other
	// calls are spared the system calls.
	const bool nothing_new = last_read_at_.exchange(now, std::memory_order_relaxed) == now;
	if (((nothing_new && !count) || monitor_->lost()) && found_loss())
		count += take_events(events + count * event_size, event_size, room - count, now);
	if (seen && count < room)
		*seen = now;
	return count;
}

size_t Channel::take_events(std::byte *events, size_t event_size, size_t room, uint64_t &now)
{
	const std::lock_guard guard(monitor_->lock);
	now = monitor_->pull();
	mailbox_.hush();
	__atomic_store_n(&delay_ns, static_cast<uint64_t>(monitor_->delay().count()),
			 __ATOMIC_RELAXED);
	__atomic_store_n(&delays, mailbox_.delays(), __ATOMIC_RELAXED);
	for (size_t count = 0; count < room; count++, events += event_size) {
		const Watch *fired = mailbox_.take_event();
		if (!fired)
			return count;
		const vext_mmu_event event{fired->cookie, fired->range().addr(),
					   fired->range().length(), fired->kind, 0};
		std::memcpy(events, &event, sizeof(event));
		std::memset(events + sizeof(event), 0, event_size - sizeof(event));
	}
	return room;
}

int Channel::check()
{
	if (const int error = settle(Monitor::patiently))
		return error;
	// Pairs with the release below: this generation has been seen with an empty mailbox.
	if (__atomic_load_n(generation, __ATOMIC_ACQUIRE) ==
	    quiet_at_.load(std::memory_order_acquire))
		return 0;

	const std::lock_guard guard(monitor_->lock);
	const uint64_t now = monitor_->pull();
	if (mailbox_.has_events())
		return EAGAIN;
	quiet_at_.store(now, std::memory_order_release);
	return 0;
}

} // namespace vext::mmu
