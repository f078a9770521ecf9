// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
// For reading what people type. ASCII only, whatever the locale.
#pragma once

#include <algorithm>
#include <string_view>

namespace vext {

inline std::string_view trim(std::string_view text)
{
	constexpr std::string_view blanks = " \t\r\n";
	text.remove_prefix(std::min(text.find_first_not_of(blanks), text.size()));
	return text.substr(0, text.find_last_not_of(blanks) + 1);
}

// Takes all up to the separator, and the separator, off the front of the line.
inline std::string_view take_field(std::string_view &line, char separator)
{
	const std::string_view field = line.substr(0, line.find(separator));
	line.remove_prefix(std::min(field.size() + 1, line.size()));
	return field;
}

// Compares with a lower-case word, in any case.
inline bool same_word(std::string_view text, std::string_view word)
{
	return std::equal(text.begin(), text.end(), word.begin(), word.end(), [](char a, char b) {
		return (a >= 'A' && a <= 'Z' ? a - 'A' + 'a' : a) == b;
	});
}

} // namespace vext
