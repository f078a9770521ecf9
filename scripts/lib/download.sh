# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
# shellcheck shell=bash
# Fetches Debian packages without root. The package lists are our own, because the machine's may be
# absent or name versions that the archive has dropped.

debian_keyring=/usr/share/keyrings/debian-archive-keyring.gpg

# The archive that this machine takes Debian from, or else Debian's own.
debian_mirror() {
	# shellcheck disable=SC2016 # apt's own placeholder
	apt-get indextargets --format '$(REPO_URI)' 'Identifier: Packages' 'Label: Debian' |
		grep -m 1 . || echo http://deb.debian.org/debian/
}

# debian_sources SUITE...: the lines of a sources.list.
debian_sources() {
	local suite mirror
	mirror=$(debian_mirror)
	for suite; do
		case $suite in
		*-security) echo "deb ${mirror%/}-security $suite main" ;;
		*) echo "deb $mirror $suite main" ;;
		esac
	done
}

# download_begin SUITE...: makes lists in ./apt, as on a system of those suites with nothing installed.
download_begin() {
	command -v apt-get >/dev/null || cannot_run "apt-get is needed to download Debian's packages"
	[[ -f $debian_keyring ]] || cannot_run "debian-archive-keyring is needed to download Debian's packages"
	mkdir -p apt/{lists,cache/archives}/partial apt/none
	debian_sources "$@" | sed "s|^deb|& [arch=amd64 signed-by=$debian_keyring]|" >apt/sources.list
	: >apt/status
	# The machine's hooks look after the machine's lists.
	printf '#clear APT::Update::%s;\n' Pre-Invoke Post-Invoke Post-Invoke-Success >apt/config
	private_apt apt-get -qq update || cannot_run "the package lists could not be downloaded"
}

download_end() {
	rm -rf apt
}

private_apt() {
	LC_ALL=C "$1" -c apt/config -o "Dir::State::Lists=$PWD/apt/lists" \
		-o "Dir::State::Status=$PWD/apt/status" -o "Dir::Cache=$PWD/apt/cache" \
		-o "Dir::Etc::SourceList=$PWD/apt/sources.list" -o "Dir::Etc::SourceParts=$PWD/apt/none" \
		-o "APT::Sandbox::User=$(id -un)" -o Debug::NoLocking=true \
		-o Acquire::Languages=none -o Acquire::Retries=3 "${@:2}"
}

# newest PATTERN: of the packages whose names match it, the one with the highest version in its name.
newest() {
	private_apt apt-cache pkgnames | grep -Ex "$1" | sort -V | tail -n 1 | grep . ||
		cannot_run "Debian has no package like $1"
}

# dependencies PACKAGE PREFIX: the direct dependencies whose names start with PREFIX.
dependencies() {
	private_apt apt-cache depends "$1" | sed -n "s/^ *Depends: \($2.*\)/\1/p"
}

# with_dependencies PACKAGE...: all that installing them would install.
with_dependencies() {
	private_apt apt-get -s --no-install-recommends install "$@" | awk '$1 == "Inst" { print $2 }'
}

# unpack PACKAGE...: unpacks them into the current folder.
unpack() {
	local deb
	private_apt apt-get -qq download "$@" || cannot_run "$* could not be downloaded"
	for deb in *.deb; do
		# These drivers are most of a kernel, and the guest has none of their hardware.
		dpkg-deb --fsys-tarfile "$deb" | tar -x --no-same-owner --keep-directory-symlink \
			--exclude='./usr/share/'{doc,locale,man} --exclude='*/kernel/sound' \
			--exclude='*/kernel/drivers/'{gpu,media,net/ethernet,net/wireless,scsi,usb}
		rm "$deb"
	done
}
