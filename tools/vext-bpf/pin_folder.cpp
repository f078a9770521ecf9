// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "pin_folder.hpp"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/mount.h>

#include <bpf/bpf.h>

#include "failure.hpp"
#include "providers/mmu-notify/counter/pins.hpp"

namespace vext::bpf {

using namespace counter;

PinFolder::PinFolder()
{
	umask(022);
	require(!mkdir(run_folder, 0755) || errno == EEXIST, "cannot make /run/verbs-ext");
	if (!only_root_can_change(run_folder))
		throw std::runtime_error(
			"/run/verbs-ext must be a folder that only root can change");
	// Not the folder itself, which any user could lock.
	lock_ = Fd(
		open("/run/verbs-ext/bpf.lock", O_RDWR | O_CREAT | O_NOFOLLOW | O_CLOEXEC, 0600));
	require(lock_ && !flock(lock_.get(), LOCK_EX), "cannot lock /run/verbs-ext/bpf.lock");
}

void PinFolder::publish(const std::vector<int> &link_fds, int table_fd) const
{
	remove();
	require(!mkdir(pin_folder, 0755) && !mount("vext-bpf", pin_folder, "bpf",
						   MS_NOSUID | MS_NODEV | MS_NOEXEC, "mode=0755"),
		"cannot mount a bpffs on /run/verbs-ext/bpf");
	const auto pin = [this](int fd, const char *path) {
		if (!bpf_obj_pin(fd, path) && !chmod(path, 0666))
			return;
		const int error = errno;
		remove();
		throw std::system_error(error, std::generic_category(), "cannot pin the counter");
	};
	for (size_t i = 0; i < link_paths.size(); i++)
		pin(link_fds.at(i), link_paths[i]);
	// Last, as without it the counter is not loaded.
	pin(table_fd, table_path);
}

void PinFolder::remove() const
{
	// Another mount namespace may keep the file system, and with it any pins.
	const auto unpin = [](const char *path) {
		require(!unlink(path) || errno == ENOENT, "cannot remove the counter's pins");
	};
	unpin(table_path);
	for (const char *path : link_paths)
		unpin(path);
	while (!umount2(pin_folder, MNT_DETACH | UMOUNT_NOFOLLOW)) {
	}
	require(!rmdir(pin_folder) || errno == ENOENT, "cannot remove /run/verbs-ext/bpf");
}

} // namespace vext::bpf
