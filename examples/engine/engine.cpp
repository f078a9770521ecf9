// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "engine.hpp"

namespace {

constexpr unsigned writable_by_peer = IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_WRITE;

} // namespace

Engine::Engine(std::vector<Lane> lanes) : lanes_(std::move(lanes)), cache_(lanes_.at(0).pd())
{
	// The first PD is there already, and adding it again gives its index.
	for (const Lane &lane : lanes_)
		pds_.push_back(cache_.add_pd(lane.pd()));
	for (size_t index = 0; index < jobs_.size(); index++) {
		jobs_[index].keys.reserve(2 * slices);
		free_jobs_.push_back(index);
	}
}

vext::Pool Engine::add_pool(void *addr, size_t length)
{
	return cache_.add_pool(addr, length, writable_by_peer);
}

void Engine::submit(const Transfer &transfer)
{
	// Each slice's source, and then its target.
	std::array<vext_mr_slice, 2 * slices> wanted{};
	const uint32_t pd = pds_.at(transfer.lane);
	for (size_t i = 0; i < slices; i++) {
		const size_t offset = i * slice_size;
		wanted[2 * i] = vext::slice(transfer.from + offset, slice_size, 0, pd);
		wanted[2 * i + 1] =
			vext::slice(transfer.to + offset, slice_size, writable_by_peer, pd);
	}

	const size_t index = take_job();
	Job &job = jobs_[index];
	job.transfer = transfer;
	try {
		// The peer is trusted with the whole pool, also between transfers. Without
		// VEXT_MR_COVER each target would get an MR of its own, which ends at its put.
		cache_.get_many(job.keys, wanted.data(), wanted.size(), VEXT_MR_COVER);
	} catch (...) {
		return_job(index);
		throw;
	}
	post(index);
}

// From here on the job is the polling thread's.
void Engine::post(size_t index)
{
	const Job &job = jobs_[index];
	std::array<ibv_sge, slices> sources{};
	std::array<ibv_send_wr, slices> writes{};
	for (size_t i = 0; i < slices; i++) {
		const size_t offset = i * slice_size;
		sources[i] = {reinterpret_cast<uintptr_t>(job.transfer.from + offset), slice_size,
			      job.keys[2 * i].lkey};
		ibv_send_wr &write = writes[i];
		write.wr_id = index;
		write.opcode = IBV_WR_RDMA_WRITE;
		write.sg_list = &sources[i];
		write.num_sge = 1;
		write.wr.rdma = {reinterpret_cast<uintptr_t>(job.transfer.to + offset),
				 job.keys[2 * i + 1].rkey};
		if (i + 1 < slices)
			write.next = &writes[i + 1];
		else
			write.send_flags = IBV_SEND_SIGNALED;
	}
	lanes_[job.transfer.lane].post(writes.data());
}

std::optional<Transfer> Engine::poll(size_t lane)
{
	const auto index = lanes_.at(lane).poll();
	if (!index)
		return {};
	Job &job = jobs_.at(*index);
	const Transfer done = job.transfer;
	job.keys.put();
	return_job(*index);
	return done;
}

size_t Engine::take_job()
{
	std::unique_lock<std::mutex> guard(mutex_);
	job_returned_.wait(guard, [this] { return !free_jobs_.empty(); });
	const size_t index = free_jobs_.back();
	free_jobs_.pop_back();
	return index;
}

void Engine::return_job(size_t index)
{
	const std::lock_guard<std::mutex> guard(mutex_);
	free_jobs_.push_back(index);
	job_returned_.notify_one();
}
