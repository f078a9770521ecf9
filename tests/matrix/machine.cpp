// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "machine.hpp"

#include <sched.h>
#include <sys/mount.h>
#include <sys/swap.h>

#include <vector>

#include "tests/support/buffer.hpp"
#include "tests/support/harness.hpp"
#include "tests/support/kernel_files.hpp"
#include "tests/support/user.hpp"
#include "tools/vext/matrix/child.hpp"

namespace matrix {
namespace {

using test::kernel::Setting;

void run(std::vector<const char *> words)
{
	words.push_back(nullptr);
	Child child([&] { return execvp(words[0], const_cast<char **>(words.data())); });
	REQUIRE(child.wait() == 0);
}

// Without swap, page-out leaves anonymous and shared memory alone.
class Swap {
public:
	Swap()
	{
		run({"mkswap", "-q", device});
		REQUIRE(swapon(device, 0) == 0);
	}
	Swap(const Swap &) = delete;
	~Swap() { swapoff(device); }

private:
	static constexpr const char *device = "/dev/ram1";
};

// In a mount namespace of its own, so that the mount ends with the process.
void enter_ext4()
{
	const char *device = "/dev/ram0", *folder = "/mnt";
	run({"mke2fs", "-qF", "-t", "ext4", "-b", "4096", "-O", "^has_journal,^metadata_csum",
	     device});
	REQUIRE(unshare(CLONE_NEWNS) == 0);
	REQUIRE(mount(nullptr, "/", nullptr, MS_REC | MS_PRIVATE, nullptr) == 0);
	REQUIRE(mount(device, folder, "ext4", 0, nullptr) == 0 && chdir(folder) == 0);
}

int status_of(const std::function<bool()> &body)
{
	if (!in_guest())
		return Child([&] { return chdir(P_tmpdir) || !body(); }).wait();

	const Setting hugetlb("/proc/sys/vm/nr_hugepages", "16");
	const Setting transparent("/sys/kernel/mm/transparent_hugepage/enabled", "madvise");
	const Setting pace("/sys/kernel/mm/ksm/sleep_millisecs", "1");
	const Setting merging("/sys/kernel/mm/ksm/run", "1");
	const Swap swap;
	Child child([&] {
		enter_ext4();
		return !body();
	});
	return child.wait();
}

} // namespace

bool in_guest()
{
	return secure_getenv("VEXT_GUEST") && test::act_as_root();
}

void on_prepared_machine(const std::function<bool()> &body)
{
	const int status = status_of(body);
	if (status == 77)
		test::cannot_run("see above");
	assert_int_equal(status, 0);
}

void await_ksm()
{
	const auto scans = [] {
		return std::stol(test::kernel::first_word("/sys/kernel/mm/ksm/full_scans"));
	};
	// KSM sleeps unless it has something to scan, and it ignores advice on some kinds.
	const test::Buffer bait(test::page);
	REQUIRE(madvise(bait.addr(), bait.length(), MADV_MERGEABLE) == 0);
	// One scan may be under way, the next takes checksums, and the third merges.
	const long enough = scans() + 3;
	REQUIRE(test::eventually([&] { return scans() >= enough; }));
}

void compact_memory()
{
	test::kernel::write_file("/proc/sys/vm/compact_memory", "1");
}

} // namespace matrix
