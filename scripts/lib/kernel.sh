# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
# shellcheck shell=bash
# Debian's kernels in the cache folder, and modules built for them.
# shellcheck source=scripts/lib/common.sh
. "${BASH_SOURCE[0]%/*}/common.sh"
. "$top/scripts/lib/download.sh"

# use_kernel SERIES: sets $kernel to a folder with vmlinuz, headers/ and lib/modules/$release.
use_kernel() {
	local flavour
	case $1 in
	6.1) flavour=amd64 ;;
	6.12) flavour=6.12-amd64 ;;
	*) die "unknown kernel '$1': choose 6.1 or 6.12" ;;
	esac
	[[ $(uname -m) == x86_64 ]] || cannot_run "the guest's kernels are for x86_64"
	need_programs depmod xz
	kernel=$cache/kernels/$1
	cached "$kernel" fetch_kernel "$flavour"
	release=$(<"$kernel/release")
}

need_programs() {
	local program
	for program; do
		command -v "$program" >/dev/null ||
			cannot_run "$program is missing; scripts/packages.txt lists what is needed"
	done
}

fetch_kernel() {
	local image version parts part
	download_begin
	image=$(dependencies "linux-image-$1" linux-image-)
	version=${image#linux-image-}
	parts=$(dependencies "linux-headers-$version" 'linux-\(headers\|kbuild\)-')
	say "downloading Linux $version and its headers into $PWD"

	# These drivers are most of the package, and the guest has none of their hardware.
	unpack "$image" --exclude='*/kernel/sound' \
		--exclude='*/kernel/drivers/'{gpu,media,net/ethernet,net/wireless,scsi,usb}
	for part in "linux-headers-$version" $parts; do
		unpack "$part" --exclude='*/lib/modules'
	done
	download_end

	[[ -d lib/modules ]] || ln -s usr/lib lib
	depmod -b . "$version"
	ln -s "boot/vmlinuz-$version" vmlinuz
	ln -s "usr/src/linux-headers-$version" headers
	# Debian's Makefile expects to be installed.
	sed -i "s|/usr/src/|\$(dir \$(realpath \$(dir \$(lastword \$(MAKEFILE_LIST)))))|" headers/Makefile
	echo "$version" >release
}

# kbuild FOLDER [MAKE_ARGUMENT...]: builds the modules in FOLDER for $kernel. BTF is left out, as
# it would need pahole and the kernel's own vmlinux.
kbuild() {
	env -u MAKEFLAGS make -s -j"$(nproc)" -C "$kernel/headers/" M="$1" KCFLAGS=-Werror \
		CONFIG_DEBUG_INFO_BTF_MODULES= "${@:2}" modules
}

# The module's sources, without what a build in the source tree leaves there.
module_sources() {
	(cd "$top" && find kernel kernel-uapi -type f \
		\( -name '*.[ch]' -o -name Kbuild -o -name Makefile \) ! -name '*.mod.c' | sort)
}

copy_module_sources() {
	module_sources | tar -C "$top" -c -T - | tar -x
}

# use_module: sets $module to ummunotify.ko, built for $kernel from the sources as they are now.
use_module() {
	local digest
	need_programs make gcc
	digest=$(module_sources | (cd "$top" && xargs -d '\n' sha256sum) | sha256sum)
	module=$cache/modules/$release-${digest:0:20}
	cached "$module" build_module
	module+=/kernel/ummunotify.ko
}

build_module() {
	copy_module_sources
	# -Werror does not reach modpost and objtool, so their warnings are looked for.
	if ! kbuild "$PWD/kernel" >build.log 2>&1 || grep -qi 'warning:' build.log; then
		cat build.log
		die "the module does not build cleanly for Linux $release"
	fi
}
