// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "device.hpp"

#include <poll.h>

#include <atomic>

namespace test {

Device::Device(Features features, int flags) : fd_(open(device_path, O_RDONLY | flags))
{
	if (!fd_ && errno == ENOENT)
		cannot_run("the ummunotify module is not loaded");
	REQUIRE(fd_);
	if (features != legacy) {
		uint32_t agreed = features;
		REQUIRE(exchange(agreed) == 0 && agreed == features);
	}
}

int Device::call(unsigned long command, const void *argument) const
{
	return error_of(ioctl(fd(), command, argument));
}

int Device::exchange(uint32_t &features) const
{
	return error_of(ioctl(fd(), UMMUNOTIFY_EXCHANGE_FEATURES, &features));
}

int Device::watch(const void *start, size_t length, uint64_t cookie, uint32_t flags) const
{
	const ummunotify_register_ioctl request{number(start), number(start) + length, cookie,
						flags, 0};
	return call(UMMUNOTIFY_REGISTER_REGION, &request);
}

int Device::watch(const Pages &pages, uint64_t cookie, uint32_t flags) const
{
	return watch(pages.at(0), pages.bytes(), cookie, flags);
}

int Device::unwatch(uint64_t cookie) const
{
	return call(UMMUNOTIFY_UNREGISTER_REGION, &cookie);
}

int Device::polled() const
{
	pollfd request{fd(), POLLIN, 0};
	REQUIRE(poll(&request, 1, 0) >= 0);
	return request.revents;
}

ummunotify_event Device::next() const
{
	ummunotify_event event{};
	REQUIRE(fd_.read(&event, event_size) == event_size);
	return event;
}

std::vector<ummunotify_event> Device::drain() const
{
	std::vector<ummunotify_event> events;
	ummunotify_event batch[256];
	ssize_t bytes = 0;
	while ((bytes = fd_.read(batch, sizeof(batch))) > 0) {
		REQUIRE(bytes % event_size == 0);
		for (size_t i = 0; i < bytes / event_size; i++)
			if (batch[i].type == UMMUNOTIFY_EVENT_TYPE_INVAL)
				events.push_back(batch[i]);
	}
	REQUIRE(error_of(bytes) == EAGAIN);
	return events;
}

std::vector<uint64_t> Device::drain_cookies() const
{
	std::vector<uint64_t> cookies;
	for (const auto &event : drain())
		cookies.push_back(event.user_cookie_counter);
	return cookies;
}

void *Device::counter_page()
{
	if (!counter_.addr())
		counter_ = map(sizeof(uint64_t), PROT_READ, MAP_SHARED, fd());
	return counter_.addr();
}

uint64_t Device::counter()
{
	// Pairs with the barrier that follows the module's store.
	return std::atomic_ref(*static_cast<uint64_t *>(counter_page()))
		.load(std::memory_order_acquire);
}

void watch_each_page(const Device &device, const Pages &pages)
{
	for (size_t i = 0; i < pages.count(); i++)
		REQUIRE(device.watch(pages.at(i), page, i) == 0);
}

void expect_hint(const Device &device, uint64_t cookie, const void *start, size_t length)
{
	const auto events = device.drain();
	REQUIRE(events.size() == 1);
	REQUIRE(events[0].user_cookie_counter == cookie);
	REQUIRE(events[0].flags == UMMUNOTIFY_EVENT_FLAG_HINT);
	REQUIRE(events[0].hint_start == number(start));
	REQUIRE(events[0].hint_end == number(start) + length);
}

long live_objects(const std::string &cache)
{
	require_guest();
	return kernel::number_after("/proc/slabinfo", cache);
}

int module_users()
{
	return std::stoi(kernel::first_word("/sys/module/ummunotify/refcnt"));
}

bool no_watch_is_left()
{
	return eventually([] { return live_objects("umn_watch") == 0; });
}

bool module_is_unused()
{
	return eventually([] { return module_users() == 0; });
}

} // namespace test
