# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
# shellcheck shell=bash
# Runs one command in a guest, and judges what the kernel logged meanwhile.
# shellcheck source=scripts/lib/machine.sh
. "${BASH_SOURCE[0]%/*}/machine.sh"

readonly kernel_trouble='WARNING:|\bBUG\b|Oops|Kernel panic|Call Trace:|general protection|UBSAN:|blocked for more than|detected stall'

# A client that was killed leaves its job behind, perhaps still running.
machine_is_idle() {
	machine_is_running && [[ -e $machine/share/ready && ! -e $machine/share/job ]]
}

# job_run SECONDS CPUS MODULE_OR_EMPTY COMMAND...: sets $status to the command's exit status.
job_run() {
	local seconds=$1 job=$machine/share/job
	mkdir "$job"
	[[ -z $3 ]] || cp "$3" "$job/ummunotify.ko"
	printf '%s\0' "$2" "$PWD" "${@:4}" >"$job/command"
	touch "$job"/{stdout,stderr}

	# The wait is a process of its own so that each tail can drain its file and end with it.
	machine_await job/status "$seconds" "while running the command" &
	local waiter=$!
	tail -c +1 -f -s 0.05 --pid="$waiter" "$job/stdout" &
	tail -c +1 -f -s 0.05 --pid="$waiter" "$job/stderr" >&2 &
	echo 1<>"$machine/doorbell.in"
	status=0
	wait "$waiter" || status=$?
	wait
	((status == 0)) || exit "$status"

	! grep -Eaq "$kernel_trouble" "$job/dmesg" ||
		machine_fail "the guest's kernel logged a warning" "$job/dmesg"
	[[ ! -e $job/fault ]] || machine_fail "$(<"$job/fault")" "$job/dmesg"
	status=$(<"$job/status")
	rm -r "$job"
}
