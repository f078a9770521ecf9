// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
// The monitor as libfabric sees it, from its import to the end of the process.
#include <cinttypes>

#include <rdma/fabric.h>
#include <rdma/fi_errno.h>
#include <rdma/fi_ext.h>

#include "adapters/common/libfabric_versions.hpp"
#include "adapters/common/reasons.hpp"
#include "adapters/common/switches.hpp"
#include "notifier.hpp"
#include "plugins.hpp"
#include "settings/quantity.hpp"
#include "util/explain.hpp"
#include "util/per_process.hpp"

namespace vext::fabric {
namespace {

// What exists while a domain that caches is open.
struct Running {
	std::shared_ptr<Ledger> ledger;
	Notifier notifier;
};

// A forked child starts with none, so the entries that it inherits are never valid.
struct Process {
	std::mutex import_lock;

	std::mutex running_lock; // never held while calling libfabric
	std::unique_ptr<Running> running;
	// For the callbacks, which libfabric does not overlap with stop.
	std::atomic<Ledger *> ledger{nullptr};

	std::timed_mutex notify_lock; // keeps notify apart from fork and exit
	std::atomic<bool> exiting{false};
};

// These mirror libfabric's own state, which a forked child inherits too.
fid_mem_monitor monitor;
std::atomic<bool> imported{false}, started{false};
std::atomic<size_t> max_watches{0};

// Only the preloaded library sets these.
std::atomic<bool> turned_off{false};
std::atomic<void (*)(const char *)> failure_handler{nullptr};
std::atomic<Count> counter{[](adapter::Figure) {}};

void count(adapter::Figure figure)
{
	counter.load()(figure);
}

void report_failure(const char *why)
{
	if (const auto handler = failure_handler.load())
		handler(why);
}

Ledger *current_ledger()
{
	if (turned_off)
		return nullptr;
	const Process *process = PerProcess<Process>::peek();
	return process ? process->ledger.load() : nullptr;
}

bool notify(Range range)
{
	Process &process = PerProcess<Process>::get();
	const std::lock_guard guard(process.notify_lock);
	if (process.exiting)
		return false;
	monitor.import_ops->notify(&monitor, range.addr(), range.length());
	return true;
}

int start_running()
{
	Process &process = PerProcess<Process>::get();
	const std::lock_guard guard(process.running_lock);
	if (process.running || turned_off)
		return 0;
	auto channel = open_channel();
	if (!channel)
		return channel.error().code;
	if ((*channel)->monitor == VEXT_MONITOR_NONE) {
		report_failure(adapter::no_monitor);
		return 0;
	}
	auto bell = Doorbell::create();
	if (!bell)
		return bell.error().code;
	const auto ledger =
		std::make_shared<Ledger>(std::move(*channel), std::move(*bell), max_watches, count);
	process.running.reset(new Running{ledger, {ledger, notify}});
	process.ledger = ledger.get();
	return 0;
}

// Some providers fail the domain if this fails. Without a ledger, nothing is cached instead.
int start(fid_mem_monitor *)
{
	const NoCancel no_cancel;
	started = true;
	if (const int error = int_call(start_running)) {
		explain({error}, "cannot start the monitor for libfabric");
		report_failure(ibv_ext_last_error());
		ibv_ext_log(IBV_EXT_LOG_ERROR, "libfabric will cache nothing");
	}
	return 0;
}

void stop_running()
{
	Process *process = PerProcess<Process>::peek();
	if (!process)
		return;
	const std::lock_guard guard(process->running_lock);
	if (Ledger *ledger = process->ledger.exchange(nullptr)) {
		const vext_libfabric_stats stats = ledger->stats();
		ibv_ext_log(IBV_EXT_LOG_INFO,
			    "libfabric's cache: %" PRIu64 " hits, %" PRIu64 " accepted, %" PRIu64
			    " deferred, %" PRIu64 " refused",
			    stats.hits, stats.accepted, stats.deferred, stats.refused);
	}
	process->running.reset();
}

void stop(fid_mem_monitor *)
{
	const NoCancel no_cancel;
	stop_running();
	// Last, because libfabric holds a lock meanwhile for which at_exit would wait.
	started = false;
}

// An error does not fail the registration: libfabric serves it uncached.
int subscribe(fid_mem_monitor *, const void *addr, size_t length)
{
	const NoCancel no_cancel;
	const DeferSignals defer_signals;
	Ledger *ledger = current_ledger();
	const int error = ledger ? ledger->subscribe(Range::of(addr, length)) : FI_ENOSYS;
	count(adapter::registered);
	if (error)
		count(adapter::not_kept);
	if (error == EDEADLK || error == EXDEV)
		report_failure(error == EXDEV ? adapter::beside_gpu : adapter::tracks_forks);
	return -error;
}

void unsubscribe(fid_mem_monitor *, const void *addr, size_t length)
{
	if (Ledger *ledger = current_ledger())
		ledger->unsubscribe(Range::of(addr, length));
}

bool valid(fid_mem_monitor *, const void *addr, size_t length)
{
	Ledger *ledger = current_ledger();
	return ledger && ledger->valid(Range::of(addr, length));
}

fi_ops_mem_monitor callbacks{sizeof(callbacks), start, stop, subscribe, unsubscribe, valid};

// Waits for our thread are bounded, as a signal handler may fork or exit while its own thread has
// the lock of libfabric's that ours is waiting for.
auto in_a_second()
{
	return std::chrono::system_clock::now() + std::chrono::seconds(1);
}

// A child must not inherit libfabric's lock from our thread, which the program knows nothing of.
thread_local Process *held_for_fork = nullptr;

void before_fork()
{
	Process *process = PerProcess<Process>::peek();
	held_for_fork =
		process && process->notify_lock.try_lock_until(in_a_second()) ? process : nullptr;
}

void after_fork_in_parent()
{
	if (held_for_fork)
		held_for_fork->notify_lock.unlock();
}

// Runs before libfabric's destructor, which destroys the locks that notify takes.
[[gnu::destructor]] void at_exit()
{
	if (Process *process = PerProcess<Process>::peek()) {
		process->exiting = true;
		const std::unique_lock wait(process->notify_lock, in_a_second());
	}
	// libfabric wants it closed by then, but would crash if a domain went on using it.
	if (!started && imported.exchange(false))
		fi_close(&monitor.fid);
}

// Initialising chooses a monitor, so it must not come after the import. fi_open skips it.
int initialise_libfabric()
{
	fi_param *params = nullptr;
	int count = 0;
	if (const int error = fi_getparams(&params, &count))
		return error;
	fi_freeparams(params);
	return 0;
}

int hand_over()
{
	fid *cache = nullptr;
	if (const int error =
		    fi_open(FI_VERSION(1, 13), "mr_cache", nullptr, 0, 0, &cache, nullptr))
		return error;
	monitor.fid.fclass = FI_CLASS_MEM_MONITOR;
	monitor.export_ops = &callbacks;
	const int error = fi_import_fid(cache, &monitor.fid, 0);
	fi_close(cache);
	return error;
}

// The import of 1.13.0 crashes, and that of 1.13.1 can deadlock.
int check_version()
{
	const auto version = adapter::LibfabricVersion::unpack(fi_version());
	std::string text = version.text();
	if (text == "1.13") {
		const auto describe =
			reinterpret_cast<decltype(&fi_tostr)>(dlsym(RTLD_DEFAULT, "fi_tostr"));
		text = describe ? describe(&version, FI_TYPE_VERSION) : "1.13.0";
	}
	if (version.is_verified() && !text.starts_with("1.13.0") && !text.starts_with("1.13.1"))
		return 0;
	ibv_ext_set_error("libfabric %s is not a version that we have verified", text.c_str());
	return EOPNOTSUPP;
}

// A bad variable is reported here, as start has nobody to tell.
int check_settings()
{
	// Room for three full domains beside the idle watches.
	const auto per_domain = settings::parse_count(settings::value_of("FI_MR_CACHE_MAX_COUNT"));
	max_watches = settings::libfabric_max_watches.number().value_or(
		4 * std::clamp<uint64_t>(per_domain.value_or(0), 1024, 65536));
	auto trial = open_channel();
	if (trial && (*trial)->monitor == VEXT_MONITOR_NONE)
		report_failure(adapter::no_monitor);
	return trial.error().code;
}

int check_providers()
{
	for (const char *provider : {"verbs", "efa", "cxi"})
		if (is_plugin(provider)) {
			ibv_ext_set_error(
				"the %s provider is a plugin, which cannot use our monitor",
				provider);
			return EOPNOTSUPP;
		}
	return 0;
}

// The preloaded library learns which provider is used, and has the others' caches off.
int import_once(bool for_preload)
{
	if (imported)
		return 0;
	if (adapter::user_has_disabled_libfabrics_cache()) {
		ibv_ext_log(IBV_EXT_LOG_INFO, "FI_MR_CACHE_MONITOR disables libfabric's cache");
		return 0;
	}
	if (const int error = check_version())
		return error;
	if (const int error = check_settings()) {
		if (!for_preload)
			return error;
		turned_off = true;
		report_failure(ibv_ext_last_error());
	}
	// Before the lock: under `vext run` this comes back here, by way of the preloaded library.
	const int initialised = initialise_libfabric();
	if (const int error = for_preload ? 0 : check_providers())
		return error;

	const std::lock_guard guard(PerProcess<Process>::get().import_lock);
	if (imported)
		return 0;
	static bool fork_handled = false;
	if (!fork_handled) {
		if (const int error = pthread_atfork(before_fork, after_fork_in_parent, nullptr))
			return explain({error}, "cannot install fork handlers").code;
		fork_handled = true;
	}

	const int error = -(initialised ? initialised : hand_over());
	if (error == FI_EBUSY) {
		ibv_ext_set_error("libfabric has imported another monitor, or a domain is open");
		return EBUSY;
	}
	if (error)
		return explain({error < FI_ERRNO_OFFSET ? error : EIO},
			       "libfabric does not import the monitor")
			.code;
	imported = true;
	ibv_ext_log(IBV_EXT_LOG_INFO, "libfabric has imported the monitor");
	return 0;
}

int import(bool for_preload)
{
	const NoCancel no_cancel;
	int result = -1;
	const int thrown = int_call([&] {
		result = import_once(for_preload);
		return 0;
	});
	return thrown ? explain({thrown}, "cannot import the monitor").code : result;
}

constexpr Control control{[](Count its_counter, void (*report)(const char *)) {
				  counter = its_counter;
				  failure_handler = report;
				  return import(true);
			  },
			  [] { turned_off = true; }};

} // namespace
} // namespace vext::fabric

const vext::fabric::Control *vext_libfabric_control()
{
	return &vext::fabric::control;
}

int vext_libfabric_import()
{
	return vext::fabric::import(false);
}

int vext_libfabric_query(vext_libfabric_stats *stats, size_t size)
{
	if (!stats || !size)
		return EINVAL;
	if (const int error = vext::check_tail(stats, size, sizeof(*stats)))
		return error;
	vext_libfabric_stats ours{};
	if (auto *process = vext::PerProcess<vext::fabric::Process>::peek()) {
		const std::lock_guard guard(process->running_lock);
		if (process->running)
			ours = process->running->ledger->stats();
	}
	std::memcpy(stats, &ours, std::min(size, sizeof(ours)));
	return 0;
}
