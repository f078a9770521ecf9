// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "store.hpp"

namespace vext::cache {
namespace {

using State = Region::State;

void move_to(Queue &queue, Registration &registration)
{
	registration.in_queue.unlink();
	queue.push_back(registration);
}

// The members that threads peek at without a hold are stored atomically.
void fill(vext_mr &to, const vext_mr &from)
{
	to.size = from.size;
	to.lkey = from.lkey;
	to.rkey = from.rkey;
	to.mr = from.mr;
	to.context = from.context;
	__atomic_store_n(&to.access, from.access, __ATOMIC_RELAXED);
	__atomic_store_n(&to.addr, from.addr, __ATOMIC_RELAXED);
	__atomic_store_n(&to.length, from.length, __ATOMIC_RELAXED);
}

// Its words are closed and stay so, which brings every other get, and the put, to the lock.
void hold_exclusively(Registration &registration)
{
	registration.exclusive = true;
	registration.central_holds = 1;
	registration.in_region.unlink();
	registration.region->cached.push_back(registration);
}

// Its words stay closed too, so that the last put comes to the lock.
void hold_until_put(Registration &registration)
{
	registration.central_holds++;
}

// Takes a hold, unless that and an existing one would exclude each other, or the key would not end
// when the request wants it to.
bool hold_if_free(Registration &registration, const Request &request)
{
	if (registration.exclusive || registration.ends_at_put != request.ends_at_put)
		return false;
	if (!request.exclusive() && !request.ends_at_put) {
		holds::take(registration, true);
		return true;
	}
	if (!request.exclusive()) {
		hold_until_put(registration);
	} else if (holds::seems_held(registration) || holds::gather(registration)) {
		return false;
	} else {
		hold_exclusively(registration);
		registration.used_exclusively = true;
	}
	registration.count_hits(1);
	return true;
}

} // namespace

// The state machine. Everything that a state means for the rest of the store follows here.
void Store::advance(Region &region, State next)
{
	if (next <= region.state)
		return;
	region.state = next;
	if (next != State::invalid)
		return;
	tree_of(region).erase(region);
	while (!region.cached.empty())
		retire(region.cached.front());
}

Handle *Store::handle_of(const vext_mr *mr) const
{
	Chunk *chunk = chunks_.find(mr);
	const size_t offset = reinterpret_cast<uintptr_t>(mr) - reinterpret_cast<uintptr_t>(chunk);
	if (!chunk || offset >= sizeof(chunk->handles) || offset % sizeof(Handle))
		return nullptr;
	Handle &handle = chunk->handles[offset / sizeof(Handle)];
	return handle.mr.size ? &handle : nullptr;
}

uint64_t Store::idle_bytes(const Source &except) const
{
	uint64_t bytes = 0;
	for (size_t number = 0; number < chunks_.size(); number++) {
		const Chunk &chunk = chunks_[number];
		for (size_t i = 0; i < Chunk::size; i++)
			if (const Source *source = chunk.handles[i].cached_by();
			    source && source != &except &&
			    !holds::seems_held(chunk.registrations[i]))
				bytes += chunk.registrations[i].bytes();
	}
	return bytes;
}

Store::DeviceBytes Store::device_bytes() const
{
	DeviceBytes bytes;
	for (const Registration &each : on_device_) {
		bytes.all += each.bytes();
		bytes.idle += holds::seems_held(each) ? 0 : each.bytes();
	}
	return bytes;
}

Handle *Store::hold(const Request &request)
{
	return hold_in(index_, request);
}

Handle *Store::hold_pooled(const Request &request)
{
	return has_pools() && request.suits_pool() ? hold_in(pool_index_, request.for_pool())
						   : nullptr;
}

Handle *Store::hold_in(const Index &index, const Request &request)
{
	const bool pooled = &index == &pool_index_;
	Handle *found = nullptr;
	const auto take = [&](Handle &handle) {
		if ((pooled ? serves_pooled(handle, request) : serves(handle, request)) &&
		    hold_if_free(Chunk::registration_of(handle), request))
			found = &handle;
		return found;
	};
	if (index.search(request, take))
		return found;

	// Some hints did not fit, as when one buffer has many registrations.
	const auto accept = [&](IntervalNode &node) {
		auto &region = static_cast<Region &>(node);
		for (Registration &each : region.cached)
			if (region.in_pool() != pooled || each.exclusive || take(each.handle))
				break;
		return found;
	};
	if (request.exact())
		tree_.find_equal(request.range(), accept);
	else
		tree_.find_containing(request.range(), accept);
	return found;
}

Handle *Store::hold_dmabuf(uint64_t inode, const Request &request,
			   const std::function<bool(void *)> &accept)
{
	Request flagged = request;
	flagged.pd |= Handle::of_dmabuf;
	Handle *found = nullptr;
	dmabufs_.find_equal(key_of_dmabuf(inode), [&](IntervalNode &node) {
		auto &region = static_cast<Region &>(node);
		if (region.cached.empty())
			return found;
		// It has only the one.
		Registration &only = region.cached.front();
		if (serves(only.handle, flagged) && accept(region.watch) &&
		    hold_if_free(only, request))
			found = &only.handle;
		return found;
	});
	return found;
}

Registration *Store::drop(Handle &handle)
{
	Registration &registration = Chunk::registration_of(handle);
	if (!holds::drop(registration))
		return nullptr;
	if (std::exchange(registration.exclusive, false) && registration.is_cached()) {
		registration.in_region.unlink();
		registration.region->cached.push_front(registration);
	}
	return &registration;
}

template <typename Visit> void Store::each_cached(const Selection &which, Visit &&visit)
{
	const auto offer = [&](Registration &each) {
		if (which.has(each))
			visit(each);
	};
	if (which.pool)
		return each_cached_in(*which.pool, offer);
	for (Queue *queue : {&cached_, &on_device_, &pooled_})
		for (auto next = queue->begin(); next != queue->end();)
			offer(*next++);
}

bool Store::has_holders(const Selection &which)
{
	bool held = std::any_of(uncached_.begin(), uncached_.end(),
				[&](const Registration &each) { return which.has(each); });
	each_cached(which, [&](Registration &each) {
		held = held || holds::seems_held(each) || holds::gather(each);
	});
	return held;
}

// It stays in the free queue.
Registration &Store::any_free()
{
	if (free_.empty()) {
		const size_t index = constructed_ % Chunk::size;
		Chunk &chunk = index ? chunks_[constructed_ / Chunk::size] : chunks_.append();
		free_.push_front(chunk.construct(index));
		constructed_++;
	}
	return free_.front();
}

bool Store::has_other_bytes_around(Range range) const
{
	const Range pages = range.pages();
	return tree_.find_overlapping(
		{pages.start, pages.start + page_size()}, [&](const IntervalNode &node) {
			return !static_cast<const Region &>(node).in_pool() &&
			       node.range() != range && node.range().pages().contains(pages);
		});
}

// While all misses are alike, a region of this range would have made a hit. That spares a walk down
// the tree, which is a third of a miss among 100,000 regions.
Region *Store::region_to_join(const Plan &plan, Range range, const Source &source)
{
	const Request &request = plan.request;
	const std::array kind{request.pd, request.access, request.flags};
	kinds_differ_ = kinds_differ_ || request.exclusive() || kind != last_kind_.value_or(kind);
	last_kind_ = kind;
	if (!kinds_differ_ || plan.memory == Memory::dmabuf)
		return nullptr;
	return static_cast<Region *>(tree_.find_equal(range, [&](const IntervalNode &node) {
		const auto &each = static_cast<const Region &>(node);
		return each.state == State::valid && &each.source == &source;
	}));
}

Registration &Store::begin(const Plan &plan, Range range, Source &source)
{
	Registration &registration = any_free();
	Region *region = region_to_join(plan, range, source);
	if (!region) {
		region = &regions_.make(source, plan.memory);
		region->set_range(range);
		tree_of(*region).insert(*region);
	}
	add_reference(*region);
	registration.region = region;
	registration.pd = plan.pd;
	move_to(uncached_, registration);
	return registration;
}

void Store::finish(Registration &registration, const Plan &plan, const vext_mr &mr, bool wanted)
{
	Region &region = *registration.region;
	fill(registration.handle.mr, mr);
	registration.handle.pd.store(
		plan.request.pd | (plan.pools_own ? Handle::pools_own : 0) |
			(plan.memory == Memory::dmabuf ? Handle::of_dmabuf : 0),
		std::memory_order_relaxed);
	if (region.state == State::pending)
		advance(region, wanted ? State::valid : State::invalid);
	if (!wanted || region.state != State::valid) {
		registration.central_holds = 1;
		return;
	}
	// Before the hold, which opens the registration to other threads.
	registration.ends_at_put = plan.request.ends_at_put;
	registration.handle.set_cached_by(region.source);
	region.cached.push_front(registration);
	if (plan.request.exclusive())
		hold_exclusively(registration);
	else if (plan.request.ends_at_put)
		hold_until_put(registration);
	else
		holds::take(registration, false);

	registration.was_cached = true;
	registration.used_exclusively = registration.referenced = false;
	registration.idle_sweeps = 0;
	registration.hits = 0;
	if (region.in_pool()) {
		move_to(pooled_, registration);
		pooled_count_++;
		pooled_bytes_ += registration.bytes();
		pool_index_.insert(registration.handle, {&pooled_});
		if (registration.handle.peek_pd() == Handle::pools_own)
			sole_piece_ = first_pds_pieces_++ ? nullptr : &registration.handle;
	} else {
		move_to(is_on_device(region.memory) ? on_device_ : cached_, registration);
		(is_on_device(region.memory) ? on_device_count_ : cached_count_)++;
		if (region.memory != Memory::dmabuf)
			index_.insert(registration.handle, {&cached_, &on_device_});
	}
}

void Store::retire(Registration &registration)
{
	registration.handle.source.store(0, std::memory_order_relaxed);
	const Memory memory = registration.region->memory;
	if (memory == Memory::pool) {
		pool_index_.erase(registration.handle);
		if (registration.handle.peek_pd() == Handle::pools_own) {
			first_pds_pieces_--;
			sole_piece_ = nullptr;
		}
		pooled_count_--;
		pooled_bytes_ -= registration.bytes();
	} else {
		if (memory != Memory::dmabuf)
			index_.erase(registration.handle);
		(is_on_device(memory) ? on_device_count_ : cached_count_)--;
	}
	registration.in_region.unlink();
	move_to(holds::gather(registration) ? uncached_ : dead_, registration);
	dead_bytes_ += registration.bytes();
}

void Store::retire_all(const Selection &which)
{
	each_cached(which, [&](Registration &each) { retire(each); });
	for (const Registration &each : uncached_)
		if (which.pool && which.has(each))
			advance(*each.region, State::invalid);
}

size_t Store::invalidate(Region &region)
{
	const uint64_t before = entry_count();
	advance(region, State::invalid);
	return before - entry_count();
}

size_t Store::invalidate(Range pages)
{
	size_t retired = 0;
	while (IntervalNode *node = tree_.any_overlapping(pages))
		retired += invalidate(static_cast<Region &>(*node));
	return retired;
}

size_t Store::invalidate_host_memory()
{
	size_t retired = 0;
	while (!cached_.empty())
		retired += invalidate(*cached_.front().region);
	for (const Registration &each : uncached_)
		if (each.region->memory == Memory::host)
			advance(*each.region, State::invalid);
	return retired;
}

Region *Store::detach(Registration &registration)
{
	registration.in_queue.unlink();
	return drop_reference(*registration.region);
}

Region *Store::drop_reference(Region &region)
{
	if (--region.references)
		return nullptr;
	advance(region, State::invalid);
	return &region;
}

void Store::destroy(Registration &registration)
{
	if (std::exchange(registration.was_cached, false))
		dead_bytes_ -= registration.bytes();
	free_.push_front(registration);
}

} // namespace vext::cache
