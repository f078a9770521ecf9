#!/bin/bash
# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
# guest-environment.sh module|none 'x;y': what a command in the guest can rely on.
set -euxo pipefail

[[ $VEXT_GUEST == 1 && $GIVEN == 'a b' && $2 == 'x;y' ]]
[[ $(ip -brief address show rdma0) == *" $VEXT_GUEST_ADDR/"* ]]
[[ $(echo /sys/class/net/*/device) == '/sys/class/net/*/device' ]]
[[ $(</sys/kernel/slab/kmalloc-64/red_zone) == 1 ]]
[[ $(</sys/fs/cgroup/cgroup.subtree_control) == *memory* ]]
[[ $(touch "$0" 2>&1) == *Read-only* ]]
[[ $(stat -c %a /dev/infiniband/{uverbs0,rdma_cm}) == $'666\n666' ]]
setpriv --reuid 65534 --regid 65534 --clear-groups touch {"$TMPDIR",/dev/shm}/"written-$$"

if [[ $1 == module ]]; then
	[[ -c /dev/ummunotify && -f $VEXT_MODULE ]]
else
	[[ ! -e /dev/ummunotify && ! -v VEXT_MODULE ]]
fi
