# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
# shellcheck shell=bash
# Debian's kernels in the cache folder, and modules built for them.
# shellcheck source=scripts/lib/common.sh
. "${BASH_SOURCE[0]%/*}/common.sh"
. "$top/scripts/lib/download.sh"

# use_kernel SERIES: sets $kernel to a folder with vmlinuz, headers/ and lib/modules/$release.
use_kernel() {
	local suites
	case $1 in
	5.10) suites=(bullseye) ;;
	6.1 | 6.12) suites=(bookworm bookworm-security) ;;
	7.3) suites=(trixie trixie-backports) ;;
	*) die "unknown kernel '$1': choose 5.10, 6.1, 6.12 or 7.3" ;;
	esac
	[[ $(uname -m) == x86_64 ]] || cannot_run "the guest's kernels are for x86_64"
	need_programs depmod xz
	kernel=$cache/linux/$1
	cached "$kernel" fetch_kernel "$1" "${suites[@]}"
	release=$(<"$kernel/release")
}

need_programs() {
	local program
	for program; do
		command -v "$program" >/dev/null ||
			cannot_run "$program is missing; scripts/packages.txt lists what is needed"
	done
}

# fetch_kernel SERIES SUITE...: a kernel's headers want the compiler of their own release of Debian.
# Where this machine lacks that, the folder becomes a root that has it.
fetch_kernel() {
	local image version parts
	download_begin "${@:2}"
	image=$(newest "linux-image-${1/./\\.}\\.[0-9]+(-[0-9]+|\\+deb[0-9]+)-amd64")
	version=${image#linux-image-}
	if [[ $2 == bookworm ]] && command -v gcc-12 >/dev/null; then
		parts=$(dependencies "linux-headers-$version" 'linux-\(headers\|kbuild\)-')
	else
		parts=$(with_dependencies "linux-headers-$version" bash binutils coreutils dash grep make mawk sed)
	fi
	say "downloading Linux $version and its headers into $PWD"

	mkdir -p usr/{bin,lib,lib64} dev mnt proc tmp
	ln -s usr/{bin,lib,lib64} .
	ln -s mawk bin/awk
	touch dev/null
	# shellcheck disable=SC2046,SC2086 # one package a word
	unpack "$image" $(dependencies "$image" 'linux-\(binary\|modules\)-') "linux-headers-$version" $parts
	download_end

	depmod -b . "$version"
	ln -s "$(find boot usr/lib/modules -type f -name 'vmlinuz*' -print -quit)" vmlinuz
	ln -s "usr/src/linux-headers-$version" headers
	# Debian's Makefile expects to be installed.
	sed -i "s|/usr/src/|\$(dir \$(realpath \$(dir \$(lastword \$(MAKEFILE_LIST)))))|" headers/Makefile
	echo "$version" >release
}

# kbuild FOLDER [MAKE_ARGUMENT...]: builds the modules in FOLDER, which is in the current one, for
# $kernel. BTF is left out, as it would need the kernel's own vmlinux.
kbuild() {
	local make=(make -s -j"$(nproc)" KCFLAGS=-Werror CONFIG_DEBUG_INFO_BTF_MODULES= "${@:2}")
	if [[ ! -e $kernel/bin/make ]]; then
		env -u MAKEFLAGS "${make[@]}" -C "$kernel/headers/" M="$PWD/$1" modules
		return
	fi
	# shellcheck disable=SC2016 # for the inner shell to expand
	unshare --map-root-user --mount sh -ec 'mount --bind . "$0/mnt"; mount -t tmpfs tmpfs "$0/tmp"
		mount --bind /dev/null "$0/dev/null"; mount --rbind /proc "$0/proc"
		exec chroot "$0" "$@"' "$kernel" \
		env -i PATH=/usr/bin "${make[@]}" -C /headers/ M="/mnt/$1" modules
}

# The module's sources, without what a build in the source tree leaves there.
module_sources() {
	(cd "$top" && find kernel kernel-uapi -type f \
		\( -name '*.[ch]' -o -name Kbuild -o -name Makefile \) ! -name '*.mod.c' ! -name features.h | sort)
}

copy_module_sources() {
	module_sources | tar -C "$top" -c -T - | tar -x
}

# use_module: sets $module to ummunotify.ko, built for $kernel from the sources as they are now.
use_module() {
	local digest
	need_programs make
	digest=$(module_sources | (cd "$top" && xargs -d '\n' sha256sum) | sha256sum)
	module=$cache/modules/$release-${digest:0:20}
	cached "$module" build_module
	module+=/kernel/ummunotify.ko
}

build_module() {
	copy_module_sources
	# -Werror does not reach modpost and objtool, so their warnings are looked for.
	if ! kbuild kernel >build.log 2>&1 || grep -qi 'warning:' build.log; then
		cat build.log
		die "the module does not build cleanly for Linux $release"
	fi
}
