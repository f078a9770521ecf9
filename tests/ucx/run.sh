#!/bin/bash
# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
# Usage: run.sh VEXT TEST_UCX LOADER OTHER_LIBUCP MISNUMBERED_LIBUCP
# What `vext run --ucx` says.
# shellcheck source=tests/preload/common.sh
. "$(dirname "$0")/../preload/common.sh"
vext=$1

expect 0 '*UCX: 7 look-ups checked, *, 0 not kept, * invalidated*' \
	"$vext" run --ucx --stats -- "$2" 'statistics_count*'
expect 0 '*' env LD_PRELOAD='libm.so.6 libucs.so.0' "$vext" run --ucx --strict -- "$2" 'a_raw_remap*'
adapter=$("$vext" run --ucx -- printenv LD_PRELOAD)
expect 0 '*nO' env LD_PRELOAD="libucs.so.0:$adapter" printenv UCX_RCACHE_ENABLE
expect 1 '*--strict*another copy*' env VEXT_PRELOAD_STRICT=1 LD_PRELOAD="libucs.so.0:$adapter" true
expect 0 "vext: pid *: UCX's registration cache is turned off: UCX 1.99 is not a version *verified
ucp_rcache -22
mlx5_0 -22
gdr_copy 0" "$vext" run --ucx -- "$3" "$4" ucp_rcache mlx5_0 gdr_copy
expect 1 'vext: pid *: ending because of --strict, *UCX 1.99 *' \
	"$vext" run --ucx --strict -- "$3" "$4" ucp_rcache
expect 0 '*turned off: no monitor is running*' "$vext" run --ucx -- "$2" 'without_a_monitor*'

# UCX's main branch once had the early layout under a late number, and the reverse could happen.
expect 0 '*turned off: its cache does not behave*' env LD_PRELOAD="$5" "$vext" run --ucx -- "$2" 'told_another*'
