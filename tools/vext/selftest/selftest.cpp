// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
// vext selftest: the matrix and a short benchmark on the user's own device, and a report of them.
#include <unistd.h>

#include <cstdio>

#include "facts.hpp"
#include "report.hpp"
#include "tools/vext/devices.hpp"
#include "tools/vext/files.hpp"
#include "tools/vext/subcommands.hpp"
#include "tools/vext/text.hpp"
#include "util/text.hpp"

namespace vext::tool {
namespace {

constexpr const char *no_device = "io_uring";
constexpr const char *default_report = "vext-selftest.json";

const matrix::Change &parse_change(const std::string &name)
{
	if (const matrix::Change *change = matrix::find_change(name))
		return *change;
	std::string known;
	for (const matrix::Change &change : matrix::changes())
		known += (known.empty() ? "" : ", ") + std::string(change.name);
	throw Failure(exit_usage, "there is no change \"" + name + "\"; there are: " + known);
}

std::vector<ibv_device *> candidates(const Devices &devices, const std::optional<std::string> &name)
{
	if (name == no_device)
		return {nullptr};
	if (devices.error())
		throw Failure(exit_problem,
			      with_reason("cannot list RDMA devices", devices.error()));
	if (devices.all().empty())
		throw Failure(exit_problem,
			      "there is no RDMA device; --device io_uring tests the kernel alone");
	if (!name)
		return {devices.all().begin(), devices.all().end()};
	std::string known;
	for (ibv_device *device : devices.all()) {
		if (name == ibv_get_device_name(device))
			return {device};
		known += (known.empty() ? "" : ", ") + std::string(ibv_get_device_name(device));
	}
	throw Failure(exit_usage, "there is no device \"" + *name + "\"; there are: " + known);
}

// Runs in a worker. Answers with the port that moved bytes, and the monitor that a cache on it has.
std::string try_target(const Target &target)
{
	const OpenTarget open(target);
	try_pinner(*open.pinner);
	return std::to_string(open.pinner->port()) + ' ' +
	       name_of(open.ops.monitor_name, stats_of(open.cache).monitor);
}

struct Choice {
	Target target;
	Answer monitor;
};

// The first device that works. If none does, the first, and why it does not.
Choice choose(Workers &workers, const std::vector<ibv_device *> &devices, uint8_t port)
{
	std::vector<Choice> failures;
	for (ibv_device *device : devices) {
		const Answer answer = workers.run_one([&] { return try_target({device, port}); });
		if (answer.failed) {
			failures.push_back({{device, port}, answer});
			continue;
		}
		std::string_view words = answer.text;
		const auto used =
			static_cast<uint8_t>(parse_number(take_field(words, ' ')).value_or(0));
		return {{device, used}, {false, std::string(words)}};
	}
	return failures.at(0);
}

std::string temporary_folder()
{
	const char *variable = secure_getenv("TMPDIR");
	return variable && *variable ? variable : "/tmp";
}

void prepare_worker(const std::string &folder)
{
	// The cases change their buffers far faster than caching them pays.
	setenv("VEXT_MR_CACHE_ADMISSION", "off", 1);
	if (chdir(folder.c_str()))
		throw std::runtime_error(with_reason("cannot enter TMPDIR", errno));
}

void introduce(const Target &target)
{
	std::string name = target.name();
	if (target.port)
		name += ", port " + std::to_string(target.port);
	std::printf("%-9s %s\n", "device", printable(name).c_str());
}

// For a name that the user did not choose. In a shared folder, another user may have left a link or
// a pipe there, so what is there is never opened.
FILE *create_anew(const std::string &path)
{
	if (unlink(path.c_str()) && errno != ENOENT)
		return nullptr;
	return std::fopen(path.c_str(), "wxe");
}

[[noreturn]] void fail_to_write(const std::string &path)
{
	const int error = errno;
	throw Failure(exit_problem, with_reason("cannot write " + path, error));
}

} // namespace

int selftest_command(const SelfTestOptions &options, bool json)
{
	if (options.port && options.device == no_device)
		throw Failure(exit_usage, "io_uring has no ports");
	const Selection selection{options.change ? &parse_change(*options.change) : nullptr,
				  options.hugetlb};
	const Devices devices;
	const auto allowed = candidates(devices, options.device);
	// It is opened first, so that a bad path does not cost a whole run.
	const std::string path = options.output.value_or(default_report);
	std::unique_ptr<FILE, int (*)(FILE *)> file(
		options.output ? std::fopen(path.c_str(), "we") : create_anew(path), std::fclose);
	if (!file)
		fail_to_write(path);

	const std::string folder = temporary_folder();
	// What a worker throws goes into the report, so it may hold no text from outside.
	Workers workers(options.timeout, [&] { prepare_worker(folder); });
	const auto [target, monitor] = choose(workers, allowed, options.port);
	if (!json)
		introduce(target);
	Results results{system_facts(folder), device_facts(target, !monitor.died),
			doctor_facts(workers), monitor};
	if (!monitor.failed) {
		results.coverage = measure_coverage(workers, target, selection);
		results.timings = run_benchmark(workers, target);
	}

	const Json report = make_report(results);
	if (json)
		print_json(report);
	else
		print_summary(results);
	if (std::fprintf(file.get(), "%s\n", json_text(report, 2).c_str()) < 0 ||
	    std::fclose(file.release()))
		fail_to_write(path);
	if (!json)
		std::printf("%-9s %s\n", "report", printable(path).c_str());
	return results.passed() ? exit_ok : exit_problem;
}

} // namespace vext::tool
