# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
# shellcheck shell=bash
# The scripts' build folders.
# shellcheck source=scripts/lib/packages.sh
. "${BASH_SOURCE[0]%/*}/packages.sh"

builds=$(realpath -m "${VEXT_BUILD_DIR:-$top/build}")

# configure NAME CMAKE_ARGUMENT...: sets $build to the configured folder of that name.
configure() {
	local python=()
	# RHEL 8 has pyverbs only for its Python 3.6, which is too old for our package and our tests.
	[[ $(system_release) != el8 ]] || python=(-DVEXT_BUILD_PYTHON=OFF -DVEXT_TOOLS_PYTHON=/usr/bin/python3.11)
	build=$builds/$1
	cmake -G Ninja -S "$top" -B "$build" --log-level=WARNING "${python[@]}" "${@:2}" >/dev/null
}

# conda_prefix FOLDER PACKAGE...: installs conda-forge's packages there, unless that has been done.
conda_prefix() {
	[[ ! -e $1/whole ]] || return 0
	command -v micromamba >/dev/null || die "this needs micromamba"
	rm -rf "$1"
	micromamba create -q -y -p "$1" -c conda-forge "${@:2}" >&2 && touch "$1/whole"
}
