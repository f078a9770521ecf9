#!/bin/bash
# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
# Usage: own-stack.sh ucx|libfabric VERSION VEXT MPI_PREFIX SENDS
# A job that brings its own MPI, stack and rdma-core, and finds them by run path. SENDS is built from
# sends.c. `vext run` comes before the launcher, and the ranks start on "another node".
# shellcheck source=tests/mpi/common.sh
. "$(dirname "$0")/common.sh"
stack=$1 version=$2 vext=$3 prefix=$4 sends=$5
protected=("$vext" run --mpi --strict --stats-file "$work/stats" --)

others_libraries() {
	grep '^library ' "$work/log" | grep -vE '/lib(vext-|ibverbs-ext)' | sort
}

# With or without us, MPICH on UCX now and then hangs at its end, once the results are out.
run_job() {
	logged "$@" ||
		{ [[ $stack == ucx && ! -x $prefix/bin/ompi_info ]] && grep -q 'MPI_Finalize hangs' "$work/log"; }
}

launcher "$stack" "$prefix"
echo "== bare"
run_job "${launcher[@]}" "$sends"
expect_lines 2 '^rank .: [1-6] wrong'
others_libraries >"$work/bare"

echo "== protected"
run_job "${protected[@]}" "${launcher[@]}" "$sends"
expect_lines 2 '^rank .: 0 wrong, [1-3] registrations'
expect_lines 0 '^vext: '
! others_libraries | comm -13 "$work/bare" - | grep . || fail "it has those libraries only with us"
cp "$work/stats" "$work/log"
for rank in 0 1; do
	expect_lines 1 "\"rank\":$rank,.*\"$stack\":.\"cache\":\"on\",\"version\":\"$version\""
done

echo "== out of reach"
run_job "${protected[@]}" "${launcher[@]}" env -u LD_PRELOAD "$sends"
expect_lines 2 '^rank .: 0 wrong, ([6-9].|...) registrations'

if [[ $stack$version == ucx1.22 && -x $prefix/bin/ompi_info ]]; then
	echo "== Open MPI's own cache"
	launcher uct "$prefix"
	logged "${launcher[@]}" "$sends"
	expect_lines 2 '^rank .: [1-6] wrong'
	logged "${protected[@]}" "${launcher[@]}" "$sends"
	expect_lines 2 '^rank .: 0 wrong, [1-9][0-9]* registrations'
fi
