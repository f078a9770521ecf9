// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
// The subcommands and their options, which main.cpp reads from the command line. Each returns its
// exit status, or throws Failure.
#pragma once

#include <sys/types.h>

#include <chrono>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "command.hpp"
#include "run/environment.hpp"

namespace vext::tool {

struct StatOptions {
	pid_t pid = 0;
	std::optional<std::chrono::nanoseconds> interval; // without it, there is one report
	uint64_t count = UINT64_MAX;
	std::chrono::nanoseconds timeout = std::chrono::seconds(2);
};

struct NoticesOptions {
	std::optional<std::string> ca;
	uint8_t port = 0; // 0 for the first that is active
	std::vector<std::string> traps;
};

struct SeccompOptions {
	std::string profile;
	bool bpf = false;
};

struct SelfTestOptions {
	std::optional<std::string> device, change, output;
	uint8_t port = 0; // 0 for the first that is active
	std::chrono::seconds timeout{60};
	bool hugetlb = false;
};

int list_command(bool json);
// program may be empty.
int doctor_command(const std::string &program, bool json);
int stat_command(const StatOptions &options, bool json);
int notices_command(const NoticesOptions &options, bool json);
// words: the program and its arguments.
int run_command(const RunOptions &options, std::vector<std::string> words);
int env_command(const RunOptions &options, const std::string &format, bool json);
int seccomp_command(const SeccompOptions &options, bool json);
int selftest_command(const SelfTestOptions &options, bool json);

} // namespace vext::tool
