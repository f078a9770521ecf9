# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
# Usage: scripts/test old-toolchain
#
# Builds the product with the oldest of everything that we claim: conda-forge's g++ 10 and CMake
# 3.18, the glibc 2.28 and Linux 4.18 headers of RHEL 8, and Debian 11's rdma-core 33. Then it runs
# the cache's tests, built as usual, on those libraries. It needs micromamba.
# shellcheck disable=SC2154 # scripts/test sets the variables
# shellcheck shell=bash

fetch_rdma_core() {
	download_begin bullseye
	unpack libibverbs1 libibverbs-dev libnl-3-200 libnl-route-3-200
	download_end
	sed -i -e "s|/usr|$PWD/usr|" -e '/^Requires/d' usr/lib/*/pkgconfig/libibverbs.pc
	# Libraries of headers alone, without the rest of this machine's headers.
	ln -s /usr/include/{boost,CLI,nlohmann} usr/include
}

(($# == 0)) || die "it takes no arguments"
provide_packages build demo test kernel

toolchain=$cache/old-toolchain rdma_core=$cache/rdma-core-33
conda_prefix "$toolchain" gxx_linux-64=10 sysroot_linux-64=2.28 cmake=3.18
cached "$rdma_core" fetch_rdma_core

old=$builds/old-toolchain compiler=$toolchain/bin/x86_64-conda-linux-gnu libraries=lib/x86_64-linux-gnu
CC=$compiler-gcc CXX=$compiler-g++ PKG_CONFIG_LIBDIR=$rdma_core/usr/$libraries/pkgconfig \
	LDFLAGS="-Wl,-rpath-link,$rdma_core/$libraries:$rdma_core/usr/$libraries" \
	"$toolchain/bin/cmake" -G Ninja -S "$top" -B "$old" --log-level=WARNING \
	-DCMAKE_BUILD_TYPE=None -DCMAKE_INCLUDE_PATH="$rdma_core/usr/include" -DCMAKE_BUILD_WITH_INSTALL_RPATH=ON \
	-DBUILD_TESTING=OFF -DVEXT_BUILD_TOOL=ON -DVEXT_BUILD_MAN=OFF -DVEXT_BUILD_PYTHON=OFF \
	-DVEXT_WERROR=ON >/dev/null
ninja -C "$old" -k 0

configure test
programs=(test-cache test-device test-matrix)
cmake --build "$build" --target "${programs[@]}"
export LD_LIBRARY_PATH=$old/lib
[[ $(ldd "$build/tests/bin/test-cache") == *"$old/lib/libibverbs-ext.so"* ]] || die "the tests use other libraries"
ctest --test-dir "$build" --output-on-failure --no-tests=error -R '^(cache|device|matrix)/userfaultfd$'
LD_LIBRARY_PATH+=:$rdma_core/usr/$libraries:$rdma_core/$libraries "$old/bin/vext" doctor
