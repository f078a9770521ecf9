#!/bin/bash
# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
# What scripts/guest refuses before it boots anything.
# shellcheck source=tests/scripts/expect.sh
. "${0%/*}/expect.sh"

refuses() {
	expect 125 "$scripts/guest" "${@:2}"
	shows stderr "$1"
}

refuses 'no command'
refuses 'unknown option' --fast true
refuses 'unknown kernel' --kernel 5.4 true
refuses 'needs a value' --kernel
refuses 'number of seconds' --timeout soon true
refuses 'number of seconds' --timeout 0 true
refuses 'needs 1 or 2' --cpus 3 true
refuses 'needs a folder' --root "$scratch/absent" true

printf '#!/bin/sh\necho riscv64\n' >"$scratch/uname"
chmod +x "$scratch/uname"
expect 77 env PATH="$scratch:$PATH" "$scripts/guest" true
shows stderr 'cannot run here'
