# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
# shellcheck shell=bash
# A minimal Debian 12 that has never seen our packages, and commands inside a copy of it.
# shellcheck source=scripts/lib/kernel.sh
. "${BASH_SOURCE[0]%/*}/../../scripts/lib/kernel.sh"

# What the guest's agent needs, and what loads modules and names devices on a real machine.
readonly system_packages=(iproute2 kmod systemd udev)

# in_root ROOT COMMAND...: the mounts and processes have namespaces of their own, so they end with
# the command. All roots share their downloads.
in_root() {
	mkdir -p "$cache/archives"
	# shellcheck disable=SC2016 # for the inner shell to expand
	unshare --mount --pid --kill-child --mount-proc="$1/proc" \
		sh -c 'mount --bind "$0" "$1/var/cache/apt/archives" && exec chroot "$@"' "$cache/archives" \
		"$1" env -i PATH=/usr/sbin:/usr/bin LC_ALL=C.UTF-8 DEBIAN_FRONTEND=noninteractive "${@:2}"
}

# Prints the machine's sources of Debian 12 itself, as "URI SUITE".
debian_sources() {
	download_begin
	# shellcheck disable=SC2016 # apt's own placeholders
	private_apt apt-get indextargets --format '$(REPO_URI) $(CODENAME)' \
		'Identifier: Packages' 'Origin: Debian' 'Component: main' | grep ' bookworm' | sort -u ||
		cannot_run "this machine's package sources are not Debian 12's"
	download_end
}

make_root() {
	local mirror proxy=
	debian_sources >sources
	mirror=$(sed -n '/ bookworm$/{s///p;q}' sources)
	eval "$(apt-config shell proxy Acquire::http::Proxy)"
	say "making a Debian 12 root in $PWD"
	mkdir -p "$cache/archives"
	env ${proxy:+"http_proxy=$proxy"} debootstrap --variant=minbase --include=ca-certificates \
		--cache-dir="$cache/archives" bookworm root "$mirror" >log || { cat log && false; }

	sed 's/.*/deb & main/' sources >root/etc/apt/sources.list
	cat >root/etc/apt/apt.conf.d/90test <<-END
		APT::Install-Recommends "false";
		Acquire::Languages "none";
		Acquire::Retries "3";
		Dpkg::Use-Pty "false";
		Dpkg::Options:: "--force-unsafe-io";
		$(apt-config dump Acquire | grep -i '::proxy' || true)
	END
	printf '#!/bin/sh\nexit 101\n' | install /dev/stdin root/usr/sbin/policy-rc.d
	in_root "$PWD/root" apt-get -qq update
	in_root "$PWD/root" apt-get -qq install "${system_packages[@]}" "linux-headers-$release" >log ||
		die "the headers of Linux $release did not install; if Debian has dropped them, delete $kernel"
}

# copy_root FOLDER: fills it with a fresh root that has the headers of the guest's kernel.
copy_root() {
	local original=$cache/roots/$release
	cached "$original" make_root
	cp -a --reflink=auto "$original/root" "$1"
}
