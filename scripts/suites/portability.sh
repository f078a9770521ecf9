# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
# Usage: scripts/test portability [--cross]
#
# Builds the library and its plugins with clang against conda-forge's current rdma-core, which
# micromamba fetches, and runs the cache's tests on the result.
#
#   --cross  also compile them for arm64 and ppc64el
# shellcheck disable=SC2154 # scripts/test sets the variables
# shellcheck shell=bash

groups=() targets=()
case $#:${1:-} in
0:) ;;
1:--cross) groups=(cross) targets=(aarch64-linux-gnu powerpc64le-linux-gnu) ;;
*) die "unknown arguments; see --help" ;;
esac
provide_packages build demo test "${groups[@]}"

rdma_core=$cache/rdma-core
conda_prefix "$rdma_core" rdma-core
export PKG_CONFIG_PATH=$rdma_core/lib/pkgconfig
say "libibverbs $(pkg-config --modversion libibverbs), clang $(clang -dumpversion)"

CC=clang CXX=clang++ configure portability -DCMAKE_BUILD_TYPE=None -DVEXT_WERROR=ON
cmake --build "$build" --target test-cache
libraries=$(ldd "$build/tests/bin/test-cache")
[[ $libraries == *"$rdma_core/lib/libibverbs.so"* ]] || die "the build uses another libibverbs"
ctest --test-dir "$build" --output-on-failure --no-tests=error -R '^cache/userfaultfd$'

# The headers of libibverbs and Boost are the same for every architecture.
for target in "${targets[@]}"; do
	say "compiling for $target"
	find "$top"/{verbs-ext,providers,settings} -name '*.cpp' -print0 | xargs -0 -n 1 -P "$(nproc)" \
		clang++ "--target=$target" -std=c++20 -Wall -Wextra -Werror -Wno-missing-field-initializers \
		-fPIC -S -o /dev/null '-DVEXT_PLUGIN_SUBDIR=""' -I "$top" -I "$build/include" \
		-I "$top/providers/mr-cache" -I "$top/providers/mmu-notify" \
		-idirafter /usr/include
done
