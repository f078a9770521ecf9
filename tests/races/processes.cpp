// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
// Races with other processes that replace the pages of a shared file, judged by real transfers.
#include <fcntl.h>
#include <sys/prctl.h>
#include <sys/wait.h>

#include <csignal>

#include "crew.hpp"
#include "util/fd.hpp"

using namespace test;

namespace {

constexpr size_t file_pages = 8;
const auto file_length = static_cast<off_t>(file_pages * page);

// A memfd, and a process that replaces some of its pages whenever it is asked to. The change comes
// after a random delay, so that it meets every step of a get.
class Contested {
public:
	Contested()
	{
		REQUIRE(!ftruncate(file_.get(), file_length));
		buffer_.map(MAP_SHARED, file_.get());
		REQUIRE(!pipe(requests_.data()));
		control_.map(MAP_SHARED | MAP_ANONYMOUS);
		done_ = new (control_.addr()) std::atomic<uint32_t>(0);
		changer_ = fork();
		REQUIRE(changer_ >= 0);
		if (changer_ == 0)
			serve();
	}
	Contested(const Contested &) = delete;
	~Contested()
	{
		REQUIRE(!kill(changer_, SIGKILL) && waitpid(changer_, nullptr, 0) == changer_);
		for (const int fd : requests_)
			close(fd);
	}

	char *addr(size_t index) const { return buffer_.addr(index); }

	void start_change(uint32_t choice)
	{
		*done_ = 0;
		REQUIRE(write(requests_[1], &choice, sizeof(choice)) == sizeof(choice));
	}
	bool is_changing() const { return !*done_; }

private:
	[[noreturn]] void serve() const
	{
		prctl(PR_SET_PDEATHSIG, SIGKILL);
		for (uint32_t choice = 0; read(requests_[0], &choice, sizeof(choice)) > 0;
		     *done_ = 1) {
			const auto until = std::chrono::steady_clock::now() +
					   std::chrono::microseconds((choice >> 8) % 64);
			while (std::chrono::steady_clock::now() < until) {
			}
			change(choice / file_pages % 3, choice % file_pages);
		}
		_exit(0);
	}

	void change(size_t how, size_t index) const
	{
		const auto offset = static_cast<off_t>(index * page);
		if (how == 0)
			REQUIRE(!fallocate(file_.get(), FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE,
					   offset, static_cast<off_t>(page)));
		else if (how == 1)
			REQUIRE(!madvise(addr(index), page, MADV_REMOVE));
		else
			REQUIRE(!ftruncate(file_.get(), offset) &&
				!ftruncate(file_.get(), file_length));
	}

	const vext::Fd file_{memfd_create("contested", MFD_CLOEXEC)};
	Buffer buffer_{file_pages * page}, control_{page};
	std::array<int, 2> requests_{};
	std::atomic<uint32_t> *done_;
	pid_t changer_;
};

} // namespace

TEST(what_is_cached_while_another_process_punches_and_truncates_is_never_stale)
{
	admit_everything();
	// Before the cache, whose threads a sanitizer would not let us fork with.
	std::array<Contested, 2> files;
	Pins pins;
	Cache cache(pins, {.max_regions = 64});
	run_crew(files.size(), operations(8000), [&](size_t thread, Random &random) {
		Contested &file = files.at(thread);
		const size_t first = random() % file_pages;
		char *addr = file.addr(first);
		const size_t length = (1 + random() % (file_pages - first)) * page;
		const unsigned access = random() % 2 ? local : remote_read;
		const bool misses = random() % 2;

		// These gets touch no byte, and may find the file too short.
		file.start_change(static_cast<uint32_t>(random()));
		for (int gets = 1; file.is_changing(); gets++) {
			if (misses)
				REQUIRE(!cache_ops().invalidate(cache, addr, length));
			if (const vext_mr *mr = cache_ops().get(cache, addr, length, access, 0))
				cache.put(mr);
			else
				REQUIRE(errno == EFAULT);
			if (gets % 8 == 0)
				std::this_thread::yield();
		}
		REQUIRE(cache.fresh(addr, length, access) && cache.fresh(addr, length, access));
	});
	report(cache);
	assert_int_equal(cache.stats().hits > 0, monitor() == VEXT_MONITOR_UMMUNOTIFY);
}
