# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
# shellcheck shell=bash
# Starts jobs of two ranks on the guest's Soft-RoCE device.
# shellcheck source=tests/preload/common.sh
. "${BASH_SOURCE[0]%/*}/../preload/common.sh"

[[ ${VEXT_GUEST:-} ]] || fail "this mounts over a file of /proc, and so runs only in the guest"
export OMPI_ALLOW_RUN_AS_ROOT=1 OMPI_ALLOW_RUN_AS_ROOT_CONFIRM=1 HOME=$work TMPDIR=$work
chmod 1777 "$work"
ulimit -l unlimited
# libfabric searches this for GPU support, which takes seconds under emulation.
mount --bind /dev/null /proc/kallsyms
trap 'umount /proc/kallsyms; rm -rf "$work"' EXIT

# The build may be in root's home, so this user may read every file.
as_user=(setpriv --reuid=nobody --regid=nogroup --clear-groups --inh-caps=+dac_read_search
	--ambient-caps=+dac_read_search)

# Even small messages go straight from the program's buffer, and so through the stack's cache.
export UCX_TLS=rc_v,ud_v,self UCX_NET_DEVICES=rxe0:1 UCX_IB_GID_INDEX=1 UCX_RNDV_THRESH=4096 \
	UCX_RNDV_SCHEME=get_zcopy UCX_UD_VERBS_ETH_DGID_CHECK=n
# UCX must leave the huge pages to the tests.
export UCX_ALLOC_PRIO=mmap,heap UCX_IB_ALLOC=mmap,heap
export FI_PROVIDER=verbs,ofi_rxm FI_VERBS_IFACE=rdma0 FI_UNIVERSE_SIZE=4 \
	FI_OFI_RXM_BUFFER_SIZE=4096 FI_OFI_RXM_SAR_LIMIT=4096

export UCX_WARN_UNUSED_ENV_VARS=n
export -p | grep -E ' (UCX_|FI_|OMPI_ALLOW_|TMPDIR=)' | sed 's/^declare -x/export/' >"$work/site"

# launcher ucx|libfabric|uct [PREFIX]: sets $launcher to the words that start two ranks on that stack,
# with the MPI that is installed there. Open MPI starts them on "another node".
launcher() {
	local bin=${2:-/usr}/bin ssh
	ssh=$(realpath "${BASH_SOURCE[0]%/*}/ssh")
	if [[ ! -x $bin/ompi_info ]]; then
		launcher=("$bin/mpiexec" -launcher ssh -launcher-exec "$ssh" -hosts far -iface lo -n 2
			-genv MPIR_CVAR_NOLOCAL 1 -genv MPIR_CVAR_CH4_NETMOD "${1/libfabric/ofi}"
			-genv MPIR_CVAR_CH4_OFI_ENABLE_HMEM 0 -genv FI_PROVIDER 'verbs;ofi_rxm')
		return
	fi
	launcher=("$bin/mpirun" -np 2 --oversubscribe --bind-to none --mca mpi_yield_when_idle 1
		--mca plm_rsh_agent "$ssh" --host far:2)
	case $1 in
	ucx) launcher+=(--mca btl self --mca pml ucx --mca pml_ucx_tls any --mca pml_ucx_devices any
		--mca mtl '^ofi,psm,psm2') ;;
	libfabric) launcher+=(--mca btl self --mca pml cm --mca mtl ofi
		--mca mtl_ofi_provider_include 'verbs;ofi_rxm') ;;
	uct) launcher+=(--mca pml ob1 --mca btl 'self,uct' --mca btl_uct_memory_domains rxe0
		--mca btl_uct_transports 'rc_verbs,ud_verbs') ;;
	esac
}

# logged COMMAND...: runs it as a user, leaves what it prints in $work/log, and shows that.
logged() {
	"${as_user[@]}" timeout 120 "$@" 2>&1 | tee "$work/log" | sed '/^library /d'
}

# expect_lines COUNT PATTERN
expect_lines() {
	[ "$(grep -ciE "$2" "$work/log")" = "$1" ] || fail "there are not $1 lines like: $2"
}
