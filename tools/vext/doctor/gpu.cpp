// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
// What a buffer from cudaMalloc would get here. CUDA is started only in a child, with no context.
#include <dlfcn.h>

#include <cstdlib>

#include <infiniband/vext_cuda_memory.h>

#include "checks.hpp"
#include "library_probe.hpp"
#include "settings/settings.hpp"
#include "tools/vext/files.hpp"
#include "util/text.hpp"

namespace vext::tool {
namespace {

using Level = Finding::Level;

constexpr const char *soname = "libcuda.so.1";

// Runs in the child. Its two numbers are the GPUs, and those that pass the test, which is given a
// function that reads a CUdevice_attribute.
template <auto passes> LibraryVersion count(void *cu_init)
{
	void *library = dlopen(soname, RTLD_LAZY);
	const auto get = reinterpret_cast<int (*)(int *, int)>(dlsym(library, "cuDeviceGet"));
	const auto ask =
		reinterpret_cast<int (*)(int *, int, int)>(dlsym(library, "cuDeviceGetAttribute"));
	if (!get || !ask || reinterpret_cast<int (*)(unsigned)>(cu_init)(0))
		return {};
	unsigned gpus = 0, passing = 0;
	for (int device = 0; !get(&device, static_cast<int>(gpus)); gpus++)
		passing += passes([&](int attribute) {
			int value = 0;
			return !ask(&value, attribute, device) && value;
		});
	return {gpus, passing};
}

bool exports_dmabufs(const std::function<bool(int)> &has)
{
	constexpr int dmabuf_supported = 124;
	return has(dmabuf_supported);
}

bool has_hmm(const std::function<bool(int)> &has)
{
	constexpr int pageable_memory_access = 88, uses_host_page_tables = 100;
	return has(pageable_memory_access) && !has(uses_host_page_tables);
}

bool is_asked_for()
{
	for (std::string_view rest = settings::sources.text(); !rest.empty();)
		if (trim(take_field(rest, ',')) == VEXT_CUDA_MEMORY_OPS)
			return true;
	return false;
}

Finding what_is_cached()
{
	if (!ibv_get_ext_op(nullptr, VEXT_CUDA_MEMORY_OPS))
		return {"gpu",
			Level::warning,
			"no-plugin",
			"GPU memory is not cached: " VEXT_CUDA_MEMORY_OPS " is missing",
			{{"reinstall verbs-ext; to see what failed to load", "vext list"}}};
	if (!is_asked_for())
		return {"gpu",
			Level::note,
			"off",
			"GPU memory is cached only in programs that ask",
			{{"if a GPU buffer's keys may outlive their put",
			  "export VEXT_MR_CACHE_SOURCES=" VEXT_CUDA_MEMORY_OPS}}};
	return {"gpu", Level::ok, "cached",
		"memory from cudaMalloc and cudaHostAlloc is cached, but not managed, pool or cuMemMap memory"};
}

} // namespace

Finding check_gpu()
{
	using Outcome = ProbedLibrary::Outcome;
	const ProbedLibrary driver = probe_library(soname, "cuInit", count<exports_dmabufs>);
	if (driver.outcome == Outcome::absent)
		return {"gpu", Level::ok, "no-driver", "there is no CUDA driver"};
	if (driver.outcome == Outcome::failed)
		return {"gpu", Level::note, "unknown",
			"cannot ask the CUDA driver: " + driver.text};
	const auto [gpus, exporting] = driver.version;
	if (!gpus)
		return {"gpu", Level::note, "no-gpu",
			"the CUDA driver does not start, or has no GPU"};

	const bool peermem =
		exists("/sys/module/nvidia_peermem") || exists("/sys/module/nv_peer_mem");
	Finding finding = what_is_cached();
	finding.summary += "; " + std::to_string(exporting) + " of " + std::to_string(gpus) +
			   " GPUs export dma-bufs, and " +
			   (peermem ? "nvidia-peermem registers by address"
				    : "without nvidia-peermem nothing registers by address");
	if (exporting < gpus && !peermem) {
		finding.level = Level::warning;
		finding.cause = "cannot-register";
		finding.fixes.push_back({"", "sudo modprobe nvidia-peermem"});
	}
	const auto [same_gpus, with_hmm] = probe_library(soname, "cuInit", count<has_hmm>).version;
	if (with_hmm && !settings::ignore_hmm.is_on()) {
		finding.summary +=
			"; they have HMM, so a program that uses one gets nothing from userfaultfd";
		finding.fixes.push_back(
			{"load the ummunotify module; or, if the GPU uses only memory that CUDA allocates",
			 "export VEXT_IGNORE_HMM=1"});
	}
	finding.facts = {{"library", driver.text},
			 {"gpus", gpus},
			 {"dmabuf_gpus", exporting},
			 {"hmm_gpus", with_hmm},
			 {"peermem", peermem}};
	return finding;
}

} // namespace vext::tool
