// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
// VEXT_LOG: one line per message, which nothing in the message can break or disguise.
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <climits>
#include <string_view>

#include <infiniband/verbs_ext_driver.h>

#include "guards.hpp"
#include "message.hpp"
#include "settings/settings.hpp"
#include "util/printable.hpp"
#include "util/thread.hpp"

namespace vext::ext {
namespace {

int chosen_level()
{
	// Relaxed: it guards no other data, and threads that race store the same value.
	static constinit std::atomic<int> cached{-1};
	int level = cached.load(std::memory_order_relaxed);
	if (level < 0) {
		level = static_cast<int>(*settings::log.number());
		cached.store(level, std::memory_order_relaxed);
	}
	return level;
}

void write_line(std::string_view text)
{
	constexpr std::string_view prefix = "vext: ";
	std::array<char, prefix.size() + 4 * sizeof(Message)> line;
	static_assert(sizeof(line) <= PIPE_BUF);

	char *end = std::copy(prefix.begin(), prefix.end(), line.data());
	end = copy_printable(text, end);
	*end++ = '\n';

	const NoCancel no_cancel;
	while (write(STDERR_FILENO, line.data(), end - line.data()) < 0 && errno == EINTR) {
	}
}

} // namespace
} // namespace vext::ext

using namespace vext::ext;

int ibv_ext_log_enabled(enum ibv_ext_log_level level)
{
	const int chosen = chosen_level();
	return chosen != 0 && static_cast<int>(level) <= chosen;
}

void ibv_ext_log(enum ibv_ext_log_level level, const char *format, ...)
{
	if (!ibv_ext_log_enabled(level))
		return;
	const vext::KeepErrno keep_errno;
	va_list arguments;
	va_start(arguments, format);
	const Message text = format_message(format, arguments);
	va_end(arguments);
	write_line(text.data());
}
