// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "tasks.hpp"

#include <linux/capability.h>

#include <charconv>
#include <cstdio>

#include "util/old_headers.hpp"
#include "util/text.hpp"

namespace vext {
namespace {

using Line = std::array<char, 256>;

// The start of one of a thread's files. The program may close descriptors meanwhile.
Result<std::string_view> read_task_file(pid_t id, const char *name, Line &text)
{
	std::snprintf(text.data(), text.size(), "/proc/self/task/%d/%s", id, name);
	auto file = KeptFd::open_for_reading(text.data());
	if (!file)
		return file.error();
	const ssize_t length = file->read(text.data(), text.size());
	if (length <= 0)
		return length ? last_error() : Error{EIO};
	return std::string_view(text.data(), static_cast<size_t>(length));
}

unsigned number_or_zero(std::string_view text, int base = 10)
{
	unsigned number = 0;
	std::from_chars(text.data(), text.data() + text.size(), number, base);
	return number;
}

} // namespace

std::optional<bool> has_capability(int capability, pid_t thread)
{
	__user_cap_header_struct header{_LINUX_CAPABILITY_VERSION_3, thread};
	std::array<__user_cap_data_struct, _LINUX_CAPABILITY_U32S_3> sets{};
	if (syscall(SYS_capget, &header, sets.data()) && errno == ESRCH)
		return {};
	return sets[CAP_TO_INDEX(capability)].effective & CAP_TO_MASK(capability);
}

bool may_have_open(std::string_view part_of_path, const std::function<void()> &meanwhile)
{
	TaskList descriptors("/proc/self/fd");
	bool any_seen = false;
	// The list leaves out 0.
	for (int fd = 0, count = 0; fd || !count; fd = descriptors.next()) {
		if (++count % 128 == 0 && meanwhile)
			meanwhile();
		Line link{}, path{};
		std::snprintf(link.data(), link.size(), "/proc/self/fd/%d", fd);
		any_seen |= readlink(link.data(), path.data(), path.size() - 1) > 0;
		if (std::string_view(path.data()).find(part_of_path) != std::string_view::npos)
			return true;
	}
	return !any_seen;
}

bool main_thread_is_alive()
{
	// The link is resolved through the main thread's memory, which it gives up when it ends.
	char first = 0;
	return readlink("/proc/self/exe", &first, 1) > 0;
}

bool main_thread_has_ended()
{
	// The count shows that the error did not come from a missing /proc.
	return !main_thread_is_alive() && errno == ENOENT && count_tasks();
}

std::optional<size_t> count_tasks()
{
	// Like any folder, it has two links and one more for each folder in it.
	struct stat status {};
	if (stat("/proc/self/task", &status) || status.st_nlink <= 2)
		return {};
	return status.st_nlink - 2;
}

Result<TaskStatus> TaskStatus::of(pid_t id)
{
	constexpr unsigned io_worker_flag = 0x10; // the kernel's PF_IO_WORKER

	Line text{};
	auto line = read_task_file(id, "stat", text);
	if (!line)
		return line.error();
	// The name is in brackets, and may hold anything. The state follows it, and the flags are
	// the sixth field after that.
	std::string_view fields = line->substr(std::min(line->rfind(") ") + 2, line->size()));
	TaskStatus status;
	status.state = fields.empty() ? '?' : fields.front();
	for (int skipped = 0; skipped < 6; skipped++)
		take_field(fields, ' ');
	status.io_worker = number_or_zero(fields) & io_worker_flag;
	status.polls_ring = status.io_worker && line->find("(iou-sqp-") != std::string_view::npos;
	return status;
}

// A joiner sleeps on a futex whose expected value, the call's third argument, is our ID.
bool is_joining_caller(pid_t id)
{
	Line text{};
	auto call = read_task_file(id, "syscall", text);
	if (!call || number_or_zero(*call) != SYS_futex)
		return false;
	for (int skipped = 0; skipped < 3; skipped++)
		take_field(*call, 'x');
	return number_or_zero(*call, 16) == static_cast<unsigned>(gettid());
}

TaskList::TaskList(const char *folder) : folder_(KeptFd::open_for_reading(folder)) {}

pid_t TaskList::next()
{
	while (folder_) {
		if (offset_ >= filled_) {
			offset_ = 0;
			filled_ = syscall(SYS_getdents64, folder_->get(), entries_.data(),
					  entries_.size());
			if (filled_ <= 0)
				break;
		}
		const char *entry = entries_.data() + offset_;
		decltype(dirent64::d_reclen) length = 0;
		std::memcpy(&length, entry + offsetof(dirent64, d_reclen), sizeof(length));
		offset_ += length;
		if (const unsigned id = number_or_zero(entry + offsetof(dirent64, d_name)))
			return static_cast<pid_t>(id);
	}
	return 0;
}

} // namespace vext
