// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
// The Notice attribute (IBA 13.4.8.2), and the traps that can be subscribed to.
#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <span>

#include <infiniband/vext_sa_notice.h>

namespace vext::notices {

using Bytes = std::span<const uint8_t>;

// The number in network order at this offset. The caller has checked that it is inside.
template <typename T> T big_endian(Bytes bytes, size_t offset)
{
	uint64_t value = 0;
	for (const uint8_t byte : bytes.subspan(offset, sizeof(T)))
		value = value << 8 | byte;
	return static_cast<T>(value);
}

struct TrapName {
	uint16_t number;
	const char *name;
};

constexpr std::array<TrapName, 12> known_traps{{
	{VEXT_SA_TRAP_GID_IN_SERVICE, "gid-in-service"},
	{VEXT_SA_TRAP_GID_OUT_OF_SERVICE, "gid-out-of-service"},
	{VEXT_SA_TRAP_MCAST_CREATED, "mcast-created"},
	{VEXT_SA_TRAP_MCAST_DELETED, "mcast-deleted"},
	{VEXT_SA_TRAP_LINK_STATE, "link-state"},
	{VEXT_SA_TRAP_LINK_INTEGRITY, "link-integrity"},
	{VEXT_SA_TRAP_BUFFER_OVERRUN, "buffer-overrun"},
	{VEXT_SA_TRAP_FLOW_CONTROL, "flow-control"},
	{VEXT_SA_TRAP_BAD_M_KEY, "bad-m-key"},
	{VEXT_SA_TRAP_BAD_P_KEY, "bad-p-key"},
	{VEXT_SA_TRAP_BAD_Q_KEY, "bad-q-key"},
	{VEXT_SA_TRAP_ALL, "all"},
}};

constexpr const char *known_traps_text = "64 to 67, 128 to 131, 256 to 258, or all";

// Null for a trap that cannot be subscribed to by its number.
inline const char *trap_name(uint16_t trap)
{
	for (const TrapName &known : known_traps)
		if (known.number == trap)
			return known.name;
	return nullptr;
}

// 259 is a bad P_Key as a switch reports it.
inline bool is_security_trap(uint16_t trap)
{
	return trap >= VEXT_SA_TRAP_BAD_M_KEY && trap <= 259;
}

// Only an SM has reason to issue these. 68 and 69 say that a path has gone, or has changed.
inline bool is_sm_trap(uint16_t trap)
{
	return trap >= VEXT_SA_TRAP_GID_IN_SERVICE && trap <= 69;
}

// Whether a subscription to the first trap number brings notices of the second.
inline bool covers(uint16_t subscribed, uint16_t trap)
{
	return subscribed == trap || subscribed == VEXT_SA_TRAP_ALL;
}

struct Notice {
	static constexpr size_t details_offset = 10, issuer_gid_offset = 64;

	std::array<uint8_t, VEXT_SA_NOTICE_SIZE> raw{};

	// The caller has checked that there are enough bytes.
	static Notice from(Bytes bytes)
	{
		Notice notice;
		std::copy_n(bytes.begin(), notice.raw.size(), notice.raw.begin());
		return notice;
	}

	bool is_generic() const { return raw[0] & 0x80; }
	uint8_t type() const { return raw[0] & 0x7f; }
	uint16_t trap() const { return big_endian<uint16_t>(raw, 4); }
	Bytes details() const { return Bytes(raw).subspan(details_offset); }
	// Of traps 64 to 67.
	Bytes gid() const { return details().subspan(6, sizeof(ibv_gid)); }

	bool may_carry_key() const
	{
		constexpr uint8_t security_type = 2;
		return is_security_trap(trap()) || type() == security_type;
	}

	bool operator==(const Notice &) const = default;
};

} // namespace vext::notices
