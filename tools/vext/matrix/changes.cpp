// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "changes.hpp"

#include <fcntl.h>
#include <linux/mempolicy.h>
#include <sys/shm.h>

#include <array>

#include "tools/vext/pins/fixed_buffers.hpp"
#include "tools/vext/pins/test_memory.hpp"

namespace matrix {
namespace {

// Older C libraries lack these.
constexpr int page_out = 21, dontneed_locked = 24, guard_install = 102, guard_remove = 103;
constexpr int dont_unmap = 4;

#ifdef SYS_mmap2
constexpr long mmap_call = SYS_mmap2;
#else
constexpr long mmap_call = SYS_mmap;
#endif

// By a raw call, so that a cache that patches libc has to notice the change, and not this.
bool refill(const Memory &memory)
{
	MATRIX_CHECK(syscall(mmap_call, memory.buffer(), memory.extent(), read_write,
			     private_anonymous | MAP_FIXED_NOREPLACE, -1,
			     0L) == reinterpret_cast<long>(memory.buffer()));
	return true;
}

bool map_over(void *at, size_t length)
{
	return mmap(at, length, read_write, private_anonymous | MAP_FIXED, -1, 0) == at;
}

bool unmap(Scene &scene)
{
	return !munmap(scene.memory.buffer(), scene.memory.extent()) && refill(scene.memory);
}

bool unmap_raw(Scene &scene)
{
	return !syscall(SYS_munmap, scene.memory.buffer(), scene.memory.extent()) &&
	       refill(scene.memory);
}

bool map_fixed(Scene &scene)
{
	return map_over(scene.memory.buffer(), scene.memory.extent());
}

bool shrink(Scene &scene)
{
	const Memory &memory = scene.memory;
	return mremap(memory.base, memory.unit + memory.extent(), memory.unit, 0) == memory.base &&
	       refill(memory);
}

bool move(void *from, void *to, size_t length, int flags = 0)
{
	return mremap(from, length, length, MREMAP_MAYMOVE | MREMAP_FIXED | flags, to) == to;
}

bool move_onto(Scene &scene)
{
	char *other = vext::lonely_addresses(scene.memory.extent());
	MATRIX_CHECK(map_over(other, scene.memory.extent()));
	const bool moved = move(other, scene.memory.buffer(), scene.memory.extent());
	munmap(other, scene.memory.extent());
	return moved;
}

template <int flags> bool move_away(Scene &scene)
{
	char *other = vext::lonely_addresses(scene.memory.extent());
	if (!move(scene.memory.buffer(), other, scene.memory.extent(), flags))
		return false;
	MATRIX_CHECK(munmap(other, scene.memory.extent()) == 0);
	return (flags & dont_unmap) || refill(scene.memory);
}

// As realloc does. What follows the buffer is in the way, so it has to move.
bool grow(Scene &scene)
{
	const size_t length = 2 * scene.memory.extent();
	void *moved = mremap(scene.memory.buffer(), scene.memory.extent(), length, MREMAP_MAYMOVE);
	if (moved == MAP_FAILED)
		return false;
	MATRIX_CHECK(moved != scene.memory.buffer() && munmap(moved, length) == 0);
	return refill(scene.memory);
}

bool shrink_break(Scene &scene)
{
	char *end = scene.memory.base + scene.memory.length();
	if (sbrk(0) != end)
		return false;
	MATRIX_CHECK(sbrk(scene.memory.buffer() - end) == end);
	MATRIX_CHECK(sbrk(end - scene.memory.buffer()) == scene.memory.buffer());
	return true;
}

template <int advice> bool advise(Scene &scene)
{
	return !madvise(scene.memory.buffer(), scene.memory.extent(), advice);
}

template <int advice> bool advise_raw(Scene &scene)
{
	return !syscall(SYS_madvise, scene.memory.buffer(), scene.memory.extent(), advice);
}

// Null if there is no io_uring here.
std::unique_ptr<vext::FixedBuffers> open_ring()
{
	try {
		return std::make_unique<vext::FixedBuffers>(std::span<const iovec>());
	} catch (const vext::PinError &) {
		return nullptr;
	}
}

// One for all cells, because making and ending a ring maps and unmaps memory.
vext::FixedBuffers *ring()
{
	static const auto shared = open_ring();
	return shared.get();
}

template <int advice> bool advise_by_ring(Scene &scene)
{
	return ring() && !ring()->advise(scene.memory.buffer(), scene.memory.extent(), advice);
}

void write_and_lock(Scene &scene)
{
	write_buffer(scene);
	// The sanitizers turn libc's mlock into nothing.
	MATRIX_CHECK(syscall(SYS_mlock, scene.memory.buffer(), buffer_length) == 0);
}

bool guard(Scene &scene)
{
	if (!advise<guard_install>(scene))
		return false;
	MATRIX_CHECK(advise<guard_remove>(scene));
	return true;
}

bool attach_over(Scene &scene)
{
	return !attach_segment(scene.memory.buffer(), scene.memory.extent(), SHM_REMAP);
}

bool detach(Scene &scene)
{
	return !shmdt(scene.memory.base) && refill(scene.memory);
}

bool remap_pages(Scene &scene)
{
	return !remap_file_pages(scene.memory.buffer(), scene.memory.extent(), 0, 0, 0);
}

bool truncate_file(Scene &scene)
{
	const int fd = scene.memory.file.get();
	if (ftruncate(fd, static_cast<off_t>(scene.memory.unit)))
		return false;
	MATRIX_CHECK(ftruncate(fd, static_cast<off_t>(scene.memory.length())) == 0);
	return true;
}

bool punch_hole(Scene &scene)
{
	return !fallocate(scene.memory.file.get(), FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE,
			  static_cast<off_t>(scene.memory.unit),
			  static_cast<off_t>(scene.memory.extent()));
}

// The other process is forked before the first registration: a cache that empties itself at every
// fork must not pass for one that saw the change.
template <bool (*change)(Scene &)> void start_other(Scene &scene)
{
	if (scene.memory.file) {
		scene.child.emplace([&] {
			raise(SIGSTOP);
			return change(scene) ? 0 : 1;
		});
	}
	write_buffer(scene);
}

bool let_other_run(Scene &scene)
{
	if (!scene.child)
		return false;
	scene.child->resume();
	const int status = scene.child->wait();
	MATRIX_CHECK(status <= 1);
	return status == 0;
}

bool protect_and_restore(void *at, size_t length)
{
	if (mprotect(at, length, PROT_NONE))
		return false;
	MATRIX_CHECK(mprotect(at, length, read_write) == 0);
	return true;
}

bool protect(Scene &scene)
{
	return protect_and_restore(scene.memory.buffer(), scene.memory.extent());
}

// The balancer cannot be made to visit a range. It protects pages, as mprotect does, and then this.
bool migrate(Scene &scene)
{
	void *at = scene.memory.buffer();
	int status = 0;
	for (const int node : {0, 1})
		if (syscall(SYS_move_pages, 0, 1, &at, &node, &status, MPOL_MF_MOVE) < 0)
			return false;
	return true;
}

void share_with_child(Scene &scene)
{
	write_buffer(scene);
	scene.child.emplace(pause);
}

bool fork_and_write(Scene &scene)
{
	scene.child.emplace(pause);
	write_buffer(scene);
	return true;
}

void read_buffer(Scene &scene)
{
	for (size_t offset = 0; offset < buffer_length; offset += page)
		MATRIX_CHECK(*static_cast<volatile char *>(scene.memory.buffer() + offset) == 0);
}

// For the rows in which the first registration is itself the change.
bool nothing(Scene &)
{
	return true;
}

// The buffer's pages are equal, so KSM tries to merge them.
bool merge(Scene &scene)
{
	if (!scene.machine.await_ksm ||
	    madvise(scene.memory.buffer(), buffer_length, MADV_MERGEABLE))
		return false;
	scene.machine.await_ksm();
	return true;
}

bool compact(Scene &scene)
{
	if (!scene.machine.compact_memory)
		return false;
	scene.machine.compact_memory();
	return true;
}

void write_with_neighbour(Scene &scene)
{
	vext::stamp(scene.memory.buffer(), buffer_length + page);
}

constexpr auto all = std::to_array<Change>({
	{"munmap", Effect::maps_anonymous, unmap},
	{"raw munmap", Effect::maps_anonymous, unmap_raw},
	{"MAP_FIXED", Effect::maps_anonymous, map_fixed},
	{"mremap shrink", Effect::maps_anonymous, shrink},
	{"mremap onto", Effect::maps_anonymous, move_onto},
	{"mremap move", Effect::maps_anonymous, move_away<0>},
	{"mremap grow", Effect::maps_anonymous, grow},
	{"brk shrink", Effect::maps_anonymous, shrink_break},
	{"MREMAP_DONTUNMAP", Effect::replaces_private, move_away<dont_unmap>},
	{"MADV_DONTNEED", Effect::replaces_private, advise<MADV_DONTNEED>},
	{"raw MADV_DONTNEED", Effect::replaces_private, advise_raw<MADV_DONTNEED>},
	{"io_uring MADV_DONTNEED", Effect::replaces_private, advise_by_ring<MADV_DONTNEED>},
	{"MADV_DONTNEED_LOCKED", Effect::replaces_private, advise<dontneed_locked>, write_and_lock},
	{"io_uring MADV_DONTNEED_LOCKED", Effect::replaces_private, advise_by_ring<dontneed_locked>,
	 write_and_lock},
	{"MADV_REMOVE", Effect::replaces_shared, advise<MADV_REMOVE>},
	{"io_uring MADV_REMOVE", Effect::replaces_shared, advise_by_ring<MADV_REMOVE>},
	{"SHM_REMAP", Effect::maps_segment, attach_over},
	{"shmdt", Effect::maps_anonymous, detach},
	{"remap_file_pages", Effect::replaces_shared, remap_pages},
	{"truncate", Effect::replaces_all, truncate_file},
	{"truncate by another process", Effect::replaces_all, let_other_run,
	 start_other<truncate_file>},
	{"hole punch", Effect::replaces_shared, punch_hole},
	{"hole punch by another process", Effect::replaces_shared, let_other_run,
	 start_other<punch_hole>},
	{"MADV_GUARD_INSTALL", Effect::replaces_private, guard},
	{"MADV_FREE", Effect::none, advise<MADV_FREE>},
	{"mprotect", Effect::none, protect},
	{"NUMA migration", Effect::none, migrate},
	{"fork then write", Effect::none, fork_and_write},
	{"pinning unwritten pages", Effect::none, nothing, read_buffer},
	{"pinning fork-shared pages", Effect::none, nothing, share_with_child},
	{"KSM", Effect::none, merge},
	{"page-out", Effect::none, advise<page_out>},
	{"compaction", Effect::none, compact},
	{"neighbour's munmap", Effect::none,
	 [](Scene &scene) { return !munmap(scene.memory.neighbour(), page); },
	 write_with_neighbour},
	{"neighbour's mprotect", Effect::none,
	 [](Scene &scene) { return protect_and_restore(scene.memory.neighbour(), page); },
	 write_with_neighbour},
	{"neighbour's MAP_FIXED", Effect::none,
	 [](Scene &scene) { return map_over(scene.memory.neighbour(), page); },
	 write_with_neighbour},
});

} // namespace

void write_buffer(Scene &scene)
{
	vext::stamp(scene.memory.buffer(), buffer_length);
}

std::span<const Change> changes()
{
	return all;
}

const Change *find_change(std::string_view name)
{
	for (const Change &change : all)
		if (name == change.name)
			return &change;
	return nullptr;
}

bool replaces_pages(const Change &change, const Kind &kind)
{
	if (change.effect == Effect::replaces_private)
		return kind.backing != Backing::shared;
	if (change.effect == Effect::replaces_shared)
		return kind.backing == Backing::shared;
	return change.effect != Effect::none;
}

Backing backing_after(const Change &change, const Kind &kind)
{
	if (change.effect == Effect::maps_anonymous)
		return Backing::anonymous;
	return change.effect == Effect::maps_segment ? Backing::shared : kind.backing;
}

} // namespace matrix
