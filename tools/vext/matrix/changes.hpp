// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
// The matrix's changes to memory.
#pragma once

#include <optional>
#include <string_view>

#include "child.hpp"
#include "memory.hpp"

namespace matrix {

// What a change does to the pages behind a pinned buffer.
enum class Effect {
	none,
	maps_anonymous,
	maps_segment,
	replaces_all,
	replaces_private, // shared pages come back from their file
	replaces_shared,  // private copies stay
};

// Changes that need root and act on the whole machine. Without them, their rows do not apply.
struct Machine {
	// Returns once KSM has had the time to merge whatever it can.
	void (*await_ksm)() = nullptr;
	void (*compact_memory)() = nullptr;
};

// What a change works on.
struct Scene {
	const Machine &machine;
	const Memory &memory;
	std::optional<Child> child;
};

void write_buffer(Scene &scene);

struct Change {
	const char *name;
	Effect effect;
	// Leaves the buffer mapped and writable. False if the kernel refuses, or there is no way to
	// ask.
	bool (*apply)(Scene &);
	// Runs before the first registration.
	void (*prepare)(Scene &) = write_buffer;
};

std::span<const Change> changes();
// Null if there is none of that name.
const Change *find_change(std::string_view name);

bool replaces_pages(const Change &change, const Kind &kind);
Backing backing_after(const Change &change, const Kind &kind);

} // namespace matrix
