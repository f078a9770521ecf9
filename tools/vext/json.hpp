// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
// JSON output. The library is slow to compile, so only a file that builds a value includes
// <nlohmann/json.hpp>.
#pragma once

#include <string>

#include <nlohmann/json_fwd.hpp>

namespace vext::tool {

using Json = nlohmann::ordered_json;

// The text, or null if there is none.
Json text_or_null(const char *text);
Json text_or_null(const std::string &text);

// In ASCII, and by default on one line. Bytes that are not UTF-8 become U+FFFD.
std::string json_text(const Json &value, int indent = -1);
// One such line on standard output.
void print_json(const Json &value);

} // namespace vext::tool
