// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
// One thing that vext doctor has checked.
#pragma once

#include <string>
#include <vector>

#include <nlohmann/json.hpp>

#include "tools/vext/json.hpp"

namespace vext::tool {

struct Fix {
	std::string when;    // where it applies, or what to do if no command can
	std::string command; // for a shell; it never holds text from outside
};

struct Finding {
	enum class Level {
		ok,
		note,	 // it could be better
		warning, // it will cost some programs their caching
		problem	 // programs will fail, cache nothing or move wrong bytes
	};

	std::string check;
	Level level;
	std::string cause; // a fixed word, for scripts
	std::string summary;
	std::vector<Fix> fixes{};
	Json facts = Json::object();
};

} // namespace vext::tool
