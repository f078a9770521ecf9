// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "client.hpp"

#include <dirent.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <sys/prctl.h>
#include <sys/syscall.h>

#include <array>
#include <bit>
#include <utility>

#include "providers/mmu-notify/events.hpp"
#include "tests/support/harness.hpp"

namespace test {
namespace {

vext_mmu_channel *create_channel(uint32_t flags)
{
	const vext_mmu_channel_attr attr{sizeof(attr), flags};
	vext_mmu_channel *channel = notify_ops().create_channel(&attr);
	if (!channel) {
		const std::string why = ibv_ext_last_error();
		monitor();
		die(why.c_str(), __FILE__, __LINE__);
	}
	return channel;
}

} // namespace

Client::Client(uint32_t flags) : channel(create_channel(flags)) {}

Client::~Client()
{
	drop_pin();
	REQUIRE(notify_ops().destroy_channel(channel) == 0);
}

bool Client::fresh(Device &device, const Buffer &buffer)
{
	stamp(buffer.addr(), buffer.length());
	if (notify_ops().check(channel)) {
		read_events();
		drop_pin();
	}
	if (!watch_) {
		drop_pin();
		device_ = &device;
		watch_ = watch(buffer.addr(), buffer.length());
		mr_ = device.reg(buffer.addr(), buffer.length(), local);
		REQUIRE(mr_);
	}
	return moves_current_bytes(device, mr_->lkey, buffer.addr(), buffer.length());
}

void Client::drop_pin()
{
	if (watch_)
		unwatch(std::exchange(watch_, nullptr));
	if (mr_)
		REQUIRE(device_->dereg(std::exchange(mr_, nullptr)) == 0);
}

vext_mmu_watch *Client::watch(void *addr, size_t length)
{
	return notify_ops().watch(channel, addr, length, 0, &refusal);
}

void Client::unwatch(vext_mmu_watch *watch) const
{
	REQUIRE(notify_ops().unwatch(channel, watch) == 0);
}

size_t Client::read_events()
{
	size_t count = 0;
	vext::mmu::drain_events(notify_ops(), channel, [&](const vext_mmu_event &) { count++; });
	if (count)
		drop_pin();
	return count;
}

std::set<int> open_fds(const std::string &folder)
{
	DIR *listing = opendir(folder.c_str());
	REQUIRE(listing);
	std::set<int> all;
	while (const dirent *entry = readdir(listing))
		if (entry->d_name[0] != '.')
			all.insert(std::stoi(entry->d_name));
	if (folder.find("self/fd") != std::string::npos)
		all.erase(dirfd(listing));
	closedir(listing);
	return all;
}

bool is_followed(const void *addr)
{
	const auto wanted = reinterpret_cast<uintptr_t>(addr);
	std::ifstream smaps("/proc/thread-self/smaps");
	bool inside = false;
	for (std::string line; std::getline(smaps, line);) {
		char *rest = nullptr;
		const uintptr_t start = std::strtoul(line.c_str(), &rest, 16);
		if (*rest == '-')
			inside = start <= wanted && wanted < std::strtoul(rest + 1, nullptr, 16);
		else if (inside && line.starts_with("VmFlags:"))
			return line.find(" uw") != std::string::npos;
	}
	die("the address is mapped", __FILE__, __LINE__);
}

void deny_ioctl(uint32_t request, int error)
{
	constexpr uint32_t request_at =
		offsetof(seccomp_data, args[1]) + (std::endian::native == std::endian::big ? 4 : 0);
	const uint8_t if_other = request ? 1 : 0;
	std::array<sock_filter, 6> code{{
		BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(seccomp_data, nr)),
		BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_ioctl, 0, 3),
		BPF_STMT(BPF_LD | BPF_W | BPF_ABS, request_at),
		BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, request, 0, if_other),
		BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | static_cast<uint32_t>(error)),
		BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
	}};
	const sock_fprog program{code.size(), code.data()};
	REQUIRE(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0);
	if (syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, SECCOMP_FILTER_FLAG_TSYNC, &program))
		cannot_run("no seccomp filters");
}

} // namespace test
