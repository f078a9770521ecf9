// The parts of one cache, wired together. Each uses only those before it, but for the two jobs.
#pragma once

#include "policy/pressure.hpp"
#include "policy/refusals.hpp"
#include "policy/widening.hpp"
#include "source/exit.hpp"
#include "source/sources.hpp"

namespace vext::cache {

// What open was asked for, checked and copied.
struct Options {
	ibv_pd *pd = nullptr;
	vext_mr_cache_attr attr{};
	vext_mr_registrar registrar{}; // all null for libibverbs

	// A registrar's PD is only handed back to it, and need not be a real one.
	bool on_device() const { return !registrar.reg || attr.flags & VEXT_MR_CACHE_ON_DEVICE; }
	bool flushes_on_fork() const
	{
		return !registrar.reg || attr.flags & VEXT_MR_CACHE_FLUSH_ON_FORK;
	}
};

struct Parts {
	Parts(const Options &options, Pressure &its_pressure)
		: statistics(options.attr.name), pds{{0, {options.pd, options.on_device()}}},
		  registrar(options.registrar, options.attr.flags & VEXT_MR_CACHE_UNTRACKED),
		  pressure(its_pressure),
		  budget(choose_limits(options.attr, first_pd.device), pressure.tally)
	{
	}

	vext_monitor monitor() const
	{
		return reports.monitor() == VEXT_MONITOR_NONE && sources.reads_frames()
			       ? VEXT_MONITOR_PAGEMAP
			       : reports.monitor();
	}

	// Has the polled watches asked from now on. Their sources run the program's callbacks,
	// which must not hold up the reaper, so the poller has a worker of its own. Under no lock.
	// Throws std::system_error.
	void start_poller()
	{
		const std::lock_guard guard(poller_lock_);
		if (has_poller_)
			return;
		PerProcess<Exit>::get();
		poller.start(Worker::start(true));
		has_poller_ = true;
	}

	Store store{[this](const Region &ended) {
		if (ended.account == Account::pinned_bytes)
			admissions[ended.kind.ends_at_put].settle(ended.bytes(), ended.hits,
								  Nanoseconds(ended.miss_ns));
	}};
	alignas(64) Reports reports;
	Statistics statistics;
	Sources sources{reports};
	Pds pds;
	const Pd &first_pd = pds.at(0); // it needs no lock
	Registrar registrar;
	Pressure &pressure;
	Budget budget;
	Admissions admissions;
	Refusals refusals;
	Widening widening;
	Releaser releaser{store, registrar, budget, admissions, pressure.releases, reaper};
	Invalidator invalidator{store, reports, releaser, admissions, statistics};
	Evictor evictor{store, invalidator, releaser, budget, statistics};

	// Releases what has died, and what has been idle for too long.
	Job reaper{[this] {
			   auto guard = store.lock();
			   invalidator.read_reports();
			   const Clock::time_point next = evictor.sweep();
			   releaser.release_dead(guard, true);
			   return next;
		   },
		   [this] { return reports.fd(); }};

	// Lets go of memory that has been freed without a report. It rests while none is cached.
	static constexpr std::chrono::milliseconds between_polls{250};
	Job poller{[this] {
		Exit &exit = *PerProcess<Exit>::peek();
		const std::shared_lock polling(exit.polling);
		if (exit.has_begun)
			return never;
		const Clock::time_point start = Clock::now();
		auto guard = store.lock();
		invalidator.poll(guard);
		// Among very many watches, asking them gets a tenth of the time.
		const auto pause =
			std::max<Clock::duration>(between_polls, 10 * (Clock::now() - start));
		evictor.trim_idle_bytes();
		releaser.release_dead(guard, true);
		return store.polled().empty()
			       ? never
			       : Clock::now() +
					 std::min<Clock::duration>(pause, 10 * between_polls);
	}};

private:
	std::mutex poller_lock_;
	bool has_poller_ = false;
};

} // namespace vext::cache
