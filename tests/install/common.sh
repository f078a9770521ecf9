# shellcheck shell=bash
# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
# Gives an install test a scratch folder, $work, and helpers.
set -euo pipefail
unset IBV_EXT_PATH DESTDIR

work=$(realpath "$(mktemp -d)")
trap 'rm -rf "$work"' EXIT

fail() {
	echo "$*" >&2
	exit 1
}

# ask_pkg_config LIBDIR OPTION...: splits the answer into the array "words", as a shell would.
ask_pkg_config() {
	local answer
	answer=$(PKG_CONFIG_PATH=$1/pkgconfig${PKG_CONFIG_PATH:+:$PKG_CONFIG_PATH} \
		pkg-config "${@:2}" libibverbs-ext)
	# shellcheck disable=SC2162,SC2034 # A backslash quotes a space; the caller reads the array.
	read -a words <<<"$answer"
}
