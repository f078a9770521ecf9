#!/bin/bash
# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
# Usage: pyverbs.sh VEXT
# Runs rdma-core's installed tests without the adapter and with it, and compares each one's result.
# shellcheck source=tests/preload/common.sh
. "$(dirname "$0")/common.sh"
vext=$1
installed=/usr/share/doc/rdma-core/tests
suites=(test_mr test_pd test_qpex test_fork)

if [ ! -f "$installed/run_tests.py" ]; then
	echo "rdma-core's tests are not in $installed"
	exit 77
fi
# The runner imports every test that it finds, which is slow.
mkdir "$work/tests"
for file in "$installed"/*.py*; do
	name=$(basename "$file" .gz)
	[[ $name != test_* || " ${suites[*]} " == *" ${name%.py} "* ]] || continue
	gzip -cdf "$file" >"$work/tests/$name"
done

# run NAME [PREFIX...]
run() {
	local name=$1
	shift
	"$@" /usr/bin/python3 "$work/tests/run_tests.py" -v --dev rxe0 --gid 1 "${suites[@]/#/tests.}" \
		>"$work/$name.log" 2>&1 || fail "$name: $(cat "$work/$name.log")"
	grep -vE '^(Ran [0-9]+ tests|vext: pid )' "$work/$name.log" >"$work/$name"
}

run plain
run cached "$vext" run --stats --cache-remote --
diff "$work/plain" "$work/cached" || fail "the results differ"
tail -n 4 "$work/cached.log"
(($(grep -c ' ok$' "$work/plain") >= 20)) || fail "too few tests ran: $(cat "$work/plain")"
asked=$(statistic registrations "$work/cached.log")
passed=$(statistic passed "$work/cached.log")
((passed < asked)) || fail "the cache was never used"
