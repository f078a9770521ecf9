// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
// Copies memory by RDMA writes. The thread that submits a transfer gets its keys as one batch, and
// the thread that sees it complete puts them.
#pragma once

#include <condition_variable>
#include <mutex>

#include <infiniband/vext_mr_cache.hpp>

#include "lane.hpp"

struct Transfer {
	char *from, *to; // each has Engine::transfer_size bytes
	size_t lane;
};

class Engine {
public:
	static constexpr size_t slice_size = 2048, slices = 16, transfer_size = slices * slice_size;
	static constexpr size_t max_in_flight = 8;
	static constexpr int lane_depth = max_in_flight * slices;

	explicit Engine(std::vector<Lane> lanes);

	const std::vector<Lane> &lanes() const { return lanes_; }
	const vext::Cache &cache() const { return cache_; }

	// Registers the memory with every lane. Transfers work outside a pool too, at a higher
	// cost, and their targets also stay open to the peer afterwards.
	[[nodiscard]] vext::Pool add_pool(void *addr, size_t length);

	// From any thread. It waits while too many transfers are in flight.
	void submit(const Transfer &transfer);

	// From one thread. Returns a transfer that has completed on that lane.
	std::optional<Transfer> poll(size_t lane);

private:
	struct Job {
		Transfer transfer{};
		vext::Batch keys; // reused, so that a transfer allocates nothing
	};

	size_t take_job();
	void return_job(size_t index);
	void post(size_t index);

	// In this order, so that the handles go before the cache, and the cache before its PDs.
	std::vector<Lane> lanes_;
	vext::Cache cache_;
	std::array<Job, max_in_flight> jobs_;

	std::vector<uint32_t> pds_; // each lane's index in the cache
	std::mutex mutex_;
	std::condition_variable job_returned_;
	std::vector<size_t> free_jobs_;
};
