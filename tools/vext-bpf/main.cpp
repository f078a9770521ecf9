// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
// vext-bpf: installs the mapping counter that spares hits the userfaultfd's gate.
#include <cstdio>

#include "pin_folder.hpp"
#include "program.hpp"
#include "providers/mmu-notify/counter/counter.hpp"
#include "providers/mmu-notify/counter/kernel.hpp"

namespace vext::bpf {
namespace {

constexpr int exit_ok = 0, exit_problem = 1, exit_usage = 2, exit_not_loaded = 3;

constexpr const char *usage =
	"Usage: vext-bpf load|unload|status\n"
	"\n"
	"Counts each process's mapping calls in the kernel, so that hits in the registration\n"
	"cache of verbs-ext need no system call.\n"
	"\n"
	"  load    install the counter, for all users and until the next boot; needs root\n"
	"  unload  remove it; programs that use it keep it until they are done; needs root\n"
	"  status  tell whether it is loaded and works\n"
	"\n"
	"Exit status: 0 on success; 1 on failure; 2 for bad usage; 3 from status if it is not loaded.\n";

void require_root()
{
	if (geteuid() != 0)
		throw std::runtime_error("only root can do that");
}

int load()
{
	require_root();
	if (const auto kernel = counter::KernelSupport::examine(); kernel.obstacle)
		throw std::runtime_error(kernel.obstacle.why + ("; " + kernel.remedy));
	const PinFolder folder;
	if (!counter::Counter().open()) {
		std::puts("already loaded");
		return exit_ok;
	}
	const Program program;
	folder.publish(program.link_fds(), program.table_fd());
	std::puts("loaded");
	return exit_ok;
}

int unload()
{
	require_root();
	PinFolder().remove();
	std::puts("not loaded");
	return exit_ok;
}

int status()
{
	const counter::Obstacle obstacle = counter::Counter().open();
	if (!obstacle) {
		std::puts("loaded, and it counts this process's mapping calls");
		return exit_ok;
	}
	if (std::string_view(obstacle.cause) != "not-loaded") {
		std::printf("unusable: %s\n", obstacle.why);
		return exit_problem;
	}
	std::puts("not loaded");
	if (const auto kernel = counter::KernelSupport::examine(); kernel.obstacle)
		std::printf("%s; %s\n", kernel.obstacle.why, kernel.remedy.c_str());
	return exit_not_loaded;
}

int run(std::string_view word)
{
	if (word == "load")
		return load();
	if (word == "unload")
		return unload();
	if (word == "status")
		return status();
	if (word == "--version") {
		std::puts("vext-bpf " VEXT_VERSION);
		return exit_ok;
	}
	const bool asked = word == "--help" || word == "-h";
	std::fputs(usage, asked ? stdout : stderr);
	return asked ? exit_ok : exit_usage;
}

} // namespace
} // namespace vext::bpf

int main(int argc, char **argv)
{
	try {
		return vext::bpf::run(argc == 2 ? argv[1] : "");
	} catch (const std::exception &failure) {
		std::fprintf(stderr, "vext-bpf: %s\n", failure.what());
		return vext::bpf::exit_problem;
	}
}
