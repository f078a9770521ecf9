# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
# shellcheck shell=bash
# Puts the guest under full preemption, on one CPU, and afterwards back as it was. Changing the
# preemption, attaching and detaching all patch the kernel's code, which QEMU survives only on one.
# shellcheck source=tests/scripts/expect.sh
. "${BASH_SOURCE[0]%/*}/../scripts/expect.sh"
[[ -n ${VEXT_GUEST:-} ]] || { echo "this runs only in scripts/guest" && exit 77; }

readonly second_cpu=/sys/devices/system/cpu/cpu1/online preemption=/sys/kernel/debug/sched/preempt
export VEXT_MONITOR=userfaultfd

is_detached() {
	! grep -qE 'bpf_lsm_(mmap_addr|shm_shmat|file_ioctl)' /sys/kernel/tracing/enabled_functions
}

restore() {
	echo 0 >"$second_cpu"
	"$VEXT_BPF_TOOL" unload
	eventually is_detached
	echo "$usual_preemption" >"$preemption"
	umount /sys/kernel/{debug,security,tracing}
	rm -rf "$scratch"
}

echo 0 >"$second_cpu"
mount -t debugfs debugfs /sys/kernel/debug
mount -t securityfs securityfs /sys/kernel/security
mount -t tracefs tracefs /sys/kernel/tracing
usual_preemption=$(sed 's/.*(\(.*\)).*/\1/' "$preemption")
trap restore EXIT
echo full >"$preemption"
