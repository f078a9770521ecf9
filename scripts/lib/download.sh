# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
# shellcheck shell=bash
# Fetches Debian packages without root. The package lists are our own, because the machine's may be
# absent or name versions that the archive has dropped.

# Makes lists in ./apt from the machine's sources.
download_begin() {
	command -v apt-get >/dev/null || cannot_run "apt-get is needed to download Debian's packages"
	mkdir -p apt/lists/partial apt/cache
	# The machine's hooks look after the machine's lists.
	printf '#clear APT::Update::%s;\n' Pre-Invoke Post-Invoke Post-Invoke-Success >apt/config
	private_apt apt-get -qq update || cannot_run "the package lists could not be downloaded"
}

download_end() {
	rm -rf apt
}

private_apt() {
	LC_ALL=C "$1" -c apt/config -o "Dir::State::Lists=$PWD/apt/lists" \
		-o "Dir::Cache=$PWD/apt/cache" -o "APT::Sandbox::User=$(id -un)" \
		-o Acquire::Languages=none -o Acquire::Retries=3 "${@:2}"
}

# dependencies PACKAGE PREFIX: the direct dependencies whose names start with PREFIX.
dependencies() {
	private_apt apt-cache depends "$1" | sed -n "s/^ *Depends: \($2.*\)/\1/p" | grep . ||
		cannot_run "this machine's package sources have no $1; Debian 12's do"
}

# unpack PACKAGE [TAR_ARGUMENT...]: unpacks it into the current folder.
unpack() {
	private_apt apt-get -qq download "$1" || cannot_run "$1 could not be downloaded"
	dpkg-deb --fsys-tarfile "$1"_*.deb | tar -x --no-same-owner "${@:2}"
	rm "$1"_*.deb
}
