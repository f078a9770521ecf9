#!/bin/bash
# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
# Usage: run.sh BUILD_FOLDER
# The command line of `vext run`.
# shellcheck disable=SC2016 # the programs that are run expand their own variables
# shellcheck source=tests/preload/common.sh
. "$(dirname "$0")/common.sh"
build=$(realpath "$1")
vext=$build/bin/vext
adapter=libibverbs-ext/adapters/libvext-preload.so

# copy_to FOLDER: the libraries, without the adapter for libfabric.
copy_to() {
	mkdir -p "$1/libibverbs-ext/adapters"
	cp -a "$build"/lib/libibverbs-ext.so* "$1"
	cp "$build"/lib/libibverbs-ext/*.so "$1/libibverbs-ext"
	cp "$build/lib/$adapter" "$build"/lib/libibverbs-ext/adapters/*ucx* "$1/libibverbs-ext/adapters"
}

# from FOLDER ARGUMENT...: runs vext on that folder's library, whatever is in the folder's name.
from() {
	ln -sfn "$1" "$work/link"
	LD_LIBRARY_PATH=$work/link "$vext" "${@:2}"
}

expect 7 '' "$vext" run -- sh -c 'exit 7'
expect 0 '<><a b><--><--stats><\[x,y\]><$HOME><--help>' \
	"$vext" run -- printf '<%s>' '' 'a b' -- --stats '[x,y]' '$HOME' --help
expect 0 '<--stats><--json><\[x,y\]><--><-h>' "$vext" run printf '<%s>' --stats --json '[x,y]' -- -h
"$vext" run -- sh -c 'echo $$' >"$work/pid" &
wait $!
[ "$(cat "$work/pid")" = $! ] || fail "the program did not replace vext"

touch "$work/plain"
expect 127 '*cannot run*No such file*' "$vext" run -- "$work/missing"
expect 127 '*cannot run*' "$vext" run -- ''
expect 126 '*cannot run*Permission denied*' "$vext" run -- "$work/plain"
expect 126 '*cannot run*' "$vext" run -- "$work"
expect 2 '*program is required*' "$vext" run --stats --
expect 2 '*--remote*' "$vext" run --remote -- true
expect 2 '*does not go with*--libfabric*' "$vext" run --libfabric --cache-remote -- true
expect 0 '*outlive ibv_dereg_mr*' "$vext" run --help

expect 0 "libm.so.6:$build/lib/$adapter" \
	env LD_PRELOAD=libm.so.6 "$vext" run -- "$vext" run -- printenv LD_PRELOAD
expect 0 1 "$vext" run --cache-remote -- printenv VEXT_PRELOAD_CACHE_REMOTE
expect 1 '' env VEXT_PRELOAD_CACHE_REMOTE=1 "$vext" run -- printenv VEXT_PRELOAD_CACHE_REMOTE

# A program that never registers has no more threads, descriptors or output.
expect 0 "$(ls /proc/self/fd 2>&1)" "$vext" run --stats -- ls /proc/self/fd
expect 0 $'Threads:\t1' "$vext" run --stats -- grep Threads /proc/self/status

adapters='*/libvext-ucx-preload.so'
[ ! -e "$build/lib/${adapter%/*}/libvext-libfabric-preload.so" ] || adapters+=':*/libvext-libfabric-preload.so'
expect 0 "$adapters" "$vext" run --mpi --ucx --strict -- printenv LD_PRELOAD
expect 0 '' "$vext" run --mpi --stats -- sh -c /bin/true

# A static program takes no adapter, so its stacks' caches are turned off.
cc -static -x c -o "$work/static" - <<<'int puts(const char *); char *getenv(const char *);
	int main(void) { puts(getenv("UCX_RCACHE_ENABLE")); puts(getenv("FI_MR_CACHE_MONITOR"));
		puts(getenv("FI_EFA_MR_CACHE_ENABLE")); }'
expect 0 $'*turned off*linked statically\nnO\ndisabled\nnO' "$vext" run --mpi -- "$work/static"
expect 1 '*linked statically' env PATH="$work" "$vext" run --strict -- static
# execvp passes over a folder and a file that is not executable, and takes an empty entry for ".".
mkdir -p "$work/with-folder/static" "$work/with-data"
touch "$work/with-data/static"
for path in "$work/with-folder:$work" "$work/with-data:$work" /nonexistent: ''; do
	expect 1 '*linked statically' env -C "$work" PATH="$path" "$vext" run --strict -- static
done
expect 0 '' "$vext" run --strict -- "$(ldd /bin/true | grep -o '/[^ ]*/ld[^ ]*')" /bin/true

copy_to "$work/a b"
expect 0 "*$work/a b/$adapter*" from "$work/a b" run -- grep -F adapters /proc/self/maps
expect 1 "*libvext-libfabric-preload.so*headers of libfabric*" from "$work/a b" run --libfabric -- true
expect 0 'disabled' from "$work/a b" run --mpi --strict -- printenv FI_MR_CACHE_MONITOR
for name in 'a:b' 'a b;c' '$LIB'; do
	copy_to "$work/$name"
	expect 1 '*would misread*' from "$work/$name" run -- true
done

copy_to "$work/both"
theirs=$work/both/libibverbs-ext/adapters/libvext-libfabric-preload.so
mv "$work/both/$adapter" "$theirs"
expect 0 "$theirs" from "$work/both" run --libfabric -- printenv LD_PRELOAD
expect 1 '*cannot preload*libvext-preload.so*' from "$work/both" run -- true
