// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "subjects.hpp"

#include <string_view>

#include "tools/vext/pins/test_memory.hpp"

namespace matrix {
namespace {

unsigned rights(bool writable)
{
	return writable ? IBV_ACCESS_LOCAL_WRITE : 0;
}

// Stamps the buffer, and tells whether a transfer through the pin moves that stamp from each page.
bool sends_new_stamp(vext::Pinner &pinner, ibv_mr &mr, char *buffer)
{
	vext::stamp(buffer, buffer_length);
	for (const char *at = buffer; at < buffer + buffer_length; at += page) {
		const uint64_t moved = pinner.read(mr, at);
		if (std::memcmp(&moved, at, sizeof(moved)) != 0)
			return false;
	}
	return true;
}

} // namespace

Use OurCache::use(char *buffer, bool writable)
{
	const auto before = stats();
	const vext_mr *mr = ops_.get(cache_, buffer, buffer_length, rights(writable), 0);
	if (!mr)
		return {};
	Use use{Use::miss, sends_new_stamp(pinner_, *mr->mr, buffer)};
	MATRIX_CHECK(ops_.put(cache_, mr) == 0);

	const auto after = stats();
	if (after.hits > before.hits)
		use.served = Use::hit;
	for (int reason = 0; reason < VEXT_MR_MAX_REASONS; reason++) {
		if (after.bypasses_by_reason[reason] == before.bypasses_by_reason[reason])
			continue;
		// On a busy machine the monitor's thread may not yet have finished an event.
		use.served = reason == VEXT_MR_BYPASS_UNSTABLE ? Use::try_again : Use::bypass;
		use.reason = ops_.bypass_name(static_cast<vext_mr_bypass_reason>(reason));
	}
	return use;
}

bool OurCache::invalidate(char *buffer)
{
	MATRIX_CHECK(ops_.invalidate(cache_, buffer, buffer_length) == 0);
	return true;
}

void OurCache::end_cell()
{
	MATRIX_CHECK(ops_.flush(cache_) == 0 && stats().pinned_bytes == 0);
}

vext_mr_cache_stats OurCache::stats() const
{
	vext_mr_cache_stats now{};
	MATRIX_CHECK(ops_.query(cache_, &now, sizeof(now)) == 0);
	return now;
}

Use NeverInvalidates::use(char *buffer, bool writable)
{
	const Use::Served served = mr_ ? Use::hit : Use::miss;
	if (!mr_)
		mr_ = pinner_.reg(buffer, buffer_length, rights(writable));
	return mr_ ? Use{served, sends_new_stamp(pinner_, *mr_, buffer)} : Use{};
}

void NeverInvalidates::end_cell()
{
	MATRIX_CHECK(!mr_ || pinner_.dereg(std::exchange(mr_, nullptr)) == 0);
}

bool is_stated_limit(vext_monitor monitor, const Change &change, const Kind &kind)
{
	const std::string_view name = change.name;
	return monitor == VEXT_MONITOR_USERFAULTFD && kind.backing != Backing::shared &&
	       name == "MADV_GUARD_INSTALL";
}

} // namespace matrix
