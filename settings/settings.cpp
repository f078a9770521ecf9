#include "settings.hpp"

#include "quantity.hpp"
#include "util/text.hpp"

namespace vext::settings {
namespace {

using Number = std::optional<uint64_t>;

// The word's place among them.
Number one_of(std::string_view text, std::initializer_list<const char *> words)
{
	const auto *found = std::find_if(words.begin(), words.end(),
					 [&](const char *word) { return same_word(text, word); });
	return found == words.end() ? Number() : found - words.begin();
}

Number parse_yes_or_no(std::string_view text)
{
	const Number place = one_of(text, {"no", "yes", "off", "on", "0", "1", "false", "true"});
	return place ? *place % 2 : place;
}

Number parse_level(std::string_view text)
{
	if (const Number yes = parse_yes_or_no(text))
		text = *yes ? "info" : "no";
	return one_of(text, {"no", "error", "info", "debug"});
}

Number parse_monitor(std::string_view text)
{
	return one_of(text, {"none", "userfaultfd", "ummunotify", "pagemap"});
}

Number parse_positive(std::string_view text)
{
	const Number number = parse_count(text);
	return number > 0U && number < UINT64_MAX ? number : Number();
}

template <auto parse> Number or_auto(std::string_view text)
{
	return same_word(text, "auto") ? automatic : parse(text);
}

} // namespace

constexpr Type any_text{[](std::string_view) { return Number(0); }, "text"},
	yes_or_no{parse_yes_or_no, "yes or no"},
	yes_no_or_auto{or_auto<parse_yes_or_no>, "auto, yes or no"},
	size{parse_size, "a size such as 512M or 2GiB, or unlimited"},
	count{parse_count, "a count such as 4096 or 100k, or unlimited"},
	positive{parse_positive, "a whole number above 0"},
	duration{parse_milliseconds, "a time such as 500ms, 10s or 5min, or unlimited"},
	level{parse_level, "error, info, debug, yes or no"},
	monitor_name{or_auto<parse_monitor>, "auto, ummunotify, userfaultfd, pagemap or none"};

std::string_view Setting::text() const
{
	// A path may well end in a blank.
	const std::string_view given = &type == &any_text ? value_of(name) : trim(value_of(name));
	return !given.empty() && type.parse(given) ? given : by_default;
}

bool Setting::is_readable() const
{
	const std::string_view given = trim(value_of(name));
	return given.empty() || type.parse(given);
}

} // namespace vext::settings
