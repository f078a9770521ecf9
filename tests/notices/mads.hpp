// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
// MADs as an SA makes them, written from the specification and not with the daemon's code.
#pragma once

#include <vector>

#include "providers/sa-notice/protocol/notice.hpp"

namespace test {

using Mad = std::vector<uint8_t>;
using vext::notices::big_endian;
using vext::notices::Notice;

constexpr size_t method_at = 3, status_at = 4, transaction_at = 8, attribute_at = 16,
		 sm_key_at = 36, stride_at = 44, mask_at = 48, data_at = 56;

inline void put(std::span<uint8_t> bytes, size_t offset, size_t width, uint64_t value)
{
	for (size_t i = 0; i < width; i++)
		bytes[offset + i] = static_cast<uint8_t>(value >> 8 * (width - 1 - i));
}

inline Mad sa_mad(uint8_t method, uint16_t attribute, uint64_t transaction)
{
	Mad mad(256);
	put(mad, 0, 3, 0x010302);
	mad[method_at] = method;
	put(mad, transaction_at, 8, transaction);
	put(mad, attribute_at, 2, attribute);
	return mad;
}

constexpr size_t issuer_gid_at = 64;
constexpr std::array<uint8_t, 16> model_sm_gid{0xfe, 0x80, 1};

// The serial number becomes the issuer's LID. Its GID is that of the model's SM.
inline Notice notice_of(uint16_t trap, uint16_t serial = 0)
{
	Notice notice;
	put(notice.raw, 0, 4, 0x83000004);
	put(notice.raw, 4, 2, trap);
	put(notice.raw, 6, 2, serial);
	std::copy(model_sm_gid.begin(), model_sm_gid.end(), &notice.raw[issuer_gid_at]);
	return notice;
}

inline Mad report_of(const Notice &notice, uint64_t transaction)
{
	Mad mad = sa_mad(0x06, 0x0002, transaction);
	std::copy(notice.raw.begin(), notice.raw.end(), mad.begin() + data_at);
	return mad;
}

} // namespace test
