#!/bin/bash
# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
# Usage: job.sh ucx|libfabric VEXT TEST_MPI SCENARIO...
# Real jobs on that stack, with `vext run --mpi` and without.
# shellcheck source=tests/mpi/common.sh
. "$(dirname "$0")/common.sh"
stack=$1 vext=$2 ranks=$3
protected=("$vext" run --mpi --strict --stats --)

# logged COMMAND...: leaves what it prints in $work/log, and shows that.
logged() {
	"$@" 2>&1 | tee "$work/log"
}

# expect_lines COUNT PATTERN
expect_lines() {
	[ "$(grep -ciE "$2" "$work/log")" = "$1" ] || fail "there are not $1 lines like: $2"
}

control() {
	job "$stack" "$ranks" 'control_*'
}

changes() {
	logged job "$stack" "${protected[@]}" "$ranks" 'changes_*'
	expect_lines 2 "vext: pid [0-9]+: $stack: [1-9][0-9]* .*checked.* [1-9][0-9]* invalidated"
}

repeated() {
	job "$stack" "${protected[@]}" "$ranks" 'repeated_*'
}

# Fork tracking, which UCX turns on, needs the variable to register a part of a huge page.
matrix() {
	local as_user=()
	RDMAV_HUGEPAGES_SAFE=1 job "$stack" "${protected[@]}" "$ranks" 'matrix_*'
}

without_a_monitor() {
	logged job "$stack" env VEXT_MONITOR=none "$vext" run --mpi -- "$ranks" 'changes_*'
	expect_lines 2 "vext: .*$stack.* turned off: no monitor"
	! logged job "$stack" env VEXT_MONITOR=none "${protected[@]}" "$ranks" 'changes_*' ||
		fail "--strict let the job go on"
	grep -q 'ending because of --strict' "$work/log" || fail "--strict did not say why"
}

# Python loads Open MPI, and so the stack, late and with RTLD_LOCAL.
mpi4py() {
	local program=(/usr/bin/python3 "$(dirname "$0")/ranks.py")
	logged job "$stack" "${program[@]}"
	expect_lines 1 '^wrong bytes$'
	logged job "$stack" "${protected[@]}" "${program[@]}"
	expect_lines 1 '^right bytes$'
}

netpipe() {
	local program=(NPopenmpi -i -p 0 -n 2 -l 4096 -u 131072 -o "$work/np.out")
	logged job "$stack" "${program[@]}"
	local checks
	checks=$(grep -c 'Integrity check passed' "$work/log")
	logged job "$stack" "${protected[@]}" "${program[@]}"
	expect_lines "$checks" 'Integrity check passed'
}

perftest() {
	local wrapper program=("${VEXT_TEST_STACK_PATH:-/usr/lib}/../bin/ucx_perftest" -t tag_bw -s 65536 -n 20 -w 2 -f)
	# One that is built with MPI, as Debian 13's is, must be told to use a socket.
	[[ $(ldd "${program[0]}") != *libmpi* ]] || program+=(-P 0)
	for wrapper in bare protected; do
		local prefix=(env "LD_LIBRARY_PATH=${VEXT_TEST_STACK_PATH:-}")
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
