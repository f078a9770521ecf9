// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
// What the matrix needs of the whole machine. Only the throwaway guest's settings are ever changed.
#pragma once

#include <functional>

namespace matrix {

bool in_guest();

// Runs body in a child, and fails the test unless it returns true. In the guest the child has
// hugetlb pages, THP, KSM and swap, and its current folder is on ext4. All is put back however the
// child ends.
void on_prepared_machine(const std::function<bool()> &body);

// Returns once KSM has had the time to merge whatever it can.
void await_ksm();
void compact_memory();

} // namespace matrix
