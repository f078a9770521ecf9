// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "quantity.hpp"

#include "util/text.hpp"

namespace vext::settings {
namespace {

// Takes a letter, in either case, off the end of the text if it is there.
bool take_suffix(std::string_view &text, char letter)
{
	if (text.empty() || !same_word(text.substr(text.size() - 1), {&letter, 1}))
		return false;
	text.remove_suffix(1);
	return true;
}

bool is_unlimited(std::string_view text)
{
	return same_word(text, "unlimited") || same_word(text, "inf");
}

// A decimal number times the unit, rounded down.
std::optional<uint64_t> times_unit(std::string_view text, uint64_t unit)
{
	text = trim(text);

	// A fraction needs a unit: 1.000 may well mean a thousand.
	const size_t point = text.find('.');
	if (unit == 1 && point != std::string_view::npos)
		return std::nullopt;
	const std::string_view whole = text.substr(0, point);
	const std::string_view fraction = text.substr(std::min(whole.size() + 1, text.size()));
	const auto digits = [](std::string_view part) {
		return part.find_first_not_of("0123456789") == std::string_view::npos;
	};
	if (whole.size() + fraction.size() == 0 || !digits(whole) || !digits(fraction))
		return std::nullopt;

	uint64_t value = 0, part = 0;
	for (const char digit : whole)
		if (__builtin_mul_overflow(value, 10, &value) ||
		    __builtin_add_overflow(value, digit - '0', &value))
			return std::nullopt;
	for (auto digit = fraction.rbegin(); digit != fraction.rend(); ++digit)
		part = (part + static_cast<uint64_t>(*digit - '0') * unit) / 10;
	if (__builtin_mul_overflow(value, unit, &value) ||
	    __builtin_add_overflow(value, part, &value))
		return std::nullopt;
	return value;
}

std::optional<uint64_t> parse(std::string_view text, bool bytes)
{
	text = trim(text);
	if (is_unlimited(text))
		return UINT64_MAX;

	if (bytes)
		take_suffix(text, 'b');
	const bool binary = take_suffix(text, 'i');
	uint64_t unit = 1, scale = 1;
	for (const char letter : {'k', 'm', 'g', 't'}) {
		scale *= bytes || binary ? 1024 : 1000;
		if (unit == 1 && take_suffix(text, letter))
			unit = scale;
	}
	return binary && unit == 1 ? std::nullopt : times_unit(text, unit);
}

} // namespace

std::optional<uint64_t> parse_size(std::string_view text)
{
	return parse(text, true);
}

std::optional<uint64_t> parse_count(std::string_view text)
{
	return parse(text, false);
}

std::optional<uint64_t> parse_milliseconds(std::string_view text)
{
	text = trim(text);
	if (is_unlimited(text) || text == "0")
		return text == "0" ? 0 : UINT64_MAX;
	constexpr std::pair<std::string_view, uint64_t> units[] = {
		{"ms", 1}, {"s", 1000}, {"m", 60000}, {"min", 60000}, {"h", 3600000}};
	const size_t digits = std::min(text.find_first_not_of("0123456789. "), text.size());
	for (const auto &[name, unit] : units)
		if (same_word(text.substr(digits), name))
			return times_unit(text.substr(0, digits), unit);
	return std::nullopt;
}

} // namespace vext::settings
