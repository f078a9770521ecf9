#!/bin/bash
# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
# scripts/test, on a project of three tests.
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

# Only what is missing from the chosen groups is installed on Debian 12, or named elsewhere.
cat >scripts/packages.txt <<'END'
test bash bash
test vext-absent vext-absent
lint vext-unwanted vext-unwanted
END
mkdir bin
printf '#!/bin/sh\necho "apt-get $*"\n' >bin/apt-get
printf '#!/bin/sh\nexec "$@"\n' >bin/sudo
chmod +x bin/*
provide() {
	PATH=$scratch/bin:$PATH bash -ec ". scripts/lib/packages.sh
		is_debian_12() { $1; }; is_installed() { command -v \$1 >/dev/null; }
		provide_packages test" test
}
expect 0 provide true
is stderr 'test: installing with apt-get: vext-absent'
shows stdout 'install vext-absent'
expect 0 provide false
is stderr "test: please install your system's equivalents of Debian's: vext-absent"
is stdout ''
