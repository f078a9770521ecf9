// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
// The monitor on our kernel module. It needs no thread: the kernel raises the generation itself,
// and whoever notices reads the events for every channel.
#include <fcntl.h>
#include <sys/ioctl.h>

#include <atomic>

#include <linux/ummunotify.h>

#include "table.hpp"
#include "util/explain.hpp"
#include "util/mapping.hpp"

namespace vext::mmu {
namespace {

constexpr const char *device_path = "/dev/ummunotify";

class UmmunotifyMonitor final : public Monitor {
public:
	UmmunotifyMonitor(KeptFd device, Mapping counter)
		: device_(std::move(device)), counter_(std::move(counter))
	{
	}

	const uint64_t *generation() const override
	{
		return static_cast<const uint64_t *>(counter_.addr());
	}

	int pull_fd() const override { return device_.get(); }

	vext_mmu_refusal arm(Watch &watch) override
	{
		const int device = device_.get();
		if (device < 0)
			lost_ = true;
		if (lost_)
			return VEXT_MMU_REFUSED_NO_MONITOR;
		ummunotify_register_ioctl request{};
		request.start = watch.range().start;
		request.end = watch.range().end;
		request.user_cookie = cookie_of(watch);
		request.flags = UMMUNOTIFY_REGISTER_ORDINARY;
		registered_++;
		if (ioctl(device, UMMUNOTIFY_REGISTER_REGION, &request) == 0)
			return VEXT_MMU_REFUSED_NOTHING;
		registered_--;
		switch (errno) {
		case EFAULT:
		case EINVAL: // beyond the user's address space
			return VEXT_MMU_REFUSED_UNMAPPED;
		case EPERM: // the ioctl has been denied since we started
		case ENOSYS:
			lost_ = true;
			return VEXT_MMU_REFUSED_NO_MONITOR;
		case ENODEV:
			return VEXT_MMU_REFUSED_DEVICE_MEMORY;
		default:
			return VEXT_MMU_REFUSED_RESOURCES;
		}
	}

	// The number is not checked here or in disarm. Another file refuses these ioctls, and
	// another descriptor of the module does not know the cookie.
	void seal(Watch &watch) override
	{
		const uint64_t cookie = cookie_of(watch);
		ioctl(device_.unchecked(), UMMUNOTIFY_SEAL_REGION, &cookie);
	}

	void disarm(Watch &watch) override
	{
		const uint64_t cookie = cookie_of(watch);
		if (ioctl(device_.unchecked(), UMMUNOTIFY_UNREGISTER_REGION, &cookie) == 0) {
			registered_--;
			return;
		}
		// The kernel may yet name this watch, which is about to be freed.
		abandon();
	}

	uint64_t pull() override
	{
		// Pairs with the kernel's release of the counter, after it has queued the event.
		const uint64_t now = __atomic_load_n(generation(), __ATOMIC_ACQUIRE);
		if (now == pulled_)
			return now;
		pulled_ = now;
		// Fired watches queue again, so the queue may never empty. But it is in order, with
		// one place for each watch: this many events include all that were there at `now`.
		size_t owed = registered_ + 1;
		while (!lost_ && owed)
			owed = read_batch(owed);
		// If events cannot be read, any one of them means every watch.
		if (lost_)
			fire_all();
		ring_bells();
		return pulled_;
	}

private:
	bool has_descriptors() const override { return device_.get() >= 0; }

	void stop_watching() override
	{
		std::unique_lock guard(lock);
		if (std::exchange(stopped_, true))
			return;
		fire_all();
		ring_bells();
		const uint64_t unseen = pulled_ + (uint64_t{1} << 62);
		guard.unlock();
		device_.close();
		replace_counter(unseen);
	}

	// The counter's mapping keeps the file open, and with it the kernel's watches and the pages
	// that they have pinned. Clients still load from its address, so a page with a value that
	// they have never seen takes its place, in one step.
	void replace_counter(uint64_t value)
	{
		auto page = Mapping::create(page_size());
		if (!page)
			return;
		*static_cast<uint64_t *>(page->addr()) = value;
		if (mremap(page->addr(), page_size(), page_size(), MREMAP_MAYMOVE | MREMAP_FIXED,
			   counter_.addr()) != MAP_FAILED)
			page->release();
	}

	void fire_all()
	{
		for (Mailbox &mailbox : mailboxes)
			mailbox.fire_all();
	}

	void ring_bells()
	{
		for (Mailbox &mailbox : mailboxes)
			if (mailbox.take_ring() && !mailbox.ring())
				lost_ = true;
	}

	// The address serves as a cookie because the kernel forgets it at disarm, and an event that
	// was read before that has been applied by the time the lock is free.
	static uint64_t cookie_of(const Watch &watch)
	{
		return reinterpret_cast<uintptr_t>(&watch);
	}

	// Returns how many events are still owed: none once the kernel has said that it has no
	// more.
	size_t read_batch(size_t owed)
	{
		std::array<ummunotify_event, 64> events;
		const ssize_t bytes = device_.read(events.data(), sizeof(events));
		if (bytes <= 0) {
			const int error = bytes ? errno : EIO;
			if (error != EAGAIN && error != EINTR)
				lost_ = true;
			return error == EINTR ? owed : 0;
		}
		for (size_t i = 0; i < static_cast<size_t>(bytes) / sizeof(events[0]); i++) {
			const ummunotify_event &event = events[i];
			if (event.type == UMMUNOTIFY_EVENT_TYPE_LAST) {
				pulled_ = event.user_cookie_counter;
				return 0;
			}
			if (owed)
				owed--;
			auto &watch = *reinterpret_cast<Watch *>(
				static_cast<uintptr_t>(event.user_cookie_counter));
			const Range changed{static_cast<uintptr_t>(event.hint_start),
					    static_cast<uintptr_t>(event.hint_end)};
			if (!watch.fired())
				watch.mailbox->fire(watch, changed, VEXT_MMU_EVENT_CHANGED);
		}
		return owed;
	}

	KeptFd device_;
	Mapping counter_;
	std::atomic<size_t> registered_{0}; // never less than the kernel has
	// Guarded by the lock.
	uint64_t pulled_ = 0;
	bool stopped_ = false;
};

} // namespace

Result<std::unique_ptr<Monitor>> start_ummunotify_monitor()
{
	auto device = KeptFd::from(open(device_path, O_RDONLY | O_NONBLOCK | O_CLOEXEC));
	if (!device)
		return explain(device.error(), device.error().code == ENOENT
						       ? "the module is not loaded: /dev/ummunotify"
						       : "cannot open /dev/ummunotify");

	constexpr uint32_t needed = UMMUNOTIFY_FEATURE_REGISTER_FLAGS | UMMUNOTIFY_FEATURE_SEAL;
	uint32_t features = needed;
	if (ioctl(device->get(), UMMUNOTIFY_EXCHANGE_FEATURES, &features))
		return explain(last_error(), "cannot exchange features with /dev/ummunotify");
	if ((features & needed) != needed)
		return explain({EPROTONOSUPPORT},
			       "the ummunotify module is too old, or another implementation");

	auto counter = Mapping::create(page_size(), PROT_READ, MAP_SHARED, device->get());
	if (!counter)
		return explain(counter.error(), "cannot map the counter of /dev/ummunotify");
	return {std::make_unique<UmmunotifyMonitor>(std::move(*device), std::move(*counter))};
}

} // namespace vext::mmu
