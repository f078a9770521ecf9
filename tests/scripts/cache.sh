#!/bin/bash
# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
# A cached folder is filled once, and never from half of an attempt.
# shellcheck disable=SC2016 # the steps are for an inner shell
# shellcheck source=tests/scripts/expect.sh
. "${0%/*}/expect.sh"

fill() {
	bash -ec '. "$1/lib/common.sh"; cached "$2" bash -c "$3"' - "$scripts" "$scratch/$1" "$2"
}

expect 1 fill interrupted 'touch half; false'
expect 0 fill interrupted 'touch whole'
expect 0 ls "$scratch/interrupted"
is stdout whole

for _ in 1 2 3 4; do
	fill contended 'sleep 0.3; echo filled >>../fills' &
done
wait
expect 0 cat "$scratch/fills"
is stdout filled
