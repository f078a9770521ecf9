// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "thread_slot.hpp"

#include <pthread.h>

#include <array>
#include <atomic>

namespace vext::cache {

constinit thread_local size_t thread_slot __attribute__((tls_model("initial-exec"))) = 0;

namespace {

// No lock, so that a forked child can go on using it.
std::array<std::atomic<bool>, max_thread_slots> taken;
pthread_once_t key_once = PTHREAD_ONCE_INIT;
pthread_key_t exit_key;
bool have_key = false;

void release_slot(void *)
{
	// Pairs with the next owner's acquire: it takes over this thread's counts.
	taken[thread_slot].store(false, std::memory_order_release);
	thread_slot = 0;
}

} // namespace

size_t claim_thread_slot() noexcept
{
	if (thread_slot)
		return thread_slot;
	pthread_once(&key_once, [] { have_key = !pthread_key_create(&exit_key, release_slot); });
	if (!have_key)
		return 0;
	for (size_t slot = 1; slot < taken.size(); slot++) {
		if (taken[slot].load(std::memory_order_relaxed) ||
		    taken[slot].exchange(true, std::memory_order_acquire))
			continue;
		thread_slot = slot;
		if (pthread_setspecific(exit_key, &taken[slot]))
			release_slot(nullptr);
		break;
	}
	return thread_slot;
}

} // namespace vext::cache
