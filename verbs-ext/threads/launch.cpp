// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "launch.hpp"

#include <link.h>
#include <sched.h>
#include <sys/prctl.h>

#include <span>

#include <infiniband/verbs_ext_driver.h>

#include "placement.hpp"
#include "roster.hpp"
#include "util/old_headers.hpp"
#include "util/per_process.hpp"
#include "util/thread.hpp"

namespace vext::ext {
namespace {

// After mlockall() all of a stack counts as locked memory, so the usual 8 MiB would be a burden.
// ThreadSanitizer needs a far larger stack, and gets the default one.
#ifdef __SANITIZE_THREAD__
constexpr bool small_stacks = false;
#else
constexpr bool small_stacks = true;
#endif
size_t small_stack_size = size_t{256} << 10;

// glibc takes a thread's static TLS out of its stack. Libraries that come later add none.
[[gnu::constructor]] void allow_for_static_tls()
{
	dl_iterate_phdr(
		[](dl_phdr_info *object, size_t, void *) {
			for (const auto &segment : std::span(object->dlpi_phdr, object->dlpi_phnum))
				if (segment.p_type == PT_TLS)
					small_stack_size += segment.p_memsz + 2 * segment.p_align;
			return 0;
		},
		nullptr);
}

// The starter and the new thread take turns, so neither has to allocate or free.
//
// The thread first runs just as the starter would, on its CPU and at its priority, while the
// starter sleeps. Were it moved at birth, a real-time starter might wait long for an ordinary
// thread. It then sleeps in turn, until the starter has moved it.
struct Handshake {
	const char *name;
	unsigned flags;
	void (*body)(void *);
	void *arg;
	Roster &roster;

	Event arrived;
	pid_t id = 0;
	Event *placed = nullptr; // on the new thread's stack, as this struct is gone by then
};

// The kernel lets a thread join a mount namespace only if no other shares its root and working
// directory. Our copy of the latter must not keep a file system busy. A seccomp filter might kill
// the program for this call.
void leave_programs_directories()
{
	if (prctl(PR_GET_SECCOMP) <= 0 && !syscall(SYS_unshare, CLONE_FS))
		syscall(SYS_chdir, "/");
}

void *run(void *shared)
{
	auto &handshake = *static_cast<Handshake *>(shared);
	const auto body = handshake.body;
	void *const arg = handshake.arg;
	prctl(PR_SET_NAME, handshake.name);
	if (!(handshake.flags & shares_directories))
		leave_programs_directories();
	const Enrolment enrolment(handshake.roster);

	Event placed;
	handshake.id = gettid();
	handshake.placed = &placed;
	handshake.arrived.post();
	placed.wait();
	body(arg);
	return nullptr;
}

// A stack_size of 0 chooses the program's default.
int create(Handshake &handshake, size_t stack_size)
{
	pthread_attr_t attr;
	if (const int error = pthread_attr_init(&attr))
		return error;
	pthread_attr_setdetachstate(&attr, PTHREAD_CREATE_DETACHED);
	if (stack_size)
		pthread_attr_setstacksize(&attr, stack_size);
	const AllowThreadCreation allowed;
	pthread_t thread{};
	const int error = pthread_create(&thread, &attr, run, &handshake);
	pthread_attr_destroy(&attr);
	return error;
}

} // namespace

int launch(const char *name, unsigned flags, void (*body)(void *), void *arg)
{
	const NoCancel no_cancel;
	const NoSignals inherited_by_the_thread;
	Handshake handshake{name, flags, body, arg, PerProcess<Roster>::get()};

	const bool small = small_stacks && !(flags & IBV_EXT_THREAD_CALLS_PROGRAM);
	int error = create(handshake, small ? small_stack_size : 0);
	// A tunable can make glibc set aside more for TLS than the libraries ask for.
	if (error == EINVAL && small)
		error = create(handshake, 0);
	if (error)
		return error;

	handshake.arrived.wait();
	place_with_job(handshake.id);
	handshake.placed->post();
	return 0;
}

} // namespace vext::ext
