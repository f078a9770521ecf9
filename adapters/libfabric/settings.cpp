// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "settings.hpp"

#include <charconv>
#include <cstdlib>
#include <optional>

#include "util/explain.hpp"
#include "util/text.hpp"

namespace vext::fabric {
namespace {

std::string_view variable(const char *name)
{
	const char *value = secure_getenv(name);
	return trim(value ? value : "");
}

std::optional<size_t> whole_number(std::string_view text)
{
	size_t number = 0;
	const char *end = text.data() + text.size();
	const auto [stop, error] = std::from_chars(text.data(), end, number);
	if (error != std::errc() || stop != end)
		return std::nullopt;
	return number;
}

} // namespace

Result<size_t> read_max_watches()
{
	const std::string_view asked = variable("VEXT_LIBFABRIC_MAX_WATCHES");
	if (asked.empty()) {
		// Room for three full domains beside the idle watches.
		const size_t per_domain =
			whole_number(variable("FI_MR_CACHE_MAX_COUNT")).value_or(0);
		return 4 * std::clamp<size_t>(per_domain, 1024, 65536);
	}
	if (const size_t number = whole_number(asked).value_or(0))
		return number;
	ibv_ext_set_error("VEXT_LIBFABRIC_MAX_WATCHES must be a whole number above 0, not \"%.*s\"",
			  static_cast<int>(asked.size()), asked.data());
	return Error{EINVAL};
}

} // namespace vext::fabric
