# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
# shellcheck shell=bash
# Timed steps, of which a failed one does not keep the rest from running.

stage_summary=() stages_status=0

# stage NAME COMMAND...
stage() {
	local start=$SECONDS result=ok
	echo "== $1"
	# Not "COMMAND || ...", which would turn set -e off inside a function.
	set +e
	(
		set -e
		"${@:2}"
	)
	local status=$?
	set -e
	if ((status != 0)); then
		result=FAILED stages_status=1
	fi
	stage_summary+=("$(printf '%-20s %-6s %4d s' "$1" "$result" $((SECONDS - start)))")
}

finish_stages() {
	printf '%s\n' "${stage_summary[@]}"
	exit "$stages_status"
}
