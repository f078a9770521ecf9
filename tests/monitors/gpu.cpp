// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
// Beside NVIDIA's HMM. The driver's files and libcuda are stand-ins.
#include <dlfcn.h>
#include <fcntl.h>
#include <sys/syscall.h>

#include <cstring>
#include <filesystem>
#include <fstream>

#include "client.hpp"
#include "hooks.hpp"
#include "tests/support/harness.hpp"
#include "tests/support/process.hpp"

using namespace test;

namespace {

constexpr const char *open_driver =
	"NVRM version: NVIDIA UNIX Open Kernel Module for x86_64  560.1";
constexpr const char *closed_driver = "NVRM version: NVIDIA UNIX x86_64 Kernel Module  560.1";

// A null text is a file that does not exist.
void with_nvidia(const char *version, const char *disable_hmm, const std::function<void()> &body)
{
	namespace fs = std::filesystem;
	monitor();
	const fs::path root = fs::temp_directory_path() / ("vext-gpu-" + std::to_string(getpid()));
	fs::create_directories(root / "dev");
	for (const auto &[name, text] :
	     {std::pair{"proc/driver/nvidia/version", version},
	      {"sys/module/nvidia_uvm/parameters/uvm_disable_hmm", disable_hmm}}) {
		fs::create_directories((root / name).parent_path());
		if (text)
			std::ofstream(root / name) << text << '\n';
	}
	in_child([&] {
		nvidia_stand_ins = root;
		const Setting unset("VEXT_IGNORE_HMM", nullptr);
		body();
	});
	fs::remove_all(root);
}

// As CUDA does when it starts. The first program to do so makes the node.
int open_uvm()
{
	const int fd = openat(AT_FDCWD, "/dev/nvidia-uvm", O_RDWR | O_CREAT | O_CLOEXEC, 0600);
	REQUIRE(fd >= 0);
	return fd;
}

void start_cuda(const char *kind)
{
	setenv("STAND_IN_CUDA", kind, 1);
	void *cuda = dlopen(STAND_IN_LIBCUDA, RTLD_NOW);
	REQUIRE(cuda && !reinterpret_cast<int (*)(unsigned)>(dlsym(cuda, "cuInit"))(0));
}

struct Program {
	bool caches()
	{
		return cache.fresh(buffer) && cache.has(buffer) && is_followed(buffer.addr());
	}
	bool is_refused()
	{
		const auto count = [&] {
			return cache.stats().bypasses_by_reason[VEXT_MR_BYPASS_GPU_HMM];
		};
		const uint64_t before = count();
		return cache.fresh(buffer) && count() == before + 1 && !is_followed(buffer.addr());
	}
	bool lets_go()
	{
		return eventually([&] { return !is_followed(buffer.addr()) && !pins.live(); });
	}

	Pins pins{open_io_uring()};
	Cache cache{pins};
	Buffer buffer;
};

void require_no_notice_of_the_gpu()
{
	open_uvm();
	REQUIRE(Program().caches());
}

} // namespace

TEST(a_program_that_uses_no_gpu_caches_although_others_use_one)
{
	with_nvidia(open_driver, "N", [] {
		Program program;
		REQUIRE(program.caches());
		for (int others = 0; others < 2; others++)
			in_child([] { open_uvm(), usleep(100'000); });
		REQUIRE(program.cache.has(program.buffer) && program.caches());
	});
}

TEST(a_program_that_starts_to_use_the_gpu_has_every_mapping_let_go)
{
	const auto body = [](bool node_exists) {
		if (node_exists)
			close(open_uvm());
		Program program;
		Client client;
		const Buffer watched, pooled;
		REQUIRE(program.caches() && client.watch(watched.addr()));
		usleep(20'000);
		open_uvm();
		REQUIRE(program.lets_go() &&
			eventually([&] { return !is_followed(watched.addr()); }));
		REQUIRE(client.read_events() == 1 && program.is_refused());
		start_cuda("hmm");
		REQUIRE(program.is_refused());
		REQUIRE(!client.watch(watched.addr()) &&
			client.refusal == VEXT_MMU_REFUSED_GPU_HMM);
		REQUIRE(cache_ops().add_pool(program.cache, pooled.addr(), pooled.length(), local,
					     0));
		REQUIRE(program.cache.has(pooled));
	};
	with_nvidia(open_driver, "N", [&] { body(true); });
	with_nvidia(open_driver, nullptr, [&] { body(false); });
	with_nvidia(nullptr, "N", [&] { body(true); });
}

TEST(a_program_that_uses_the_gpu_already_has_nothing_followed)
{
	with_nvidia(open_driver, "N", [] {
		open_uvm();
		REQUIRE(Program().is_refused());
	});
}

TEST(where_cuda_says_that_hmm_is_off_caching_goes_on)
{
	for (const char *kind : {"", "ats"})
		with_nvidia(open_driver, "N", [kind] {
			Program program;
			REQUIRE(program.caches());
			open_uvm();
			REQUIRE(program.lets_go() && program.is_refused());
			start_cuda(kind);
			REQUIRE(eventually([&] { return program.caches(); }));
			program.buffer.remap();
			REQUIRE(program.caches());
		});
}

TEST(a_driver_without_hmm_changes_nothing)
{
	with_nvidia(open_driver, "Y", require_no_notice_of_the_gpu);
	with_nvidia(closed_driver, "N", require_no_notice_of_the_gpu);
	with_nvidia(nullptr, nullptr, require_no_notice_of_the_gpu);
}

TEST(the_user_may_say_that_hmm_does_not_matter)
{
	with_nvidia(open_driver, "N", [] {
		const Setting ignore("VEXT_IGNORE_HMM", "1");
		require_no_notice_of_the_gpu();
	});
}

TEST(without_inotify_the_monitor_does_not_start_beside_hmm)
{
	with_nvidia(open_driver, "N", [] {
		deny_system_calls({SYS_inotify_init1}, EMFILE);
		REQUIRE(notify_ops().probe_monitor(VEXT_MONITOR_USERFAULTFD) == EBUSY);
		REQUIRE(std::strstr(ibv_ext_last_error(), "VEXT_IGNORE_HMM"));
	});
}
