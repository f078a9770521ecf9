# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
# Usage: scripts/test gpu
#
# Runs the tests of vext-cuda-memory against this machine's NVIDIA driver, and times a hit. It needs
# a GPU, but no RDMA device and no CUDA toolkit. Without a GPU it exits with 77.
# shellcheck disable=SC2154 # scripts/test sets the variables
# shellcheck shell=bash

(($# == 0)) || die "it takes no arguments"

programs=(test-cuda test-cuda-start time-cuda-hit)
provide_packages build demo test
configure test
cmake --build "$build" --target "${programs[@]}"

# One failure must not hide what the other programs would learn from the driver.
result=0
for program in "${programs[@]}"; do
	"$build/tests/bin/$program" || result=$?
	((result != 77)) || break
done
exit "$result"
