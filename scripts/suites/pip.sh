# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
# Usage: scripts/test pip
#
# Installs pyverbs_ext into two venvs with "pip install --no-build-isolation", on conda-forge's build
# tools, which micromamba fetches. It then tests each one, alone and beside a system copy.
#
#   - from this checkout's last commit as a git URL, for conda-forge's Python, which has no pyverbs
#   - from this checkout, for the system's Python with its pyverbs; also on Soft-RoCE in the guest
# shellcheck disable=SC2317 # "stage" calls the tests
# shellcheck disable=SC2154 # scripts/test sets the variables
# shellcheck shell=bash

(($# == 0)) || die "it takes no arguments"
provide_packages build demo test kernel guest pip

tools=$cache/pip-tools venvs=$builds/pip tests=$top/tests/python
conda_prefix "$tools" python pip \
	scikit-build-core cmake ninja pkg-config c-compiler cxx-compiler libboost-headers rdma-core
rm -rf "$venvs"
unset PYTHONPATH IBV_EXT_PATH

# This build stands for the system's copy.
configure test
cmake --build "$build" --target python-system-client vext-mmu-notify
export VEXT_BUILD=$build

pip_install=(-m pip install --no-build-isolation --no-index --no-cache-dir)

# test_installed VENV: the package uses the libraries that it carries, and shares them.
test_installed() {
	"$1/bin/python" - <<-'END'
		import os, sys, pyverbs_ext
		inside = os.path.realpath(sys.prefix) + '/'
		found = {each.name: each.path.startswith(inside) for each in pyverbs_ext.get_ext_list()}
		wanted = ['vext-cuda-memory', 'vext-mmu-notify', 'vext-mr-cache', 'vext-sa-notice']
		assert found == dict.fromkeys(wanted, True), found
	END
	"$1/bin/python" -B "$tests/system_copy.py"
}

test_without_pyverbs() {
	local venv=$venvs/conda
	"$tools/bin/python" -m venv --system-site-packages "$venv"
	micromamba run -p "$tools" "$venv/bin/python" "${pip_install[@]}" \
		"git+file://$top@$(git -C "$top" rev-parse HEAD)"
	test_installed "$venv"
	"$venv/bin/python" -B "$tests/no_pyverbs.py"
}

# The system's compiler builds this one, for the libibverbs that the system's pyverbs uses.
test_with_pyverbs() {
	local venv=$venvs/system backend
	/usr/bin/python3 -m venv --system-site-packages "$venv"
	backend=$("$tools/bin/python" -c 'import site; print(site.getsitepackages()[0])')
	PYTHONPATH=$backend "$venv/bin/python" "${pip_install[@]}" "$top"
	test_installed "$venv"
	local run=("$venv/bin/python" -B "$tests/run_tests.py")
	VEXT_MONITOR=userfaultfd "${run[@]}" test_as_mr test_handles test_no_device test_pools test_tensors
	"$top/scripts/guest" --cpus 1 -- "${run[@]}" --dev rxe0 test_cmid test_traffic
}

stage 'from a git URL, without pyverbs' test_without_pyverbs
stage 'from the checkout, with pyverbs' test_with_pyverbs
finish_stages
