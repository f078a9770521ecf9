# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
# shellcheck shell=bash
# Sees to it that the packages in scripts/packages.txt are there.
# shellcheck source=scripts/lib/common.sh
. "${BASH_SOURCE[0]%/*}/common.sh"

# Prints deb, rpm or other.
package_family() {
	case " $(os_release ID) $(os_release ID_LIKE) " in
	*' debian '* | *' ubuntu '*) echo deb ;;
	*' fedora '* | *' rhel '*) echo rpm ;;
	*) echo other ;;
	esac
}

os_release() {
	sed -n "s/^$1=//p" /etc/os-release 2>/dev/null | tr -d "\"'" || true
}

# Prints a name such as el8 or jammy, or nothing.
system_release() {
	local name
	name=$(os_release PLATFORM_ID)$(os_release UBUNTU_CODENAME)
	echo "${name#platform:}"
}

# name_on RELEASE USUAL_NAME [RELEASE=NAME...]
name_on() {
	local name=$2 exception
	for exception in "${@:3}"; do
		case ${exception%%=*} in "$1" | "${1%%[0-9]*}") name=${exception#*=} ;; esac
	done
	echo "$name"
}

probe() {
	case $1 in
	-) ;;
	pc:*) pkg-config --exists "${1#*:}" ;;
	h:*) c++ -E -x c++ - <<<"#include <${1#*:}>" ;;
	so:*) ldconfig -p | grep -F "${1#*:}" ;;
	py:*) /usr/bin/python3 -c "import ${1#*:}" ;;
	*) command -v "$1" ;;
	esac &>/dev/null
}

# missing_packages GROUP...: prints them, one a line.
missing_packages() {
	local family release group package sign rpm exceptions
	family=$(package_family) release=$(system_release)
	while read -r group package sign rpm exceptions; do
		[[ $group && " $* " == *" $group "* ]] || continue
		[[ $family != rpm ]] || package=$rpm
		# shellcheck disable=SC2086 # one exception a word
		package=$(name_on "$release" "$package" $exceptions)
		[[ $package != - ]] || continue
		case $family in
		deb) dpkg-query -W -f '${db:Status-Status}\n' "$package" 2>/dev/null | grep -qx installed ;;
		rpm) rpm -q --quiet --whatprovides "$package" ;;
		*) probe "$sign" ;;
		esac || echo "$package"
	done <"$top/scripts/packages.txt" | awk '!seen[$0]++'
}

# install_packages PACKAGE...: says why it cannot, and then fails.
install_packages() {
	local family as_root=()
	family=$(package_family)
	if [[ $family == other ]]; then
		say "this system's package names are not known, so those below are Debian's"
		return 1
	elif ((EUID != 0)); then
		command -v sudo >/dev/null || { say "this is not root, and there is no sudo" && return 1; }
		as_root=(sudo)
	fi

	if [[ $family == deb ]]; then
		say "installing with apt-get: $*"
		"${as_root[@]}" apt-get -qq update && "${as_root[@]}" env DEBIAN_FRONTEND=noninteractive \
			apt-get -qq -y -o DPkg::Lock::Timeout=300 --no-install-recommends install "$@"
	else
		say "installing with dnf: $*"
		# RHEL lacks some, and should still get the rest.
		"${as_root[@]}" dnf -q -y --setopt=strict=0 --setopt=install_weak_deps=False install "$@"
		[[ $(os_release ID) == fedora ]] || say "on RHEL, some packages need EPEL and CodeReady Builder"
	fi
}

# provide_packages GROUP...: installs what is missing, or else stops with the list.
provide_packages() {
	local missing
	mapfile -t missing < <(missing_packages "$@")
	if ((${#missing[@]})) && [[ ${VEXT_PACKAGES:-} != skip ]]; then
		install_packages "${missing[@]}" || true
		mapfile -t missing < <(missing_packages "$@")
		((${#missing[@]} == 0)) ||
			die "please install these, or go on without by VEXT_PACKAGES=skip: ${missing[*]}"
	fi
	# RHEL 8's own compiler knows no C++20.
	[[ $(system_release) != el8 ]] || PATH=/opt/rh/gcc-toolset-12/root/usr/bin:$PATH
}

# unpack_package PACKAGE: puts the files of the system's own package into the current folder.
unpack_package() {
	say "unpacking $1 into $PWD"
	if [[ $(package_family) == deb ]]; then
		apt-get -qq -o "APT::Sandbox::User=$(id -un)" download "$1" && dpkg-deb --extract ./*.deb .
	else
		# dnf checks a signature only when it installs.
		dnf -q download "$1" && rpmkeys --define '_pkgverify_level all' --checksig ./*.rpm &&
			rpm2archive - <"$(echo ./*.rpm)" | tar -xz
	fi || die "could not unpack $1: update the package lists, or go on without by VEXT_PACKAGES=skip"
}

# Lets CMake find the programs of the group "unpack" that this machine lacks.
provide_unpacked_packages() {
	local package folder
	[[ ${VEXT_PACKAGES:-} != skip && $(package_family) != other ]] || return 0
	for package in $(missing_packages unpack); do
		folder=$cache/unpacked/$(os_release ID)-$(os_release VERSION_ID)/$package
		cached "$folder" unpack_package "$package"
		export CMAKE_PROGRAM_PATH=$folder/usr/sbin:$folder/usr/bin${CMAKE_PROGRAM_PATH:+:$CMAKE_PROGRAM_PATH}
	done
}
