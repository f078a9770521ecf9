// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
// VEXT_LOG: one line per message, which nothing in the message can break or disguise.
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <bit>
#include <climits>
#include <cstdlib>
#include <string_view>

#include <infiniband/verbs_ext_driver.h>

#include "guards.hpp"
#include "message.hpp"
#include "util/thread.hpp"

namespace vext::ext {
namespace {

int level_from_environment()
{
	const char *variable = secure_getenv("VEXT_LOG");
	const std::string_view value = variable ? variable : "";
	if (value.empty() || value == "0")
		return 0;
	if (value == "error")
		return IBV_EXT_LOG_ERROR;
	return value == "debug" ? IBV_EXT_LOG_DEBUG : IBV_EXT_LOG_INFO;
}

int chosen_level()
{
	// Relaxed: it guards no other data, and threads that race store the same value.
	static constinit std::atomic<int> cached{-1};
	int level = cached.load(std::memory_order_relaxed);
	if (level < 0) {
		level = level_from_environment();
		cached.store(level, std::memory_order_relaxed);
	}
	return level;
}

// C0, DEL and C1, then Unicode's line separators and overrides of the writing direction.
bool is_control(char32_t code)
{
	return code < 0x20 || (code >= 0x7f && code < 0xa0) || (code >= 0x2028 && code <= 0x202e) ||
	       (code >= 0x2066 && code <= 0x2069);
}

// The length of the first character, or 0 if it is a control character or not valid UTF-8.
size_t printable_length(std::string_view text)
{
	const auto lead = static_cast<unsigned char>(text[0]);
	if (lead < 0x80)
		return is_control(lead) ? 0 : 1;

	const auto length = static_cast<size_t>(std::countl_one(lead));
	if (length < 2 || length > 4 || length > text.size())
		return 0;
	char32_t code = lead & (0x7fU >> length);
	for (const char next : text.substr(1, length - 1)) {
		if ((next & 0xc0) != 0x80)
			return 0;
		code = code << 6 | (next & 0x3f);
	}
	constexpr char32_t smallest[] = {0, 0, 0x80, 0x800, 0x10000};
	const bool surrogate = code >= 0xd800 && code <= 0xdfff;
	const bool valid = code >= smallest[length] && code <= 0x10ffff && !surrogate;
	return valid && !is_control(code) ? length : 0;
}

void write_line(std::string_view text)
{
	constexpr std::string_view prefix = "vext: ";
	constexpr std::string_view digits = "0123456789abcdef";
	std::array<char, prefix.size() + 4 * sizeof(Message)> line;
	static_assert(sizeof(line) <= PIPE_BUF);

	char *end = std::copy(prefix.begin(), prefix.end(), line.data());
	while (!text.empty()) {
		const size_t length = printable_length(text);
		if (length) {
			end = std::copy_n(text.begin(), length, end);
		} else {
			const auto byte = static_cast<unsigned char>(text[0]);
			for (const char c : {'\\', 'x', digits[byte >> 4], digits[byte & 15]})
				*end++ = c;
		}
		text.remove_prefix(length ? length : 1);
	}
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
	const KeepErrno keep_errno;
	va_list arguments;
	va_start(arguments, format);
	const Message text = format_message(format, arguments);
	va_end(arguments);
	write_line(text.data());
}
