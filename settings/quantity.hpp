// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
// Reads sizes, counts and times as people type them: 512M, 2 GiB, 1.5g, 100k, 10s, unlimited.
#pragma once

#include <cstdint>
#include <optional>
#include <string_view>

namespace vext::settings {

// K, M, G and T are powers of 1024, with or without B or iB.
std::optional<uint64_t> parse_size(std::string_view text);

// K, M, G and T are powers of 1000, and of 1024 as Ki, Mi, Gi and Ti.
std::optional<uint64_t> parse_count(std::string_view text);

// Any time but 0 needs a unit: ms, s, m or min, or h.
std::optional<uint64_t> parse_milliseconds(std::string_view text);

} // namespace vext::settings
