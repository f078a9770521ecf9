// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "program.hpp"

#include <linux/userfaultfd.h>
#include <sys/ioctl.h>
#include <sys/random.h>
#include <sys/shm.h>

#include <bpf/bpf.h>

#include "failure.hpp"
#include "providers/mmu-notify/counter/pins.hpp"
#include "providers/mmu-notify/counter/slot.hpp"

// counter.bpf.c, compiled.
extern "C" const unsigned char vext_object[];
extern "C" const unsigned vext_object_size;

namespace vext::bpf {
namespace {

// This process has one thread, so the break is ours to move and put back.
bool counts_brk(const __u64 *slot)
{
	const long before = syscall(SYS_brk, 0L), wanted = before + static_cast<long>(page_size());
	long after = 0;
	const bool counted = counter::is_counted(slot, after, SYS_brk, wanted);
	syscall(SYS_brk, before);
	return counted && after == wanted;
}

template <typename Call> bool is_counted_as_silent(const __u64 *slot, Call &&call)
{
	const uint64_t before = counter::silent_calls(counter::read_slot(slot));
	call();
	return counter::silent_calls(counter::read_slot(slot)) != before;
}

bool counts_shmat(const __u64 *slot)
{
	const int segment = shmget(IPC_PRIVATE, page_size(), 0600);
	if (segment < 0 && errno == ENOSYS)
		return true;
	require(segment >= 0, "cannot make a SysV segment to try the counter with");
	const uint64_t before = counter::read_slot(slot);
	const void *addr = shmat(segment, nullptr, 0);
	const bool counted = counter::read_slot(slot) != before &&
			     is_counted_as_silent(slot, [&] { shmat(segment, addr, SHM_REMAP); });
	shmctl(segment, IPC_RMID, nullptr);
	return !shmdt(addr) && counted;
}

// The hook comes before the kernel looks at the range.
bool counts_unregister(const __u64 *slot)
{
	const Fd uffd(static_cast<int>(syscall(SYS_userfaultfd, UFFD_USER_MODE_ONLY)));
	require(static_cast<bool>(uffd), "cannot make a userfaultfd to try the counter with");
	uffdio_range nothing{};
	return is_counted_as_silent(slot, [&] { ioctl(uffd.get(), UFFDIO_UNREGISTER, &nothing); });
}

} // namespace

Program::Program()
{
	bpf_object_open_opts options{};
	options.sz = sizeof(options);
	options.object_name = "vext";
	object_.reset(bpf_object__open_mem(vext_object, vext_object_size, &options));
	require(object_ != nullptr, "cannot read the BPF program");
	choose_secret();
	require(!bpf_object__load(object_.get()), "the kernel does not take the BPF program");
	for (bpf_program *each = nullptr; (each = bpf_object__next_program(object_.get(), each));) {
		bpf_link *link = bpf_program__attach_lsm(each);
		require(link, "cannot attach the BPF program");
		links_.emplace_back(link, bpf_link__destroy);
	}
	seal_table();
	try_out();
}

std::vector<int> Program::link_fds() const
{
	std::vector<int> fds;
	fds.reserve(links_.size());
	for (const auto &link : links_)
		fds.push_back(bpf_link__fd(link.get()));
	return fds;
}

void Program::choose_secret()
{
	std::array<uint64_t, 3> secret{};
	require(getrandom(secret.data(), sizeof(secret), 0) == sizeof(secret),
		"cannot get random numbers");
	bpf_map *constants = bpf_object__find_map_by_name(object_.get(), ".rodata");
	require(constants && !bpf_map__set_initial_value(constants, secret.data(), sizeof(secret)),
		"cannot give the BPF program its secret");
}

// The kernel maps only a descriptor that is open for writing, so every user gets one. Freezing is
// what keeps them from writing.
void Program::seal_table() const
{
	const auto table = std::make_unique<vext_counter_table>();
	table->version = VEXT_COUNTER_VERSION;
	for (size_t i = 0; i < VEXT_COUNTER_LINKS; i++) {
		auto link = counter::describe<bpf_link_info>(link_fds().at(i));
		require(static_cast<bool>(link), "cannot get a link's ID");
		table->link_ids[i] = link->id;
	}
	const uint32_t only = 0;
	require(!bpf_map_update_elem(table_fd(), &only, table.get(), BPF_ANY) &&
			!bpf_map_freeze(table_fd()),
		"cannot freeze the table");
}

void Program::try_out() const
{
	// Every user gets the links too.
	for (const int link : link_fds())
		if (!bpf_link_detach(link))
			throw std::runtime_error(
				"this kernel would let any user detach the counter");

	auto table = Mapping::create(sizeof(vext_counter_table), PROT_READ, MAP_SHARED, table_fd());
	require(static_cast<bool>(table), "cannot map the table");
	const __u64 *slot = counter::find_slot(*static_cast<vext_counter_table *>(table->addr()));
	if (!slot)
		throw std::runtime_error(
			"the counter does not follow mmap; is \"bpf\" in /sys/kernel/security/lsm?");
	if (!counter::counts_mmap_and_mremap(slot) || !counts_brk(slot) || !counts_shmat(slot) ||
	    !counts_unregister(slot))
		throw std::runtime_error("this kernel does not count every kind of mapping call");
}

} // namespace vext::bpf
