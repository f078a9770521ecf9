# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
# shellcheck shell=bash
# Minimal roots of Debian that have never seen this project, and commands inside a copy of one.
# shellcheck source=scripts/lib/common.sh
. "${BASH_SOURCE[0]%/*}/../../scripts/lib/common.sh"
# shellcheck source=scripts/lib/download.sh
. "$top/scripts/lib/download.sh"

# in_root ROOT COMMAND...: the mounts and processes have namespaces of their own, so they end with
# the command. All roots share their downloads, so only one at a time can run apt-get. Under chroot,
# the command could make no user namespace.
in_root() {
	mkdir -p "$cache/archives"
	# shellcheck disable=SC2016 # for the inner shell to expand
	unshare --mount --pid --kill-child sh -ec 'mount --rbind "$1" "$1"; cd "$1"; shift
		mount --bind "$0" var/cache/apt/archives; mount -t proc proc proc
		mount --rbind /dev dev; mount --rbind /sys sys
		pivot_root . .; umount -l .; cd /; exec "$@"' "$cache/archives" \
		"$1" env -i HOME=/root PATH=/usr/sbin:/usr/bin:/sbin:/bin LC_ALL=C.UTF-8 \
		DEBIAN_FRONTEND=noninteractive "${@:2}"
}

# make_root SUITE
make_root() {
	local proxy='' suites=("$1")
	# The guest's kernels come from there.
	[[ $1 != bookworm ]] || suites+=(bookworm-security)
	eval "$(apt-config shell proxy Acquire::http::Proxy)"
	say "making a root of Debian $1 in $PWD"
	mkdir -p "$cache/archives"
	# Unless it is told of a keyring, debootstrap goes on without one, and runs what it got as root.
	env ${proxy:+"http_proxy=$proxy"} debootstrap --keyring="$debian_keyring" --variant=minbase \
		--include=ca-certificates --cache-dir="$cache/archives" \
		"$1" root "$(debian_mirror)" >log || { cat log && false; }

	debian_sources "${suites[@]}" >root/etc/apt/sources.list
	cat >root/etc/apt/apt.conf.d/90test <<-END
		APT::Install-Recommends "false";
		Acquire::Languages "none";
		Acquire::Retries "3";
		Dpkg::Use-Pty "false";
		Dpkg::Options:: "--force-unsafe-io";
		$(apt-config dump Acquire | grep -i '::proxy' || true)
	END
	printf '#!/bin/sh\nexit 101\n' | install /dev/stdin root/usr/sbin/policy-rc.d
}

# use_root SUITE: sets $root to a fresh one, inside the folder $work. Both go when the script ends.
use_root() {
	((EUID == 0)) || cannot_run "debootstrap needs root"
	cached "$cache/roots/$1" make_root "$1"
	# Beside the cached root, where a copy may be cheap.
	work=$(mktemp -d "$cache/root.XXXXXX")
	trap 'rm -rf --one-file-system "$work"' EXIT
	root=$work/root
	umask 022
	cp -a --reflink=auto "$cache/roots/$1/root" "$root"
}

quietly() {
	"$@" >"$work/log" 2>&1 || { cat "$work/log" && die "failed: $*"; }
}
