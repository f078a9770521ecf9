#!/bin/bash
# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
# scripts/test, on a project of three tests.
# shellcheck disable=SC2016 # the commands are for other shells
# shellcheck source=tests/scripts/expect.sh
. "${0%/*}/expect.sh"

unset CI VEXT_BUILD_DIR
cp -r "$scripts" "$scratch"
cd "$scratch"
: >scripts/packages.txt
cat >CMakeLists.txt <<'END'
cmake_minimum_required(VERSION 3.20)
project(sample NONE)
enable_testing()
add_test(NAME passes COMMAND echo "[${WORD}] [${VEXT_SANITIZE}]")
add_test(NAME fails COMMAND false)
add_test(NAME skips COMMAND sh -c "echo cannot run here: no reason; exit 77")
set_tests_properties(passes PROPERTIES LABELS native)
set_tests_properties(skips PROPERTIES SKIP_RETURN_CODE 77)
END

expect 8 scripts/test
expect 8 scripts/test -R nothing
expect 0 scripts/test -E fails
shows stdout 'skips was skipped: no reason'
expect 125 env CI=true scripts/test -E fails
shows stderr 'no test may be skipped'
expect 0 env CI=true scripts/test -DWORD=given -R passes -V
shows stdout '[given] []'
expect 0 scripts/test --sanitize address -V
shows stdout '[] [address,undefined]'
expect 125 scripts/test --sanitize memory

# Only what is missing from the chosen groups is installed, under the system's own names.
cat >scripts/packages.txt <<'END'
test present bash present
test absent-dev vext-absent absent-devel
test g++ bash gcc-c++ el8=gcc-toolset-12-gcc-c++
test debians-own - -
lint unwanted vext-unwanted unwanted
END
mkdir bin
cat >bin/apt-get <<'END'
#!/bin/sh
[ -e offline ] || printf '%s\n' "$@" >>installed
END
cp bin/apt-get bin/dnf
printf '#!/bin/bash\ngrep -qxF "${*: -1}" installed && echo installed\n' >bin/dpkg-query
printf '#!/bin/bash\ngrep -qxF "${*: -1}" installed\n' >bin/rpm
printf '#!/bin/sh\nexec "$@"\n' >bin/sudo
chmod +x bin/*
# provide VARIABLE=VALUE...: on a system whose os-release has these.
provide() {
	printf '%s\n' present g++ gcc-c++ debians-own >installed
	env PATH="$scratch/bin:$PATH" "$@" bash -euc '. scripts/lib/packages.sh
		os_release() { printenv "$1" || true; }
		provide_packages test; echo "went on with ${PATH%%:*}"' test
}
for system in ID=debian ID_LIKE='ubuntu debian'; do
	expect 0 provide "$system"
	is stderr 'test: installing with apt-get: absent-dev'
done
expect 0 provide ID=fedora
is stderr 'test: installing with dnf: absent-devel'
expect 0 provide ID=rocky ID_LIKE='rhel centos fedora' PLATFORM_ID=platform:el8
shows stderr 'installing with dnf: absent-devel gcc-toolset-12-gcc-c++'
is stdout 'went on with /opt/rh/gcc-toolset-12/root/usr/bin'

touch offline
for system in debian arch; do
	expect 125 provide ID=$system
	shows stderr 'VEXT_PACKAGES=skip: absent-dev'
	is stdout ''
done
expect 0 provide ID=arch VEXT_PACKAGES=skip
