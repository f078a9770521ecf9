// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
// Nothing tells us in time when a program starts to use CUDA, and the GPU's first access would
// already fail. So what counts is whether the machine has HMM, and not what the process has done.
#include "gpu_hmm.hpp"

#include <cstdlib>

#include "settings/settings.hpp"
#include "util/explain.hpp"
#include "util/file.hpp"
#include "util/text.hpp"

namespace vext::mmu {
namespace {

// Empty if there is no such file.
Result<std::string> read_if_present(const char *path)
{
	auto text = read_file(path);
	if (!text && text.error().code == ENOENT)
		return std::string();
	return text;
}

Result<bool> machine_has_hmm()
{
	// HMM is in nvidia_uvm, which may not be loaded until the first program uses CUDA.
	auto disabled = read_if_present("/sys/module/nvidia_uvm/parameters/uvm_disable_hmm");
	if (!disabled)
		return disabled.error();
	if (disabled->starts_with('Y'))
		return false;

	// Only the open kernel modules have it.
	auto version = read_if_present("/proc/driver/nvidia/version");
	if (!version)
		return version.error();
	if (version->empty())
		return !disabled->empty();
	return version->find("Open Kernel Module") != std::string::npos;
}

} // namespace

int check_gpu_hmm()
{
	if (settings::ignore_hmm.is_on())
		return 0;
	auto has_hmm = machine_has_hmm();
	if (!has_hmm)
		return explain(has_hmm.error(), "cannot tell whether NVIDIA's HMM is on "
						"(VEXT_IGNORE_HMM=1 skips the check)")
			.code;
	if (!*has_hmm)
		return 0;
	ibv_ext_set_error(
		"NVIDIA's driver has HMM, and would refuse the GPU any memory that a "
		"userfaultfd follows; use the ummunotify module, or set VEXT_IGNORE_HMM=1 "
		"if the GPU uses only memory that CUDA allocates");
	return EBUSY;
}

} // namespace vext::mmu
