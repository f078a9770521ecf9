#!/bin/bash
# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
# Usage: job.sh ucx|libfabric VEXT TEST_MPI SCENARIO...
# Real jobs on that stack, with `vext run --mpi` and without.
# shellcheck source=tests/mpi/common.sh
. "$(dirname "$0")/common.sh"
stack=$1 vext=$2 ranks=$3
protected=("$vext" run --mpi --strict --stats --)

launcher "$stack"
launcher+=(-x VEXT_MONITOR)

control() {
	logged "${launcher[@]}" "$ranks" 'control_*'
}

changes() {
	logged "${launcher[@]}" "${protected[@]}" "$ranks" 'changes_*'
	expect_lines 2 "vext: pid [0-9]+: $stack: [1-9][0-9]* .*checked.* [1-9][0-9]* invalidated"
}

repeated() {
	logged "${launcher[@]}" "${protected[@]}" "$ranks" 'repeated_*'
}

# Fork tracking, which UCX turns on, needs the variable to register a part of a huge page.
matrix() {
	local as_user=()
	logged "${launcher[@]}" env VEXT_GUEST=1 RDMAV_HUGEPAGES_SAFE=1 "${protected[@]}" "$ranks" 'matrix_*'
}

without_a_monitor() {
	logged "${launcher[@]}" env VEXT_MONITOR=none "$vext" run --mpi -- "$ranks" 'changes_*'
	expect_lines 1 '^vext: '
	expect_lines 1 "vext: .*$stack.* turned off: no monitor"
	! logged "${launcher[@]}" env VEXT_MONITOR=none "${protected[@]}" "$ranks" 'changes_*' ||
		fail "--strict let the job go on"
	grep -q 'ending because of --strict' "$work/log" || fail "--strict did not say why"
}

# Python loads Open MPI, and so the stack, late and with RTLD_LOCAL.
example() {
	local program=${0%/*}/../../examples/mpi/checkpoint.py
	logged "${launcher[@]}" "$program"
	expect_lines 1 '^[1-6] of 6 copies are wrong$'
	logged "${protected[@]}" "${launcher[@]}" "$program"
	expect_lines 1 '^0 of 6 copies are wrong$'
	expect_lines 2 "^vext: pid [0-9]+: $stack: "
	expect_lines 2 '^vext: '
}

# With no adapter, its cache is off.
out_of_reach() {
	logged "${protected[@]}" "${launcher[@]}" env -u LD_PRELOAD "$ranks" 'changes_*'
	expect_lines 0 '^vext: '
}

netpipe() {
	local program=(NPopenmpi -i -p 0 -n 2 -l 4096 -u 131072 -o "$work/np.out")
	logged "${launcher[@]}" "${program[@]}"
	local checks
	checks=$(grep -c 'Integrity check passed' "$work/log")
	logged "${launcher[@]}" "${protected[@]}" "${program[@]}"
	expect_lines "$checks" 'Integrity check passed'
}

perftest() {
	local wrapper program=(/usr/bin/ucx_perftest -t tag_bw -s 65536 -n 20 -w 2 -f)
	# One that is built with MPI, as Debian 13's is, must be told to use a socket.
	[[ $(ldd "${program[0]}") != *libmpi* ]] || program+=(-P 0)
	for wrapper in bare protected; do
		local prefix=(env)
		[[ $wrapper == bare ]] || prefix+=("${protected[@]}")
		"${prefix[@]}" "${program[@]}" &
		await_server $! listens_on 13337 /proc/net/tcp || fail "the server has ended"
		logged "${prefix[@]}" "${program[@]}" 127.0.0.1
		wait $!
		expect_lines 1 '^(Final:)? +20 '
	done
	expect_lines 1 'UCX: [1-9][0-9]* look-ups checked'
}

for scenario in "${@:4}"; do
	echo "== $scenario"
	"$scenario"
done
