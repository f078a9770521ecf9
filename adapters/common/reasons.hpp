// Why a whole process gets no caching, and what would mend that.
#pragma once

namespace vext::adapter {

constexpr const char *no_monitor = "no monitor is running; vext doctor says why";

constexpr const char *beside_gpu =
	"the process uses an NVIDIA GPU with HMM, which cannot reach memory that userfaultfd "
	"follows; load the ummunotify module, or set VEXT_IGNORE_HMM=1 if the GPU uses only "
	"memory that CUDA allocates";

constexpr const char *tracks_forks =
	"libibverbs tracks pages for ibv_fork_init; use rdma-core 51 on Linux 5.13, or later ones";

} // namespace vext::adapter
