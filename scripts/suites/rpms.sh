# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
# Usage: scripts/test rpms [FOLDER]
#
# Installs the RPMs with rpm into a clean root of Debian 12, which supplies what they depend on. It
# compiles the example from them, runs it in the guest under their module, and removes them. It
# needs root, and installs none of them on this machine.
#
#   FOLDER  has the packages; without it, scripts/package builds them first
# shellcheck disable=SC2154 # scripts/test sets the variables
# shellcheck shell=bash
. "$top/tests/packages/root.sh"

(($# <= 1)) || die "only one folder may be given"
(($#)) || "$top/scripts/package" --nocheck rpm
folder=${1:-$builds/packages/rpm}
compgen -G "$folder/*.rpm" >/dev/null || die "there are no packages in '$folder'"

provide_packages kernel guest root
use_kernel 6.1
use_root bookworm
in_root "$root" apt-get -qq update
quietly in_root "$root" apt-get -qq install rpm dkms gcc libc6-dev pkgconf iproute2 kmod \
	ibverbs-providers librdmacm-dev "linux-headers-$release"
echo /usr/lib64 >"$root/etc/ld.so.conf.d/rpm.conf"
mkdir "$root/rpms"
find "$folder" -name '*.rpm' ! -name '*.src.rpm' -exec cp -t "$root/rpms" {} +

say "installing"
quietly in_root "$root" sh -c 'rpm --install --nodeps /rpms/*.rpm && ldconfig'
# The root has the headers of the guest's kernel, and not of the one that is running.
[[ $(uname -r) == "$release" ]] || grep -q 'the module was not built' "$work/log" ||
	die "a DKMS build that failed did not say so"
quietly in_root "$root" dkms autoinstall -k "$release"
# shellcheck disable=SC2016 # for the inner shell to expand
in_root "$root" PKG_CONFIG_PATH=/usr/lib64/pkgconfig sh -c 'cc -D_GNU_SOURCE -o /demo \
	/usr/share/doc/libibverbs-ext-devel*/examples/*.c $(pkg-config --cflags --libs libibverbs-ext librdmacm)'

say "running the example"
# shellcheck disable=SC2016 # likewise
"$top/scripts/guest" --cpus 1 --root "$root" VEXT_MONITOR=ummunotify \
	sh -c 'insmod "$(find /lib/modules -name "ummunotify.ko*")" && /demo && vext doctor'

say "removing"
# shellcheck disable=SC2016 # likewise
quietly in_root "$root" sh -c 'rpm --erase --nodeps $(rpm --query --all)'
! find "$root/usr" -name '*ummunotify*' -o -name '*ibverbs-ext*' | grep . || die "those were left behind"
say "passed"
