// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "checks.hpp"

#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <sys/syscall.h>
#include <sys/sysmacros.h>
#include <sys/utsname.h>
#include <unistd.h>

#include <algorithm>
#include <array>

#include "container.hpp"
#include "tools/vext/files.hpp"
#include "tools/vext/workers.hpp"
#include "util/text.hpp"

namespace vext::tool {
namespace {

constexpr const char *node = "/dev/ummunotify";
constexpr unsigned misc_major = 10;

bool under_seccomp()
{
	const std::string status = *read_file("/proc/self/status");
	return value_of("Seccomp", status) == "2";
}

Finding unavailable(const char *monitor, const char *cause, std::string why, std::vector<Fix> fixes)
{
	return {monitor, Finding::Level::note, cause, std::move(why), std::move(fixes)};
}

Finding other_failure(const char *monitor, int error, const std::string &why)
{
	if (error == EMFILE)
		return unavailable(monitor, "descriptors", why,
				   {{"", "ulimit -n \"$(ulimit -Hn)\""}});
	return unavailable(monitor, "other", why, {});
}

// The minor number of the module's device, if the module is loaded.
std::optional<unsigned> loaded_minor()
{
	const std::string devices = *read_file("/proc/misc");
	for (std::string_view rest = devices; !rest.empty();) {
		std::string_view line = trim(take_field(rest, '\n'));
		const auto number = parse_number(take_field(line, ' '));
		if (number && line == "ummunotify")
			return static_cast<unsigned>(*number);
	}
	return std::nullopt;
}

bool module_is_installed()
{
	utsname system{};
	uname(&system);
	auto modules = read_file(std::string("/lib/modules/") + system.release + "/modules.dep");
	return modules->find("/ummunotify.ko") != std::string::npos;
}

bool rule_is_installed()
{
	const std::array folders{"/etc", "/run", "/usr/local/lib", "/usr/lib", "/lib"};
	return std::any_of(folders.begin(), folders.end(), [](const std::string &folder) {
		return exists((folder + "/udev/rules.d/60-ummunotify.rules").c_str());
	});
}

// With its "&&", or nothing if there is a rule: that one may be the site's own.
std::string install_rule()
{
	return rule_is_installed() ? ""
				   : "sudo cp kernel/60-ummunotify.rules /etc/udev/rules.d/ && ";
}

// first: what has to be done before, with its "&&".
Fix build_module(const std::string &first)
{
	return {"in verbs-ext's source folder",
		"make -C \"/lib/modules/$(uname -r)/build\" M=\"$PWD/kernel\" && " +
			install_rule() + first + "sudo insmod kernel/ummunotify.ko"};
}

std::vector<Fix> allow_monitor()
{
	const Container container = find_container();
	std::vector<Fix> fixes{container.make_profile, container.use_profile};
	if (!container.name)
		fixes.push_back(
			{"in a systemd service, add SystemCallFilter=userfaultfd close_range",
			 "sudo systemctl edit SERVICE"});
	return fixes;
}

Finding not_loaded(bool node_left)
{
	if (exists("/proc/self") && !exists("/proc/modules"))
		return unavailable(
			"ummunotify", "no-module-support",
			"the module is not loaded, and this kernel cannot load modules",
			{{"boot a kernel with CONFIG_MODULES and CONFIG_MMU_NOTIFIER", ""}});
	// The kernel does not replace a node that it did not make.
	const std::string first = node_left ? "sudo rm /dev/ummunotify && " : "";
	return unavailable("ummunotify", "not-loaded", "the module is not loaded",
			   {module_is_installed() ? Fix{"", first + "sudo modprobe ummunotify"}
						  : build_module(first)});
}

// Who may use the device is for the site's udev rule to say, so no advice changes its mode.
Fix gain_access(const struct stat &status)
{
	if (status.st_gid != 0 && status.st_mode & S_IRGRP)
		return {"it is kept to a group; if you may join that, do so and log in again",
			"sudo usermod -aG " + std::to_string(status.st_gid) + " \"$(id -un)\""};
	return {rule_is_installed() ? "have udev apply its rule, which says who may"
				    : "it has no udev rule; in verbs-ext's source folder",
		install_rule() + "sudo udevadm control --reload && "
				 "sudo udevadm trigger --settle /sys/class/misc/ummunotify"};
}

Finding access_denied(const std::string &why, const struct stat &status)
{
	struct statvfs mount {};
	if (!statvfs(node, &mount) && mount.f_flag & ST_NODEV)
		return unavailable("ummunotify", "nodev", why + ", as /dev is mounted nodev",
				   {{"", "sudo mount -o remount,dev /dev"}});
	if (faccessat(AT_FDCWD, node, R_OK, AT_EACCESS))
		return unavailable(
			"ummunotify", "node-permissions",
			"the permissions of /dev/ummunotify do not let this user read it",
			{gain_access(status)});
	return unavailable("ummunotify", "security-policy",
			   why + ", though its permissions allow it",
			   {{"allow it in the SELinux or AppArmor policy; to see the denial",
			     "sudo journalctl -g ummunotify"}});
}

} // namespace

Finding check_ummunotify(const vext_mmu_notify_ops &notify)
{
	const int error = notify.probe_monitor(VEXT_MONITOR_UMMUNOTIFY);
	if (!error)
		return {"ummunotify", Finding::Level::ok, "available", "available"};
	const std::string why = ibv_ext_last_error();
	if (error == EMFILE || error == ENFILE || error == ENOMEM)
		return other_failure("ummunotify", error, why);

	struct stat status {};
	const bool has_node = stat(node, &status) == 0;
	const auto minor = loaded_minor();
	if (!minor)
		return not_loaded(has_node);
	const std::string make_node = "sudo mknod -m 0400 /dev/ummunotify c " +
				      std::to_string(misc_major) + " " + std::to_string(*minor);
	if (!has_node)
		return unavailable("ummunotify", "no-node",
				   "the module is loaded, but there is no /dev/ummunotify",
				   {{"", make_node}, find_container().pass_module});
	if (!S_ISCHR(status.st_mode) || status.st_rdev != makedev(misc_major, *minor))
		return unavailable("ummunotify", "wrong-node",
				   "/dev/ummunotify is not the loaded module's device",
				   {{"", "sudo rm /dev/ummunotify && " + make_node}});

	switch (error) {
	case EACCES:
		return access_denied(why, status);
	case EPERM:
		return unavailable("ummunotify", "device-cgroup",
				   why + ", as when a cgroup limits devices",
				   {find_container().pass_module,
				    {"in a systemd service, add DeviceAllow=/dev/ummunotify r",
				     "sudo systemctl edit SERVICE"}});
	case EPROTONOSUPPORT:
	case ENOTTY:
		return unavailable("ummunotify", "other-module", why,
				   {build_module("sudo rmmod ummunotify && ")});
	default:
		return other_failure("ummunotify", error, why);
	}
}

// vm.unprivileged_userfaultfd is never the cause: the monitor asks for user-mode faults only.
Finding check_userfaultfd(const vext_mmu_notify_ops &notify)
{
	if (is_fatal(SYS_userfaultfd))
		return unavailable("userfaultfd", "seccomp-kills",
				   "a seccomp filter kills a process that calls userfaultfd",
				   allow_monitor());

	const int error = notify.probe_monitor(VEXT_MONITOR_USERFAULTFD);
	if (!error)
		return {"userfaultfd", Finding::Level::ok, "available", "available"};
	const std::string why = ibv_ext_last_error();
	if (!exists("/proc/self/maps"))
		return unavailable("userfaultfd", "no-proc", why,
				   {{"", "sudo mount -t proc proc /proc"}});

	const bool refused = error == EPERM || error == EACCES || error == ENOSYS;
	if (error == ENOSYS && !exists("/proc/sys/vm/unprivileged_userfaultfd"))
		return unavailable(
			"userfaultfd", "not-in-kernel", why,
			{{"boot a kernel with CONFIG_USERFAULTFD, or use the module", ""}});
	if (refused && under_seccomp())
		return unavailable("userfaultfd", "seccomp", why + "; a seccomp filter is in force",
				   allow_monitor());
	if (refused)
		return unavailable(
			"userfaultfd", "security-policy", why,
			{{"allow it in the SELinux or AppArmor policy; to see the denial",
			  "sudo journalctl -g userfaultfd"}});
	if (error == EINVAL || error == EOPNOTSUPP)
		return unavailable(
			"userfaultfd", "old-kernel", why,
			{{"boot Linux 5.15 or later with userfaultfd's write-protect mode, or "
			  "use the module",
			  ""}});
	return other_failure("userfaultfd", error, why);
}

Finding check_pagemap(const vext_mmu_notify_ops &notify)
{
	if (notify.probe_monitor(VEXT_MONITOR_PAGEMAP))
		return unavailable("pagemap", "no-privilege", ibv_ext_last_error(), {});
	return {"pagemap", Finding::Level::ok, "available",
		"available: a cache keeps what the other monitors refuse, but for hugetlb"};
}

bool is_fatal(long system_call)
{
	const auto make_call = [&] {
		prctl(PR_SET_DUMPABLE, 0); // or a core handler would log the crash
		return std::to_string(syscall(system_call, 0, 0, 0));
	};
	return under_seccomp() && Workers().run_one(make_call).died;
}

} // namespace vext::tool
