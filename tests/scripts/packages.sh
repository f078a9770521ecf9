#!/bin/bash
# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
# What the scripts ask of each distribution's package manager, which is a stand-in here.
# shellcheck disable=SC2016 # the commands are for other shells
# shellcheck source=tests/scripts/expect.sh
. "${0%/*}/expect.sh"

command -v dpkg-deb >/dev/null || { echo "cannot run here: it needs dpkg-deb" && exit 77; }
unset CI VEXT_BUILD_DIR VEXT_PACKAGES CMAKE_PROGRAM_PATH
top=${scripts%/*}
cd "$scratch"
mkdir bin
cat >bin/apt-get <<'END'
#!/bin/bash
case " $* " in
*' download '*) cp "$SCRATCH/${*: -1}.deb" . ;;
*' install '*) printf '%s\n' "$@" >>"$SCRATCH/installed" ;;
esac
END
printf '#!/bin/bash\ngrep -qxF "${*: -1}" "$SCRATCH/installed" && echo installed\n' >bin/dpkg-query
printf '#!/bin/sh\nexit 1\n' >bin/rpm
printf '#!/bin/sh\nexec "$@"\n' >bin/sudo
printf '#!/bin/sh\necho "$@" >&2\nexit 1\n' >bin/debootstrap
chmod +x bin/*
touch installed
export PATH=$scratch/bin:$PATH SCRATCH=$scratch XDG_CACHE_HOME=$scratch/cache

# wanted GROUPS VARIABLE=VALUE...: what a new machine installs, if its os-release has these.
wanted() {
	expect 0 env "${@:2}" bash -euc '. "$0/lib/packages.sh"
		os_release() { printenv "$1" || true; }
		missing_packages $1' "$scripts" "$1"
}
names() {
	local name
	for name; do
		grep -qxF -- "$name" stdout || fail "it does not name $name"
	done
}
never_names() {
	local name
	for name; do
		! grep -qxF -- "$name" stdout || fail "it names $name"
	done
}

usual='build demo test kernel guest'
wanted "$usual" ID=fedora
names libseccomp glibc-static qemu-system-x86-core ibsim gcc-c++ python3
never_names libseccomp2 opensm -
wanted "$usual" ID=rhel PLATFORM_ID=platform:el8
names libseccomp gcc-toolset-12-gcc-c++ python3.11 dnf-plugins-core
never_names gcc-c++ qemu-system-x86-core ibsim apt opensm -
wanted "$usual" ID=rhel PLATFORM_ID=platform:el10
names gcc-c++ python3
never_names qemu-system-x86-core ibsim apt opensm -
wanted 'deb fuzz' ID=ubuntu UBUNTU_CODENAME=jammy
names dkms libclang-common-14-dev
never_names dh-dkms libclang-rt-dev
wanted 'deb fuzz' ID=ubuntu UBUNTU_CODENAME=noble
names dh-dkms libclang-rt-dev

# scripts/package installs every build dependency, of which the last choice counts here.
wanted 'build package deb demo test' ID=debian
# shellcheck disable=SC2046 # one name a word
names $(sed -n '/^Build-Depends:/,/^Standards/s/^\(Build-Depends:\)\? \+//p' "$top/debian/control" |
	sed -e 's/.*| //' -e 's/[ ,].*//' -e 's/-sequence//' -e 's/dh-python3/dh-python/' -e 's/-compat//')
never_names opensm
! grep -w opensm "$top/debian/control" "$top/redhat/verbs-ext.spec" || fail "a package build installs opensm"

# debootstrap gets a keyring, and the keyring gets installed.
wanted root ID=ubuntu
names debian-archive-keyring
expect 1 bash -ec '. "$0/tests/packages/root.sh"; make_root bookworm' "$top"
shows stderr --keyring=/usr/share/keyrings/debian-archive-keyring.gpg

# scripts/test unpacks opensm once and does not install it, and CMake finds it.
cp -r "$scripts" .
echo 'os_release() { [[ $1 != ID ]] || echo debian; }' >>scripts/lib/packages.sh
cat >CMakeLists.txt <<'END'
cmake_minimum_required(VERSION 3.20)
project(sample NONE)
enable_testing()
find_program(OPENSM opensm)
add_test(NAME opensm COMMAND cat ${OPENSM})
END
expect 125 scripts/test
shows stderr 'could not unpack opensm'
mkdir -p opensm/{DEBIAN,usr/sbin}
chmod 755 opensm/DEBIAN
printf '%s\n' 'Package: opensm' 'Version: 1' 'Architecture: all' >opensm/DEBIAN/control
install /dev/stdin opensm/usr/sbin/opensm <<<'the unpacked one'
expect 0 dpkg-deb --build opensm
for _ in downloaded cached; do
	expect 0 scripts/test -V
	shows stdout 'the unpacked one'
	rm -rf opensm.deb build
done
expect 0 cat installed
names libopensm-dev
never_names opensm
