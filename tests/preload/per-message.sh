#!/bin/bash
# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
# Usage: per-message.sh VEXT PROGRAM
# shellcheck source=tests/preload/common.sh
. "$(dirname "$0")/common.sh"

"$1" run --stats -- "$2" >"$work/log" 2>&1 || fail "$(cat "$work/log")"
cat "$work/log"
asked=$(statistic registrations "$work/log")
saved=$(statistic saved "$work/log")
hits=$(statistic hits "$work/log")
# One more than the messages, for the buffer that receives them.
[ "$asked" = 4001 ] || fail "$asked registrations were seen"
((saved * 100 > asked * 99 && hits >= saved && hits < asked)) || fail "$hits hits, $saved saved"
