// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "memory.hpp"

#include <alloca.h>
#include <fcntl.h>
#include <malloc.h>
#include <pthread.h>
#include <sys/shm.h>

#include <array>
#include <future>

#include "check.hpp"
#include "tools/vext/pins/test_memory.hpp"

namespace matrix {
namespace {

// Asks for pages of the size of huge_page, whatever the machine's default is.
constexpr int huge_2mb = 21 << 26;

char *page_up(void *addr)
{
	return static_cast<char *>(addr) + -reinterpret_cast<uintptr_t>(addr) % page;
}

struct Mapped : Memory {
	explicit Mapped(size_t page_size = page)
		: Memory(vext::lonely_addresses(3 * huge_page), page_size)
	{
	}
	~Mapped() override { munmap(base, length()); }

	bool map(int flags) const
	{
		return mmap(base, length(), read_write, flags | MAP_FIXED, file.get(), 0) == base;
	}
};

struct Transparent : Mapped {
	Transparent() : Mapped(huge_page) {}

	// Only a huge page brings in the far end along with the buffer.
	bool is_genuine() const override
	{
		unsigned char resident = 0;
		MATRIX_CHECK(mincore(buffer() + huge_page - page, page, &resident) == 0);
		return resident & 1;
	}
};

// A part of something that outlives the cell, and so must be left as plain readable memory.
struct Borrowed : Memory {
	explicit Borrowed(char *at) : Memory(at, page) {}
	~Borrowed() override
	{
		if (mmap(base, length(), read_write, private_anonymous | MAP_FIXED, -1, 0) != base)
			std::abort();
	}
};

// A thread that sleeps with room for a buffer in its frame. The stack is at lonely addresses, where
// no other thread's mmap lands in the hole that a change leaves for a moment.
class Sleeper {
public:
	Sleeper()
	{
		MATRIX_CHECK(mmap(stack_, size_, read_write,
				  private_anonymous | MAP_STACK | MAP_FIXED, -1, 0) == stack_);
		pthread_attr_t attr;
		MATRIX_CHECK(!pthread_attr_init(&attr) &&
			     !pthread_attr_setstack(&attr, stack_, size_));
		MATRIX_CHECK(!pthread_create(&thread_, &attr, run, this));
		pthread_attr_destroy(&attr);
		ready_.get_future().wait();
	}
	Sleeper(const Sleeper &) = delete;
	~Sleeper()
	{
		done_.set_value();
		if (pthread_join(thread_, nullptr) || munmap(stack_, size_))
			std::abort();
	}

	char *room() const { return room_; }

private:
	static void *run(void *argument)
	{
		auto &self = *static_cast<Sleeper *>(argument);
		self.room_ = page_up(alloca(8 * page)) + page;
		self.ready_.set_value();
		self.done_.get_future().wait();
		return nullptr;
	}

	const size_t size_ = 3 * mebibyte;
	char *const stack_ = vext::lonely_addresses(size_);
	char *room_ = nullptr;
	pthread_t thread_{};
	std::promise<void> ready_, done_;
};

struct Stack : Sleeper, Borrowed {
	Stack() : Borrowed(room()) {}
};

std::unique_ptr<Memory> mapped(int flags, size_t unit = page)
{
	auto memory = std::make_unique<Mapped>(unit);
	return memory->map(flags) ? std::move(memory) : nullptr;
}

std::unique_ptr<Memory> mapped_file(int fd, int flags)
{
	auto memory = std::make_unique<Mapped>();
	memory->file = vext::Fd(fd);
	MATRIX_CHECK(memory->file && ftruncate(fd, static_cast<off_t>(memory->length())) == 0);
	return memory->map(flags) ? std::move(memory) : nullptr;
}

int scratch_file()
{
	std::string name = "matrix-XXXXXX";
	const int fd = mkostemp(name.data(), O_CLOEXEC);
	MATRIX_CHECK(fd >= 0 && unlink(name.c_str()) == 0);
	return fd;
}

// Gives malloc enough in hand that it does not move the break in the middle of a cell.
bool stock_malloc()
{
	mallopt(M_TRIM_THRESHOLD, 64 * mebibyte);
	mallopt(M_MMAP_THRESHOLD, 32 * mebibyte);
	void *volatile stock = malloc(16 * mebibyte);
	free(stock);
	return true;
}

std::unique_ptr<Memory> heap()
{
	[[maybe_unused]] static const bool stocked = stock_malloc();
	char *end = static_cast<char *>(sbrk(0));
	auto memory = std::make_unique<Borrowed>(page_up(end));
	MATRIX_CHECK(sbrk(memory->base + memory->length() - end) == end);
	return memory;
}

std::unique_ptr<Memory> data()
{
	// The initialiser keeps it out of .bss. A cell spoils its part, so each takes the next.
	static std::array<char, 768 << 10> section{1};
	static char *next = page_up(section.data() + 1);
	MATRIX_CHECK(next + Memory(next, page).length() <= section.data() + section.size());
	auto memory = std::make_unique<Borrowed>(next);
	next += memory->length();
	return memory;
}

std::unique_ptr<Memory> transparent()
{
	auto memory = std::make_unique<Transparent>();
	MATRIX_CHECK(memory->map(private_anonymous));
	return madvise(memory->base, memory->length(), MADV_HUGEPAGE) ? nullptr : std::move(memory);
}

std::unique_ptr<Memory> segment()
{
	auto memory = std::make_unique<Mapped>();
	return attach_segment(memory->base, memory->length(), 0) ? nullptr : std::move(memory);
}

constexpr auto all = std::to_array<Kind>({
	{"anonymous", Backing::anonymous, [] { return mapped(private_anonymous); }},
	{"heap", Backing::anonymous, heap},
	{"stack", Backing::anonymous,
	 []() -> std::unique_ptr<Memory> { return std::make_unique<Stack>(); }},
	{"THP", Backing::anonymous, transparent},
	{".data", Backing::executable, data},
	{"hugetlb", Backing::hugetlb,
	 [] { return mapped(private_anonymous | MAP_HUGETLB | huge_2mb, huge_page); }},
	{"private file", Backing::private_file,
	 [] { return mapped_file(scratch_file(), MAP_PRIVATE); }},
	{"shared anonymous", Backing::shared, [] { return mapped(MAP_SHARED | MAP_ANONYMOUS); }},
	{"SysV", Backing::shared, segment},
	{"memfd", Backing::shared,
	 [] { return mapped_file(memfd_create("matrix", MFD_CLOEXEC), MAP_SHARED); }},
	{"shared file", Backing::shared, [] { return mapped_file(scratch_file(), MAP_SHARED); }},
});

} // namespace

std::span<const Kind> kinds()
{
	return all;
}

int attach_segment(void *at, size_t length, int flags)
{
	const int id = shmget(IPC_PRIVATE, length, 0600);
	if (id < 0)
		return errno;
	const int error = shmat(id, at, flags) == at ? 0 : errno;
	MATRIX_CHECK(shmctl(id, IPC_RMID, nullptr) == 0);
	return error;
}

} // namespace matrix
