// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "report.hpp"

#include <array>
#include <cinttypes>
#include <cstdio>

#include <nlohmann/json.hpp>

#include "tools/vext/json.hpp"
#include "tools/vext/tables.hpp"
#include "tools/vext/text.hpp"

namespace vext::tool {
namespace {

using Stats = vext_mr_cache_stats;
using Reasons = std::vector<std::pair<std::string, uint64_t>>;

constexpr std::array<std::pair<const char *, uint64_t Stats::*>, 8> counters{{
	{"hits", &Stats::hits},
	{"misses", &Stats::misses},
	{"bypasses", &Stats::bypasses},
	{"invalidations", &Stats::invalidations},
	{"evictions", &Stats::evictions},
	{"wasted_evictions", &Stats::wasted_evictions},
	{"merges", &Stats::merges},
	{"dereg_failures", &Stats::dereg_failures},
}};

// The counters' growth, and the other members as they are now.
Stats since(const Stats &before, Stats now)
{
	const auto subtract = [](uint64_t &value, uint64_t old) { value -= std::min(value, old); };
	for (const auto &[name, member] : counters)
		subtract(now.*member, before.*member);
	for (size_t i = 0; i < VEXT_MR_MAX_REASONS; i++) {
		subtract(now.bypasses_by_reason[i], before.bypasses_by_reason[i]);
		subtract(now.invalidations_by_reason[i], before.invalidations_by_reason[i]);
	}
	return now;
}

std::optional<double> hit_rate(const Stats &stats)
{
	const auto hits = static_cast<double>(stats.hits);
	const double gets =
		hits + static_cast<double>(stats.misses) + static_cast<double>(stats.bypasses);
	return gets > 0 ? std::optional(hits / gets) : std::nullopt;
}

template <typename Enum>
Reasons reasons(const uint64_t (&counts)[VEXT_MR_MAX_REASONS], const char *(*namer)(Enum))
{
	Reasons found;
	for (uint32_t i = 0; i < VEXT_MR_MAX_REASONS; i++)
		if (counts[i])
			found.emplace_back(name_of(namer, i), counts[i]);
	return found;
}

// Says so the first time that the limits are seen to cost registrations.
bool print_if_too_small(const Sample &sample, const Stats &change)
{
	constexpr uint64_t telling = 8;
	const auto losses = [](const Stats &stats) {
		return stats.wasted_evictions + stats.bypasses_by_reason[VEXT_MR_BYPASS_LIMIT];
	};
	const Stats &stats = sample.stats;
	if (losses(stats) < telling || losses(stats) - losses(change) >= telling)
		return false;
	std::printf("cache %" PRIu64 ": thrashing: %" PRIu64
		    " entries did not fit, or were evicted before their first hit. %s\n",
		    sample.id, losses(stats),
		    stats.memlock_limit
			    ? "It may keep half of the memlock limit: raise that with \"ulimit -l\""
			    : "Raise VEXT_MR_CACHE_MAX_BYTES or VEXT_MR_CACHE_MAX_REGIONS");
	return true;
}

Json counts_json(const Stats &stats)
{
	const auto rate = hit_rate(stats);
	Json counts{{"hit_rate", rate ? Json(*rate) : Json()}};
	for (const auto &[name, member] : counters)
		counts[name] = stats.*member;
	const auto add = [&](const char *key, const Reasons &found) {
		counts[key] = Json::object();
		for (const auto &[name, count] : found)
			counts[key][name] = count;
	};
	add("bypasses_by_reason", reasons(stats.bypasses_by_reason, cache_ops().bypass_name));
	add("invalidations_by_reason",
	    reasons(stats.invalidations_by_reason, cache_ops().invalidation_name));
	return counts;
}

std::string reasons_text(const Stats &stats)
{
	std::string text;
	const auto add = [&](const char *kind, const Reasons &found) {
		for (const auto &[name, count] : found)
			text += std::string(" ") + kind + ":" + name + "=" + short_count(count);
	};
	add("bypass", reasons(stats.bypasses_by_reason, cache_ops().bypass_name));
	add("inval", reasons(stats.invalidations_by_reason, cache_ops().invalidation_name));
	if (stats.dereg_failures)
		text += " dereg-failures=" + short_count(stats.dereg_failures);
	return text;
}

// Most caches have none, so it has no columns.
std::string device_memory_text(const Stats &stats)
{
	if (!stats.device_bytes)
		return "";
	std::string text = " device=" + short_size(stats.device_bytes) +
			   " device-idle=" + short_size(stats.device_idle_bytes);
	if (stats.max_device_idle_bytes != UINT64_MAX)
		text += "/" + short_size(stats.max_device_idle_bytes);
	return text;
}

std::string hit_percentage(const Stats &stats)
{
	const auto rate = hit_rate(stats);
	if (!rate)
		return "-";
	// Rounded down, so that 100.0 means every get.
	const auto tenths = static_cast<unsigned>(*rate * 1000 + 1e-9);
	return std::to_string(tenths / 10) + "." + std::to_string(tenths % 10);
}

void print_columns(const std::array<std::string, 14> &cells, const std::string &rest)
{
	for (const std::string &cell : cells)
		std::printf(&cell == cells.data() ? "%5s" : " %6s", cell.c_str());
	std::printf("%s%s\n", rest.empty() ? "" : " ", rest.c_str());
}

struct Flag {
	uint32_t bit;
	const char *key, *words;
};

constexpr std::array<Flag, 5> cache_flags{
	{{VEXT_MR_CACHE_ORDERED_UNMAPS, "ordered_unmaps", " with ordered unmaps"},
	 {VEXT_MR_CACHE_FLUSH_ON_FORK, "flush_on_fork", ", flushed on fork"},
	 {VEXT_MR_CACHE_ON_DEVICE, "on_device", ", registrar on the device"},
	 {VEXT_MR_CACHE_KEEP_KEYS, "keep_keys", ", keeps remote keys"},
	 {VEXT_MR_CACHE_UNTRACKED, "untracked", ""}}};

std::string flags_text(const Stats &stats)
{
	std::string text;
	for (const Flag &flag : cache_flags)
		if (stats.flags & flag.bit)
			text += flag.words;
	return text;
}

// Nothing in the name can pass for the closing quote, or for one of printable's escapes.
std::string in_quotes(const std::string &name)
{
	std::string text = "\"";
	for (const char c : name) {
		if (c == '"' || c == '\\')
			text += '\\';
		text += c;
	}
	return text + '"';
}

void introduce(const Sample &sample)
{
	const Stats &stats = sample.stats;
	const std::string name = sample.name.empty() ? "unnamed" : in_quotes(sample.name);
	const std::string place =
		sample.device.empty() ? "with a registrar" : "on " + sample.device;
	std::printf(
		"cache %" PRIu64 ": %s %s, monitor %s%s, %s\n", sample.id, printable(name).c_str(),
		printable(place).c_str(), name_of(cache_ops().monitor_name, stats.monitor).c_str(),
		flags_text(stats).c_str(), limits_text(stats.max_bytes, stats.max_regions).c_str());
	if (stats.monitor == VEXT_MONITOR_NONE)
		std::printf("cache %" PRIu64
			    ": caches nothing; to see why, run vext doctor as the program is run\n",
			    sample.id);
}

struct StateWords {
	const char *name, *explanation;
};

// In the order of Sample::State.
constexpr std::array<StateWords, 4> states{{
	{"ok", ""},
	{"stopped", "the process is stopped"},
	{"no-answer", "no answer: the cache's thread is stuck, frozen or starved"},
	{"unreadable", "unreadable: "},
}};

const StateWords &words(const Sample &sample)
{
	return states.at(static_cast<size_t>(sample.state));
}

std::string version_of(const adapter::StackFigures &figures)
{
	return std::to_string(figures.major) + "." + std::to_string(figures.minor);
}

const char *state_of(const adapter::StackFigures &figures)
{
	return figures.state == adapter::StackFigures::on ? "on" : "off";
}

// With the keys of --stats-file.
Json adapters_json(const std::vector<AdapterSample> &adapters)
{
	Json all = Json::object();
	for (const auto &[names, figures] : adapters) {
		Json one{{"cache", state_of(figures)}, {"version", version_of(figures)}};
		for (size_t i = 0; i < figures.counts.size(); i++)
			one[names.figures[i]] = figures.counts[i];
		all[names.key] = std::move(one);
	}
	return all;
}

void print_adapter(const AdapterSample &sample)
{
	const auto &counts = sample.figures.counts;
	std::printf("%s %s, cache %s: %" PRIu64 " look-ups checked, %" PRIu64
		    " registrations, %" PRIu64 " not kept, %" PRIu64 " invalidated\n",
		    sample.names.title, version_of(sample.figures).c_str(),
		    state_of(sample.figures), counts[adapter::checked], counts[adapter::registered],
		    counts[adapter::not_kept], counts[adapter::invalidated]);
}

} // namespace

void StatReport::print(const std::vector<Sample> &samples,
		       const std::vector<AdapterSample> &adapters)
{
	std::vector<Row> rows;
	std::map<Key, Known> open;
	for (const Sample &sample : samples) {
		const Key key{sample.inode, sample.id};
		Known &known = open[key] = known_[key];
		known_.erase(key);
		const bool answered = sample.state == Sample::State::answered;
		rows.push_back(
			{sample, since(known.stats, sample.stats), answered && !known.introduced});
		if (answered)
			known = {true, sample.stats};
	}
	std::vector<uint64_t> closed;
	for (const auto &[key, known] : std::exchange(known_, std::move(open)))
		closed.push_back(key.second);

	if (json_)
		return print_as_json(rows, adapters);
	if (adapters.empty() || !rows.empty() || !closed.empty())
		print_as_text(rows, closed);
	std::ranges::for_each(adapters, print_adapter);
}

void StatReport::print_as_json(const std::vector<Row> &rows,
			       const std::vector<AdapterSample> &adapters) const
{
	Json caches = Json::array();
	for (const auto &[sample, change, first_answer] : rows) {
		Json cache{{"id", sample.id},
			   {"name", text_or_null(sample.name)},
			   {"device", text_or_null(sample.device)},
			   {"state", words(sample).name}};
		const Stats &stats = sample.stats;
		if (sample.state == Sample::State::answered) {
			cache.update({{"monitor", name_of(cache_ops().monitor_name, stats.monitor)},
				      {"max_bytes", stats.max_bytes},
				      {"memlock_limit",
				       stats.memlock_limit ? Json(stats.memlock_limit) : Json()},
				      {"max_regions", stats.max_regions},
				      {"regions", stats.regions},
				      {"pinned_bytes", stats.pinned_bytes},
				      {"idle_bytes", stats.idle_bytes},
				      {"dead_bytes", stats.dead_bytes},
				      {"pds", stats.pds},
				      {"pools", stats.pools},
				      {"pool_bytes", stats.pool_bytes},
				      {"device_bytes", stats.device_bytes},
				      {"device_idle_bytes", stats.device_idle_bytes},
				      {"max_device_idle_bytes", stats.max_device_idle_bytes},
				      {"total", counts_json(stats)},
				      {"interval", counts_json(change)}});
			for (const Flag &flag : cache_flags)
				cache[flag.key] = (stats.flags & flag.bit) != 0;
		} else {
			cache["reason"] = words(sample).explanation + sample.problem;
		}
		caches.push_back(std::move(cache));
	}
	const std::chrono::duration<double> now =
		std::chrono::system_clock::now().time_since_epoch();
	print_json({{"pid", process_.pid()},
		    {"command", process_.command()},
		    {"time", now.count()},
		    {"caches", caches},
		    {"adapters", adapters_json(adapters)}});
}

void StatReport::print_as_text(const std::vector<Row> &rows, const std::vector<uint64_t> &closed)
{
	constexpr size_t rows_per_heading = 22;

	for (const uint64_t id : closed)
		std::printf("cache %" PRIu64 ": closed\n", id);
	for (const Row &row : rows) {
		if (row.first_answer) {
			introduce(row.sample);
			rows_until_heading_ = 0;
		}
		if (print_if_too_small(row.sample, row.change))
			rows_until_heading_ = 0;
		// The first time that there are any.
		const uint64_t refused = row.change.bypasses_by_reason[VEXT_MR_BYPASS_MEMORY_KIND];
		if (refused &&
		    refused == row.sample.stats.bypasses_by_reason[VEXT_MR_BYPASS_MEMORY_KIND]) {
			std::printf(
				"cache %" PRIu64
				": memory-kind: hugetlb, and without the module shared memory and "
				"files, are registered afresh unless they are in a pool\n",
				row.sample.id);
			rows_until_heading_ = 0;
		}
	}
	if (rows.empty()) {
		std::puts("no cache is open");
	} else if (rows_until_heading_ == 0) {
		print_columns({"cache", "hit%", "hits", "misses", "bypass", "inval", "evict",
			       "region", "pinned", "idle", "dead", "pds", "pools", "pooled"},
			      " reasons");
		rows_until_heading_ = rows_per_heading;
	}
	rows_until_heading_ -= std::min(rows_until_heading_, rows.size());

	for (const auto &[sample, change, first_answer] : rows) {
		if (sample.state != Sample::State::answered) {
			std::printf("%5" PRIu64 "  %s%s\n", sample.id, words(sample).explanation,
				    sample.problem.c_str());
			continue;
		}
		print_columns({std::to_string(sample.id), hit_percentage(change),
			       short_count(change.hits), short_count(change.misses),
			       short_count(change.bypasses), short_count(change.invalidations),
			       short_count(change.evictions), short_count(change.regions),
			       short_size(change.pinned_bytes), short_size(change.idle_bytes),
			       short_size(change.dead_bytes), short_count(change.pds),
			       short_count(change.pools), short_size(change.pool_bytes)},
			      device_memory_text(change) + reasons_text(change));
	}
}

} // namespace vext::tool
