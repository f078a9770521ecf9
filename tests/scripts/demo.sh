#!/bin/bash
# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
# demo.sh PROGRAM: the demo checks its own claims. This checks that it made them, under the monitor
# that was asked for.
# shellcheck source=tests/scripts/expect.sh
. "${0%/*}/expect.sh"

expect 0 "$1"
cat "$scratch/stdout"
shows stdout 'received "old bytes"  <-- WRONG'
shows stdout 'received "new bytes"'
shows stdout "monitor $VEXT_MONITOR:"
