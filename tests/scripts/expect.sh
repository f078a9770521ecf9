# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
# shellcheck shell=bash
# shellcheck disable=SC2034 # the variables are for the scripts that include this
# For tests of scripts. Each has a scratch folder, and ends at its first failed expectation.
set -euo pipefail

scripts=$(realpath "${BASH_SOURCE[0]%/*}/../../scripts")
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
touch "$scratch"/{stdout,stderr}

fail() {
	echo "FAILED at line ${BASH_LINENO[-2]}: $*"
	tail -n 100 "$scratch"/{stdout,stderr}
	exit 1
}

# expect STATUS COMMAND...: keeps its output for shows. A command that cannot run skips the test.
expect() {
	local status=0
	"${@:2}" >"$scratch/stdout" 2>"$scratch/stderr" || status=$?
	if ((status == 77 && $1 != 77)); then
		cat "$scratch/stderr"
		exit 77
	fi
	((status == $1)) || fail "status $status instead of $1 from: ${*:2}"
}

# shows stdout|stderr TEXT
shows() {
	grep -qF -- "$2" "$scratch/$1" || fail "$1 lacks: $2"
}

# is stdout|stderr TEXT
is() {
	[[ $(<"$scratch/$1") == "$2" ]] || fail "$1 is not: $2"
}

eventually() {
	for _ in {1..600}; do
		! "$@" || return 0
		sleep 0.1
	done
	fail "never true: $*"
}
