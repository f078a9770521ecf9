# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
# shellcheck shell=bash
# shellcheck disable=SC2034 # the variables are for the scripts that include this
# What every script shares: where things are, and how to end with a message.

top=$(realpath "${BASH_SOURCE[0]%/*}/../..")
cache=$(realpath -m "${XDG_CACHE_HOME:-$HOME/.cache}/verbs-ext")
PATH=$PATH:/usr/sbin:/sbin
shopt -s inherit_errexit

say() {
	printf '%s: %s\n' "${0##*/}" "$*" >&2
}

# 125 keeps our own failures apart from those of a command that we run, as env and timeout do.
die() {
	say "$@"
	exit 125
}

cannot_run() {
	say "cannot run here: $*"
	exit 77
}

# Prints the calling script's opening comment.
# show_help [FILE]: prints the comment at the top of this script, or of that one.
# shellcheck disable=SC2120
show_help() {
	sed -n -e '/^# shellcheck/q' -e '/^# Usage/,/^[^#]/s/^# \?//p' "${1:-$0}"
}

# cached FOLDER COMMAND...: has COMMAND fill FOLDER, once, however many callers there are. What an
# interrupted attempt left is thrown away. COMMAND runs inside FOLDER and prints to stderr.
cached() {
	local folder=$1
	shift
	[[ ! -e $folder/.complete ]] || return 0
	mkdir -p "${folder%/*}"
	(
		flock 9
		[[ ! -e $folder/.complete ]] || exit 0
		rm -rf "$folder"
		mkdir "$folder"
		cd "$folder" || exit
		"$@" >&2
		touch .complete
	) 9>"$folder.lock"
}
