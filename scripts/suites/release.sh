# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
# Usage: scripts/test release [COMMIT]
#
# Builds a release, by default the one in tests/abi/release, and crosses it with this tree:
#
#   its test programs, demo, plugin and Python tests  on our libraries
#   its test programs and libraries                   on our module
#   our test programs and libraries                   on its module
# shellcheck disable=SC2317 # "cached" calls the build
# shellcheck disable=SC2154 # scripts/test sets the variables
# shellcheck shell=bash

(($# <= 1)) || die "it takes one commit at most"
commit=$(git -C "$top" rev-parse --verify --end-of-options "${1:-$(<"$top/tests/abi/release")}^{commit}")

build_release() {
	git -C "$top" archive "$commit" | tar -x
	# Its tests load the module again, and then open it as a user.
	sed -i '/SYS_finit_module/a chmod(device_path, 0444);' tests/module/resources.cpp
	cmake -G Ninja -B build --log-level=WARNING -DCMAKE_BUILD_TYPE=None -DVEXT_BUILD_TOOL=OFF >/dev/null
	cmake --build build --target test-cache test-cache-verbs test-notify module-behaviour \
		vext-demo example-topology example-where
}

provide_packages build demo test kernel guest
old=$cache/releases/$commit
cached "$old" build_release
configure test
cmake --build "$build"
use_kernel 6.12
top=$old use_module
old_module=$module

guest=("$top/scripts/guest" --keep --kernel 6.12 --cpus 1 --timeout 900)
# The old tests count on every buffer being kept, also with a registrar that pins nothing.
ours=("LD_LIBRARY_PATH=$build/lib" VEXT_MR_CACHE_ADMISSION=off)
old_tests=$old/build/tests/bin
[[ $(env "${ours[@]}" ldd "$old_tests/test-cache") == *"$build/lib/libibverbs-ext.so"* ]] ||
	die "the release's programs do not load our library"

cache_cases=("$top/tests/abi/released-cases" "$old_tests/test-cache" "$old"/tests/cache/{arguments,eviction,hits,lifetime}.cpp)
notify_cases=("$top/tests/abi/released-cases" "$old_tests/test-notify" "$old/tests/notify/channels.cpp")
stage "its test-cache, userfaultfd" env "${ours[@]}" VEXT_MONITOR=userfaultfd "${cache_cases[@]}"
stage "its test-notify, userfaultfd" env "${ours[@]}" VEXT_MONITOR=userfaultfd "${notify_cases[@]}"
stage "its test-notify, our module" "${guest[@]}" --module "${ours[@]}" "${notify_cases[@]}"
stage "its test-cache-verbs, our module" "${guest[@]}" --module "${ours[@]}" "$old_tests/test-cache-verbs"
stage "its demo" "${guest[@]}" --module "LD_LIBRARY_PATH=$build/lib" "$old/build/bin/vext-demo"
# shellcheck disable=SC2016 # for the guest's shell to expand
stage "its plugin" "${guest[@]}" "${ours[@]}" \
	"IBV_EXT_PATH=$(dirname "$(find "$old/build" -name '*topology.so')")" \
	sh -c '"$0" "$VEXT_GUEST_ADDR"' "$(find "$old/build" -type f -name example-where)"
# test_read and test_write count on a remote key that outlives its put.
stage "its Python tests" "${guest[@]}" --module "PYTHONPATH=$build/python" VEXT_MR_CACHE_ADMISSION=off \
	VEXT_MONITOR=ummunotify /usr/bin/python3 -B "$old/tests/python/run_tests.py" --dev rxe0 test_traffic test_lifetime \
	-k '*.test_[!rw]*'

stage "its libraries, our module" "${guest[@]}" --module VEXT_MONITOR=ummunotify "$old_tests/test-cache"
stage "its tests of the module" "${guest[@]}" --module --cpus 2 "$old_tests/module-behaviour"
# shellcheck disable=SC2016 # likewise
stage "our libraries, its module" "${guest[@]}" VEXT_MONITOR=ummunotify \
	sh -c 'insmod "$0" && "$1"' "$old_module" "$build/tests/bin/test-cache"
finish_stages
