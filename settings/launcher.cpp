#include "launcher.hpp"

#include "quantity.hpp"
#include "settings.hpp"
#include "util/text.hpp"

namespace vext::settings {

uint64_t ranks_on_node()
{
	if (const auto given = local_ranks.number())
		return *given;
	// One launcher may run inside another, as torchrun does in one task of srun.
	long ranks = 1;
	for (const char *variable : {
		     "OMPI_COMM_WORLD_LOCAL_SIZE", // Open MPI
		     "MPI_LOCALNRANKS",		   // MPICH and Intel MPI
		     "MV2_COMM_WORLD_LOCAL_SIZE",  // MVAPICH
		     "PALS_LOCAL_SIZE",		   // HPE's PALS
		     "PMI_LOCAL_SIZE",		   // Cray's PMI
		     "LOCAL_WORLD_SIZE",	   // torchrun
		     "SLURM_STEP_TASKS_PER_NODE",  // srun
	     })
		// Slurm lists every node of the job, as in "4(x2),3". The fullest is a safe answer.
		for (std::string_view list = value_of(variable); !list.empty();)
			ranks = std::max(ranks,
					 std::strtol(take_field(list, ',').data(), nullptr, 10));
	return static_cast<uint64_t>(ranks);
}

std::optional<uint64_t> own_rank()
{
	// A launcher that runs inside another comes before it.
	for (const char *variable : {"RANK", "OMPI_COMM_WORLD_RANK", "PMI_RANK", "PMIX_RANK",
				     "PALS_RANKID", "SLURM_PROCID"})
		if (const auto rank = parse_count(value_of(variable)))
			return rank;
	return {};
}

} // namespace vext::settings
