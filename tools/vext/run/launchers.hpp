// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
// How the environment reaches the ranks on other nodes. srun and MPICH's mpiexec pass all of it on,
// unless they are told not to. Open MPI passes on only its own variables.
#pragma once

#include "environment.hpp"

namespace vext::tool {

// Adds what has Open MPI start its daemons, and so their ranks, with these changes.
void pass_to_other_nodes(std::vector<Change> &changes);

// Throws Failure if the command is a launcher that would start a rank without them.
void check_launcher(const std::vector<std::string> &words, const std::vector<Change> &changes);

} // namespace vext::tool
