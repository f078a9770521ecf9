// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "message.hpp"

#include <cstdio>
#include <cstring>

#include <infiniband/verbs_ext_driver.h>

#include "guards.hpp"

namespace vext::ext {

Message format_message(const char *format, va_list arguments)
{
	Message text{};
	if (!format)
		return text;
	const int length = std::vsnprintf(text.data(), text.size(), format, arguments);
	if (length >= static_cast<int>(text.size())) {
		constexpr char ellipsis[] = "...";
		size_t end = text.size() - sizeof(ellipsis);
		for (int i = 0; i < 3 && (text[end] & 0xc0) == 0x80; i++)
			end--;
		std::memcpy(&text[end], ellipsis, sizeof(ellipsis));
	}
	return text;
}

Message message(const char *format, ...)
{
	va_list arguments;
	va_start(arguments, format);
	const Message text = format_message(format, arguments);
	va_end(arguments);
	return text;
}

Message describe_errno(int code)
{
	std::array<char, 128> scratch{};
	return message("%s", strerror_r(code, scratch.data(), scratch.size()));
}

Message &thread_error()
{
	static constinit thread_local Message text{};
	return text;
}

} // namespace vext::ext

using namespace vext::ext;

const char *ibv_ext_last_error(void)
{
	return thread_error().data();
}

void ibv_ext_set_error(const char *format, ...)
{
	const KeepErrno keep_errno;
	va_list arguments;
	va_start(arguments, format);
	// Not formatted in place: an argument may be the previous error.
	const Message text = format_message(format, arguments);
	va_end(arguments);
	thread_error() = text;
	ibv_ext_log(IBV_EXT_LOG_ERROR, "%s", text.data());
}
