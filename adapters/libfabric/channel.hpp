// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
// An owned channel of vext-mmu-notify.
#pragma once

#include <memory>

#include "providers/mmu-notify/events.hpp"
#include "util/abi.hpp"

namespace vext::fabric {

struct DestroyChannel {
	const vext_mmu_notify_ops *ops = nullptr;
	void operator()(vext_mmu_channel *channel) const { ops->destroy_channel(channel); }
};
using Channel = std::unique_ptr<vext_mmu_channel, DestroyChannel>;

// Leaves its reason for ibv_ext_last_error() when it fails.
inline Result<Channel> open_channel()
{
	const vext_mmu_notify_ops *ops = mmu::find_ops();
	vext_mmu_channel *channel = ops ? ops->create_channel(nullptr) : nullptr;
	if (!channel)
		return last_error();
	return Channel(channel, {ops});
}

} // namespace vext::fabric
