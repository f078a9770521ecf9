# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
# shellcheck shell=bash
# Starts jobs of two ranks on the guest's Soft-RoCE device.
# shellcheck source=tests/preload/common.sh
. "${BASH_SOURCE[0]%/*}/../preload/common.sh"

[[ ${VEXT_GUEST:-} ]] || fail "this changes the host's name, and so runs only in the guest"
hostname guest
export OMPI_ALLOW_RUN_AS_ROOT=1 OMPI_ALLOW_RUN_AS_ROOT_CONFIRM=1 HOME=$work
chmod 1777 "$work"
ulimit -l unlimited

# The build may be in root's home, so this user may read every file.
as_user=(setpriv --reuid=nobody --regid=nogroup --clear-groups --inh-caps=+dac_read_search
	--ambient-caps=+dac_read_search)

# Even small messages go straight from the program's buffer, and so through the stack's cache.
export UCX_TLS=rc_v,ud_v,self UCX_NET_DEVICES=rxe0:1 UCX_IB_GID_INDEX=1 UCX_RNDV_THRESH=4096 \
	UCX_RNDV_SCHEME=get_zcopy UCX_UD_VERBS_ETH_DGID_CHECK=n UCX_WARN_UNUSED_ENV_VARS=n
# UCX must leave the huge pages to the tests.
export UCX_ALLOC_PRIO=mmap,heap UCX_IB_ALLOC=mmap,heap
export FI_PROVIDER=verbs,ofi_rxm FI_VERBS_IFACE=rdma0 FI_UNIVERSE_SIZE=4 \
	FI_OFI_RXM_BUFFER_SIZE=4096 FI_OFI_RXM_SAR_LIMIT=4096

# job ucx|libfabric COMMAND...: VEXT_TEST_STACK_PATH names a folder with other copies of the stacks.
job() {
	local options=(--mca pml cm --mca mtl ofi --mca mtl_ofi_provider_include 'verbs;ofi_rxm')
	[[ $1 != ucx ]] || options=(--mca pml ucx --mca pml_ucx_tls any --mca pml_ucx_devices any
		--mca mtl '^ofi,psm,psm2')
	"${as_user[@]}" mpirun -np 2 --oversubscribe --bind-to none --mca mpi_yield_when_idle 1 --mca btl self \
		"${options[@]}" -x "LD_LIBRARY_PATH=${VEXT_TEST_STACK_PATH:-}" "${@:2}"
}
