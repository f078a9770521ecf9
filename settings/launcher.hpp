// What a job's launcher tells its processes through the environment.
#pragma once

#include <cstdint>
#include <optional>

namespace vext::settings {

// How many processes of the job run on this node, and so share its memory and its card.
uint64_t ranks_on_node();

// This process's rank in the job.
std::optional<uint64_t> own_rank();

} // namespace vext::settings
