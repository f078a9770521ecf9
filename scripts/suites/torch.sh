# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
# Usage: scripts/test torch
#
# Tests pyverbs_ext on conda-forge's PyTorch for the CPU and safetensors, which micromamba fetches,
# and times a hit. It needs no RDMA device: io_uring pins the memory.
# shellcheck disable=SC2317 # "stage" calls the commands
# shellcheck disable=SC2154 # scripts/test sets the variables
# shellcheck shell=bash

(($# == 0)) || die "it takes no arguments"
provide_packages build demo test
configure test
cmake --build "$build" --target vext-python

# The version that the compiled module was built for.
version=$("$(sed -n 's/^VEXT_PYTHON:[A-Z]*=//p' "$build/CMakeCache.txt")" -c \
	'import sysconfig; print(sysconfig.get_python_version())')
prefix=$cache/torch-$version
conda_prefix "$prefix" "python=$version" 'pytorch=*=cpu_generic*' numpy safetensors

export PYTHONPATH=$build/python
for monitor in userfaultfd none; do
	stage "tests, $monitor" env VEXT_MONITOR=$monitor "$prefix/bin/python" -B "$top/tests/python/real_torch.py"
done
stage times env VEXT_MONITOR=userfaultfd "$prefix/bin/python" -B "$top/bench/python_hits.py"
finish_stages
