# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
# Usage: scripts/test stacks [STACK=VERSION...]
#
# Runs jobs on conda-forge's UCX and libfabric, with its Open MPI 5 and its MPICH, all found by run
# path. micromamba fetches them. By default it takes every version that we claim and that is there.
# shellcheck disable=SC2317 # "stage" calls the functions
# shellcheck disable=SC2154 # scripts/test sets the variables
# shellcheck shell=bash

(($#)) || set -- ucx=1.{12..20} ucx=1.22 libfabric=1.{15,22} libfabric=2.{0..6}
for package; do
	[[ $package =~ ^(ucx|libfabric)=[0-9]+\.[0-9]+$ ]] || die "not ucx=VERSION or libfabric=VERSION: $package"
done
provide_packages build demo test kernel guest

# fetch PACKAGE...: prints the prefix where they are installed.
fetch() {
	local words=$* prefix
	prefix=$cache/stacks/${words//[^a-z0-9.]/-}
	conda_prefix "$prefix" "$@" || return
	echo "$prefix"
}

# UCX 1.14 would otherwise come with an rdma-core that is too old for MPICH.
fetch_stack() {
	if [[ $1 == ucx=1.14 ]]; then fetch "$1" --no-deps; else fetch "$1"; fi
}

# test_job STACK=VERSION openmpi|mpich
# The stack is linked first, and so takes the place of the one that the MPI came with.
test_job() {
	local stack=${1%=*} version=${1#*=} packages=("$2" ucx=1.22 libfabric) libraries=(-lfabric) own mpi
	[[ $stack != ucx ]] || libraries=(-lucp -luct -lucs -lucm)
	# These were built on the oldest UCX, and so need the least of it.
	case $1:$2 in
	ucx=1.1?:openmpi | ucx=1.20:openmpi) packages=(openmpi=5.0.2 ucx=1.15) ;;
	ucx=1.1[2-8]:mpich) packages=(mpich=4.2.3 ucx=1.17 libfabric1) ;;
	esac
	own=$(fetch_stack "$1")
	mpi=$(fetch "${packages[@]}")
	cc -D_GNU_SOURCE -O1 -rdynamic -I"$mpi/include" "$top/tests/mpi/sends.c" -o "$build/sends" -ldl \
		-Wl,--no-as-needed,--allow-shlib-undefined,--disable-new-dtags,-rpath,"$own/lib:$mpi/lib" \
		-L"$own/lib" "${libraries[@]}" "$mpi/lib/libmpi.so"
	"$top/scripts/guest" --keep --kernel 6.12 --cpus 1 --timeout 900 -- "$top/tests/mpi/own-stack.sh" \
		"$stack" "$version" "$vext" "$mpi" "$build/sends"
}

# test_cache ucx=VERSION: the tests that call its cache directly.
test_cache() {
	local own
	own=$(fetch_stack "$1")
	configure stacks "-DVEXT_UCX_PREFIX=$own"
	cmake --build "$build" --target test-ucx
	"$build/tests/bin/test-ucx" 'control_*'
	VEXT_MONITOR=userfaultfd "$vext" run --ucx -- "$build/tests/bin/test-ucx" '[!c]*'
}

configure test
vext=$build/bin/vext
cmake --build "$build" --target vext vext-libfabric-preload
for package; do
	[[ $package != ucx=* ]] || stage "$package" test_cache "$package"
	for mpi in openmpi mpich; do
		stage "$package, $mpi" test_job "$package" $mpi
	done
done
finish_stages
