// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
// Tracks releases, which go on outside a lock, so that they can be waited for. Every call needs
// that lock.
#pragma once

#include <pthread.h>

#include <condition_variable>

#include "store/store.hpp"

namespace vext::cache {

class Jobs {
public:
	class Job : public boost::intrusive::list_base_hook<> {
	public:
		Job(Jobs &jobs, const Owner &owner)
			: jobs_(jobs), owner_(owner), number_(jobs.started_++)
		{
			jobs.running_.push_back(*this);
		}
		~Job()
		{
			jobs_.running_.erase(jobs_.running_.iterator_to(*this));
			jobs_.ended_.notify_all();
		}
		Job(const Job &) = delete;

	private:
		friend Jobs;
		Jobs &jobs_;
		const Owner owner_;
		const uint64_t number_;
		const pthread_t thread_ = pthread_self();
	};

	// A condition for the waits below, which later jobs do not affect.
	auto those_so_far_have_ended() const
	{
		return [this, next = started_] {
			return running_.empty() || running_.front().number_ >= next;
		};
	}

	// The same for those of other threads that touch these pages. This thread has one if the
	// allocator calls us from inside it.
	auto those_so_far_have_ended(Range pages) const
	{
		return [this, pages, next = started_] {
			return std::none_of(running_.begin(), running_.end(), [&](const Job &job) {
				return job.number_ < next && job.owner_.range.overlaps(pages) &&
				       !pthread_equal(job.thread_, pthread_self());
			});
		};
	}

	void wait(Store::Guard &guard) { ended_.wait(guard, those_so_far_have_ended()); }

	// Until none of these is running, which includes later ones.
	void wait_for(Store::Guard &guard, const Selection &which)
	{
		ended_.wait(guard, [&] {
			return std::none_of(running_.begin(), running_.end(),
					    [&](const Job &job) { return which.has(job.owner_); });
		});
	}

	// Looks at the condition whenever a job has ended. False if it still fails after that time.
	template <typename Condition>
	bool wait_until(Store::Guard &guard, std::chrono::milliseconds limit, Condition &&condition)
	{
		return ended_.wait_for(guard, limit, condition);
	}

private:
	boost::intrusive::list<Job> running_;
	std::condition_variable_any ended_;
	uint64_t started_ = 0;
};

} // namespace vext::cache
