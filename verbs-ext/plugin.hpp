// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
// Loads the plugin files, and tells where a driver came from.
//
// There is no lock here, because a caller may hold the loader's. Instead every thread that finds a
// plugin unfinished calls dlopen() itself: the loader runs the constructors once, and keeps the
// other threads waiting until they are done.
#pragma once

#include <atomic>
#include <initializer_list>
#include <span>
#include <string>

#include "published.hpp"
#include "search.hpp"

namespace vext::ext {

class Plugin {
public:
	const std::string &path() const { return file_.path; }

	// Why it gave no driver, good or bad; null if it did, or still may.
	const char *error() const;

	// Loads all that are not loaded yet. After the first time this is a single load.
	static void load_all();

	// In search order.
	static std::span<Plugin> all();

	struct Origin {
		std::string path;
		size_t rank; // 0 if linked into the program, then in search order
	};

	// For a driver that is being registered: its file is the first to hold one of the
	// addresses.
	static Origin claim(std::initializer_list<const void *> addresses);

private:
	void load();
	void skip(const std::string &reason);

	FoundFile file_;
	Published<std::string> error_;
	std::atomic<bool> finished_{false};
	std::atomic<bool> claimed_{false};
};

} // namespace vext::ext
