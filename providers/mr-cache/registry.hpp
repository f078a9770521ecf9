// The caches of this process: finds them by name, and gives them what they share.
#pragma once

#include <list>

#include "cache.hpp"
#include "util/explain.hpp"

namespace vext::cache {

class Registry {
public:
	// The cache is made under no lock, as that may load plugins.
	Result<vext_mr_cache *> open(const Options &options)
	{
		std::list<Member>
			fresh; // it is dropped if another thread opens that name meanwhile
		for (std::unique_lock guard(lock_);; guard.lock()) {
			for (Member &member : members_) {
				if (!member.cache->answers_to(options))
					continue;
				if (!member.cache->agrees_with(options))
					return explain(
						{EEXIST},
						"a cache of that name has other flags or another registrar");
				member.opens++;
				return member.cache.get();
			}
			if (!fresh.empty()) {
				members_.splice(members_.end(), fresh);
				return members_.back().cache.get();
			}
			guard.unlock();
			auto cache = Cache::create(options, pressure_,
						   [&] { return worker_for(options); });
			if (!cache)
				return cache.error();
			fresh.push_back({std::move(*cache)});
		}
	}

	int close(Cache &cache)
	{
		std::list<Member> last;
		std::unique_lock guard(lock_);
		const auto member =
			std::find_if(members_.begin(), members_.end(), [&](const Member &each) {
				return each.cache.get() == &cache;
			});
		if (member->opens == 1 && cache.has_holders())
			return EBUSY;
		if (--member->opens)
			return 0;
		last.splice(last.end(), members_, member);
		guard.unlock();
		return cache.shut_down();
	}

	void before_fork() { pressure_.before_fork(); }

private:
	struct Member {
		std::unique_ptr<Cache> cache;
		size_t opens = 1;
	};

	// A registrar's callbacks may take as long as they like, and must not hold up other caches.
	std::shared_ptr<Worker> worker_for(const Options &options)
	{
		if (options.registrar.reg)
			return Worker::start(true);
		const std::lock_guard guard(worker_lock_);
		// Each of its jobs has a pointer to it, and a cache that is being opened has one
		// for two.
		auto worker = shared_worker_.lock();
		if (!worker || !worker->ring() || 2 * size_t(worker.use_count()) > Worker::max_jobs)
			shared_worker_ = worker = Worker::start(false);
		return worker;
	}

	std::mutex lock_; // guards the members
	std::list<Member> members_;
	std::mutex worker_lock_;
	std::weak_ptr<Worker> shared_worker_;
	Pressure pressure_;
};

} // namespace vext::cache
