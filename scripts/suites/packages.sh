# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
# Usage: scripts/test packages [--kernel 6.1|6.12] [FOLDER]
#
# Installs the Debian packages into a clean debootstrap root, where DKMS builds the module. It runs
# the autopkgtest there, boots the root in the guest, uses the packages as an ordinary user, and
# purges them. It needs root, and installs none of them on this machine.
#
#   --kernel 6.1|6.12  the guest's kernel (6.1)
#   FOLDER             has the packages; without it, scripts/package builds them first
# shellcheck disable=SC2154 # scripts/test sets the variables
# shellcheck shell=bash
. "$top/tests/packages/root.sh"

# field NAME: that field of each of our packages, one a line.
field() {
	local deb
	for deb in "${debs[@]}"; do
		dpkg-deb --field "$deb" "$1"
	done
}

# Installs what our packages and the autopkgtest declare, and nothing else, so that a dependency
# that is not declared is missed.
install_dependencies() {
	local wanted
	mapfile -t wanted < <(
		{ field Depends && sed -n 's/^Depends:\|^ //p' "$top/debian/tests/control"; } |
			tr , '\n' | sed 's/^ *//' |
			awk 'NR == FNR { ours[$1]; next } NF && !($1 in ours)' <(field Package) -
	)
	quietly in_root "$root" apt-get -qq satisfy "${wanted[@]}"
}

# Every name in the root, and what depmod and ldconfig know. DKMS makes a signing key at its first
# build, which is its own and serves every module.
inventory() {
	(cd "$root" && find . -path ./tmp -prune -o ! -path './var/lib/dkms/mok.*' -printf '%y %p %l\n') |
		LC_ALL=C sort
	cat "$root/usr/lib/modules/$release/modules.dep"
	in_root "$root" ldconfig -p
}

series=6.1 folder=
while (($#)); do
	case $1 in
	--kernel) (($# > 1)) || die "$1 needs a value" && series=$2 && shift ;;
	-*) die "unknown option '$1'; see --help" ;;
	*) [[ -z $folder ]] || die "only one folder may be given" && folder=$1 ;;
	esac
	shift
done
shopt -s nullglob
debs=("$folder"/*.deb)
[[ -z $folder ]] || ((${#debs[@]})) || die "there are no packages in '$folder'"
((EUID == 0)) || cannot_run "debootstrap and chroot need root"

provide_packages kernel guest root
use_kernel "$series"
if [[ -z $folder ]]; then
	"$top/scripts/package" --nocheck deb
	debs=("$builds"/packages/deb/*.deb)
fi
mapfile -t packages < <(field Package)

say "making a clean root"
use_root bookworm
# What the guest's agent needs, and what loads modules and names devices on a real machine.
in_root "$root" apt-get -qq update
quietly in_root "$root" apt-get -qq install iproute2 kmod systemd udev "linux-headers-$release"
install_dependencies
# A kernel's package would have done this.
quietly in_root "$root" depmod "$release"
inventory >"$work/before"

say "installing ${packages[*]}"
mkdir "$root/tmp/"{debs,source}
cp -- "${debs[@]}" "$root/tmp/debs"
tar -C "$top" -c --mode=a+rX debian/tests tests/install tests/packages | tar -C "$root/tmp/source" -x
quietly in_root "$root" dpkg --install --recursive /tmp/debs
in_root "$root" dkms status | grep "^ummunotify/.*, $release, .*: installed" ||
	{ cat "$work/log" && die "DKMS did not install the module"; }

say "running the autopkgtest"
# As under autopkgtest, anything on stderr is a failure.
if ! in_root "$root" setpriv --reuid=nobody --regid=nogroup --clear-groups \
	env -C /tmp/source AUTOPKGTEST_TMP="$(in_root "$root" runuser -u nobody -- mktemp -d)" \
	debian/tests/installed 2>"$work/stderr" || [[ -s $work/stderr ]]; then
	cat "$work/stderr"
	die "the autopkgtest failed"
fi

say "booting the root with Linux $release"
"$top/scripts/guest" --kernel "$series" --root "$root" --timeout 900 /tmp/source/tests/packages/boot

say "purging"
quietly in_root "$root" dpkg --purge "${packages[@]}"
inventory | diff "$work/before" - || die "purging did not leave the root as it was"
say "passed"
