// The table of our environment variables. Each library reads them through it, `vext doctor` shows
// it, and a test holds the docs to it. Nothing here allocates.
#pragma once

#include <array>
#include <cstdint>
#include <cstdlib>
#include <optional>
#include <string_view>

namespace vext::settings {

// Anyone's variable. It is empty if it is not set, or if the program is set-uid.
inline std::string_view value_of(const char *variable)
{
	const char *value = secure_getenv(variable);
	return value ? value : "";
}

struct Type {
	std::optional<uint64_t> (*parse)(std::string_view text);
	const char *expected; // for people
};

// Yes reads as 1 and no as 0, a time as milliseconds, a level as enum ibv_ext_log_level, and a
// monitor as enum vext_monitor.
extern const Type any_text, yes_or_no, yes_no_or_auto, size, count, positive, duration, level,
	monitor_name;
constexpr uint64_t automatic = UINT64_MAX; // what "auto" reads as

struct Setting {
	// These two give the default for a value that is blank or cannot be read. The number is
	// empty if that default depends on the machine.
	std::string_view text() const;
	std::optional<uint64_t> number() const { return type.parse(text()); }
	bool is_on() const { return number() == 1U; }

	// If one is not, no channel and no cache is opened.
	bool is_readable() const;

	const char *name;
	const Type &type;
	const char *by_default;
	const char *help;
};

// clang-format off
inline constexpr Setting
	monitor{"VEXT_MONITOR", monitor_name, "auto", "how changes of memory are seen"},
	bpf{"VEXT_BPF", yes_no_or_auto, "auto", "whether to use the counter of vext-bpf"},
	ignore_hmm{"VEXT_IGNORE_HMM", yes_or_no, "no", "use userfaultfd beside NVIDIA's HMM"},
	max_bytes{"VEXT_MR_CACHE_MAX_BYTES", size, "", "the most that the caches keep pinned"},
	max_regions{"VEXT_MR_CACHE_MAX_REGIONS", count, "", "the most entries that they keep"},
	max_idle{"VEXT_MR_CACHE_MAX_IDLE", duration, "unlimited", "how long an idle one is kept"},
	// Freed memory is let go in any case, so this only bounds what is left in the device's BAR.
	max_device_idle_bytes{"VEXT_MR_CACHE_MAX_DEVICE_IDLE_BYTES", size, "16G",
			      "the most idle device memory that a cache keeps"},
	sources{"VEXT_MR_CACHE_SOURCES", any_text, "", "extensions that describe device memory"},
	admission{"VEXT_MR_CACHE_ADMISSION", yes_or_no, "yes", "keep only what pays"},
	local_ranks{"VEXT_LOCAL_RANKS", positive, "", "how many processes share the node"},
	log{"VEXT_LOG", level, "no", "how much is written to standard error"},
	plugin_path{"IBV_EXT_PATH", any_text, "", "more folders of plugins"},
	notice_socket{"VEXT_NOTICE_SOCKET", any_text, "", "where vext-noticed listens"},
	stats{"VEXT_PRELOAD_STATS", yes_or_no, "no", "vext run --stats"},
	stats_file{"VEXT_PRELOAD_STATS_FILE", any_text, "", "vext run --stats-file"},
	strict{"VEXT_PRELOAD_STRICT", yes_or_no, "no", "vext run --strict"},
	cache_remote{"VEXT_PRELOAD_CACHE_REMOTE", yes_or_no, "no", "vext run --cache-remote"},
	libfabric{"VEXT_PRELOAD_LIBFABRIC", yes_or_no, "no",
		  "libfabric's monitor was disabled by vext run, and not by the user"},
	ucx_ordered_unmaps{"VEXT_UCX_ORDERED_UNMAPS", yes_or_no, "no",
			   "the promise of VEXT_MMU_ORDERED_UNMAPS, for UCX's cache"},
	libfabric_max_watches{"VEXT_LIBFABRIC_MAX_WATCHES", positive, "",
			      "the most ranges that are watched for libfabric"};
// clang-format on

inline constexpr std::array all{&monitor,
				&bpf,
				&ignore_hmm,
				&max_bytes,
				&max_regions,
				&max_idle,
				&max_device_idle_bytes,
				&sources,
				&admission,
				&local_ranks,
				&log,
				&plugin_path,
				&notice_socket,
				&stats,
				&stats_file,
				&strict,
				&cache_remote,
				&libfabric,
				&ucx_ordered_unmaps,
				&libfabric_max_watches};

} // namespace vext::settings
