// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
// Text that cannot break a line, disguise itself or steer a terminal.
#pragma once

#include <algorithm>
#include <bit>
#include <string_view>

namespace vext {

// C0, DEL and C1, then Unicode's line separators and overrides of the writing direction.
inline bool is_control(char32_t code)
{
	return code < 0x20 || (code >= 0x7f && code < 0xa0) || (code >= 0x2028 && code <= 0x202e) ||
	       (code >= 0x2066 && code <= 0x2069);
}

// The length of the first character, or 0 if it is a control character or not valid UTF-8.
inline size_t printable_length(std::string_view text)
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

// Copies text, with \xNN for each byte that is not printable. Returns the end of the copy.
template <typename Out> Out copy_printable(std::string_view text, Out out)
{
	constexpr std::string_view digits = "0123456789abcdef";
	while (!text.empty()) {
		const size_t length = printable_length(text);
		if (length) {
			out = std::copy_n(text.begin(), length, out);
		} else {
			const auto byte = static_cast<unsigned char>(text[0]);
			for (const char c : {'\\', 'x', digits[byte >> 4], digits[byte & 15]})
				*out++ = c;
		}
		text.remove_prefix(length ? length : 1);
	}
	return out;
}

} // namespace vext
