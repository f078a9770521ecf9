// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "checks.hpp"

#include <infiniband/vext_mmu_notify.h>

#include "container.hpp"
#include "providers/mmu-notify/counter/counter.hpp"
#include "providers/mmu-notify/counter/kernel.hpp"

namespace vext::tool {
namespace {

using Level = Finding::Level;

Finding unused(counter::Obstacle obstacle, std::vector<Fix> fixes)
{
	return {"bpf", Level::note, obstacle.cause,
		std::string("each hit makes a system call, for want of vext-bpf's counter: ") +
			obstacle.why,
		std::move(fixes)};
}

Finding not_loaded(counter::Obstacle obstacle)
{
	const auto kernel = counter::KernelSupport::examine();
	if (kernel.obstacle)
		return unused(kernel.obstacle, {{kernel.remedy, ""}});
	Finding finding = unused(obstacle, {{"until the next boot", "sudo vext-bpf load"},
					    {"for good", "sudo systemctl enable --now vext-bpf"},
					    find_container().pass_counter});
	finding.summary += kernel.certain ? "; this kernel can have it"
					  : "; /sys does not show whether this kernel can have it";
	return finding;
}

} // namespace

Finding check_counter(uint32_t channel_monitor, uint32_t channel_flags)
{
	if (channel_flags & VEXT_MMU_CHANNEL_COUNTS_MAPPINGS)
		return {"bpf", Level::ok, "in-use",
			"vext-bpf's counter is in use: hits make no system call"};
	if (channel_monitor != VEXT_MONITOR_USERFAULTFD)
		return {"bpf", Level::ok, "unneeded",
			"not needed: vext-bpf's counter serves only the userfaultfd monitor"};

	counter::Obstacle obstacle = counter::check_setting();
	if (!obstacle)
		obstacle = counter::Counter().open();
	if (!obstacle)
		return unused({"other", "the library did not take it"},
			      {{"to see why", "VEXT_LOG=info vext doctor"}});

	const std::string_view cause = obstacle.cause;
	if (cause == "not-loaded")
		return not_loaded(obstacle);
	if (cause == "unprivileged-bpf")
		return unused(obstacle, {{"", counter::forbid_programs}});
	if (cause == "off" || cause == "bad-setting")
		return unused(obstacle, {{"", "unset VEXT_BPF"}});
	if (cause == "seccomp" && !is_fatal(SYS_bpf))
		return unused(obstacle, {{"this one does not", "export VEXT_BPF=on"}});
	if (cause == "seccomp" || cause == "denied")
		return unused(obstacle, {{"allow the bpf call in the seccomp, SELinux or "
					  "AppArmor policy, and then",
					  "export VEXT_BPF=on"},
					 {"for a container, this makes such a profile",
					  "vext seccomp --bpf PROFILE >vext.json"}});
	return unused(obstacle, {{"", "sudo vext-bpf unload && sudo vext-bpf load"}});
}

} // namespace vext::tool
