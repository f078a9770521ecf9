#!/bin/bash
# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
# A probe can fail for a reason of its own, such as a compiler that is killed. Even if all of them do,
# a build for Linux 5.10 must not charge the counter's page: that kernel marks it in its map count.
set -euo pipefail
# shellcheck source=scripts/lib/kernel.sh
. "${0%/*}/../../scripts/lib/kernel.sh"

use_kernel 5.10
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
cd "$scratch"
copy_module_sources

failures=$(sed -n 's/^#ifdef PROBE_.*/&\n#error\n#endif/p' kernel/probe.c)
echo "$failures" >>kernel/probe.c
cat >kernel/check.c <<'END'
#include <linux/module.h>
#include "compat.h"
static_assert(!(UMN_GFP_MAPPED & __GFP_ACCOUNT), "the counter's page is charged");
MODULE_LICENSE("GPL");
END
kbuild kernel ummunotify-y=check.o
[[ ! -s kernel/features.h ]] || die "a probe did not fail: $(<kernel/features.h)"
