// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "json.hpp"

#include <cstdio>

#include <nlohmann/json.hpp>

namespace vext::tool {

Json text_or_null(const char *text)
{
	return text ? Json(text) : Json();
}

Json text_or_null(const std::string &text)
{
	return text.empty() ? Json() : Json(text);
}

std::string json_text(const Json &value, int indent)
{
	return value.dump(indent, ' ', true, Json::error_handler_t::replace);
}

void print_json(const Json &value)
{
	std::puts(json_text(value).c_str());
}

} // namespace vext::tool
