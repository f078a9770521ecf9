#include "store.hpp"

namespace vext::cache {
namespace {

// The words of an exclusive region, and of one that ends at its put, stay closed. That brings every
// get and put of it to the lock.
void take_hold(Region &region, const Request &request, bool is_use)
{
	if (!request.exclusive() && !request.ends_at_put)
		return holds::take(region, is_use);
	region.central_holds++;
	region.exclusive = request.exclusive();
	region.used_exclusively = region.exclusive && is_use;
	region.count_hits(is_use);
}

// False if this hold and an existing one would exclude each other, or if the key would not end when
// the request wants it to.
bool is_free_for(Region &region, const Request &request)
{
	return !region.exclusive && region.ends_at_put == request.ends_at_put &&
	       !(request.exclusive() && (holds::seems_held(region) || holds::gather(region)));
}

} // namespace

void Store::move(Region &region, State state)
{
	region.state = state;
	region.in_queue.unlink();
	if (state == State::cached)
		shelf(region.terms.account).queue.push_back(region);
	else if (state == State::free)
		queue(state).push_front(region); // its memory is warm
	else
		queue(state).push_back(region);
}

// The lock is dropped after each chunk, so that no miss waits for all of them.
std::array<uint64_t, accounts> Store::idle_bytes()
{
	std::array<uint64_t, accounts> bytes{};
	for (size_t number = 0; number < chunks_.size(); number++) {
		const auto guard = lock();
		for (const Handle &handle : chunks_[number].handles)
			if (const Region &region = Chunk::region_of(handle);
			    handle.stamp && !holds::seems_held(region))
				bytes[static_cast<size_t>(region.terms.account)] += region.bytes();
	}
	return bytes;
}

Handle *Store::hold(const Request &request, const Source *source)
{
	Handle *found = nullptr;
	const auto take = [&](Handle &handle) {
		Region &region = Chunk::region_of(handle);
		if (region.is_cached() && request.accepts(handle) && is_free_for(region, request) &&
		    (!source || source->recognises(region.watch.get()))) {
			take_hold(region, request, true);
			found = &handle;
		}
		return found;
	};
	if (const Index *index = index_of(request.space); index && index->search(request, take))
		return found;

	// Some hints did not fit, as when one buffer has many regions.
	const auto accept = [&](IntervalNode &node) {
		return take(static_cast<Region &>(node).handle);
	};
	const Range key = source ? source->key_of(request.range()) : request.range();
	if (const IntervalSet &tree = trees_[size_t(request.space)]; request.exact())
		tree.find_equal(key, accept);
	else
		tree.find_containing(key, accept);
	return found;
}

Region *Store::drop(const vext_mr *mr)
{
	Chunk *chunk = chunks_.find(mr);
	const size_t offset = reinterpret_cast<uintptr_t>(mr) - reinterpret_cast<uintptr_t>(chunk);
	if (!chunk || offset >= sizeof(chunk->handles) || offset % sizeof(Handle) || !mr->size)
		return nullptr;
	Region &region = chunk->regions[offset / sizeof(Handle)];
	if (!holds::drop(region))
		return nullptr;
	region.exclusive = false;
	return &region;
}

bool Store::has_holders(const Selection &which)
{
	bool held = std::any_of(queue(State::retired).begin(), queue(State::retired).end(),
				[&](const Region &each) { return which.has(each); });
	each(which, [&](Region &region) {
		held = held || !region.is_cached() || holds::seems_held(region) ||
		       holds::gather(region);
	});
	return held;
}

bool Store::has_other_bytes_around(Range range) const
{
	const Range pages = range.pages();
	return trees_[size_t(KeySpace::addresses)].find_overlapping(
		{pages.start, pages.start + page_size()}, [&](const IntervalNode &node) {
			return node.range() != range && node.range().pages().contains(pages);
		});
}

const Region *Store::twin_of(const Region &region) const
{
	const Region *newest = nullptr;
	trees_[size_t(region.terms.space)].find_equal(
		region.range(), [&](const IntervalNode &node) {
			const auto &other = static_cast<const Region &>(node);
			if (other.is_cached() && other.terms.account == region.terms.account &&
			    (!newest || other.turn > newest->turn))
				newest = &other;
			return false;
		});
	return newest;
}

Region &Store::begin(Range key, Terms terms, const Pd *pd, const Source *source)
{
	if (queue(State::free).empty()) {
		const size_t index = constructed_ % Chunk::size;
		Chunk &chunk = index ? chunks_[constructed_ / Chunk::size] : chunks_.append();
		move(chunk.construct(index), State::free);
		constructed_++;
	}
	Region &region = queue(State::free).front();
	region.set_range(key);
	region.terms = terms;
	region.pd = pd;
	region.source = source;
	region.has_mr = region.referenced = false;
	region.hits = region.idle_sweeps = 0;
	move(region, State::pending);
	tree_of(region).insert(region);
	return region;
}

// The members that threads peek at without a hold are stored atomically.
void Store::give_mr(Region &region, const vext_mr &mr)
{
	vext_mr &to = region.handle.mr;
	to.size = mr.size;
	to.lkey = mr.lkey;
	to.rkey = mr.rkey;
	to.mr = mr.mr;
	to.context = mr.context;
	__atomic_store_n(&to.access, mr.access, __ATOMIC_RELAXED);
	__atomic_store_n(&to.addr, mr.addr, __ATOMIC_RELAXED);
	__atomic_store_n(&to.length, mr.length, __ATOMIC_RELAXED);
	region.has_mr = true;
}

void Store::finish(Region &region, const Request &request, bool serves_local)
{
	Handle &handle = region.handle;
	if (region.watch && region.watch->is_polled)
		polled_.push_back(region);
	if (region.state != State::pending) {
		region.central_holds = 1;
		return;
	}
	move(region, State::cached);
	region.was_cached = true;
	region.turn = turns_++;
	region.ends_at_put = request.ends_at_put;
	handle.tag.store(Handle::tag_of(request.pd, request.space) |
				 (serves_local ? Handle::serves_local : 0),
			 std::memory_order_relaxed);
	const Check check = region.watch ? region.watch->check : Check::nothing;
	handle.stamp.store(stamp_of(handle) | static_cast<uintptr_t>(check),
			   std::memory_order_release);
	// Only now, as the hold opens the region to other threads.
	take_hold(region, request, false);

	shelf(region.terms.account).count++;
	shelf(region.terms.account).bytes += region.bytes();
	if (Index *index = index_of(region.terms.space))
		index->insert(handle, tree_of(region));
}

bool Store::retire(Region &region)
{
	if (region.state > State::cached)
		return false;
	tree_of(region).erase(region);
	if (region.state == State::pending) {
		move(region, State::retired);
		return false;
	}
	region.handle.stamp.store(0, std::memory_order_relaxed);
	if (Index *index = index_of(region.terms.space))
		index->erase(region.handle);
	shelf(region.terms.account).count--;
	shelf(region.terms.account).bytes -= region.bytes();
	dead_bytes_ += region.bytes();
	region.turn = turns_++;
	move(region, holds::gather(region) ? State::retired : State::dead);
	return true;
}

uint64_t Store::retire(const Selection &which)
{
	// The trees cannot change while they are walked. retire() puts each in a queue again.
	Queue chosen;
	each(which, [&](Region &region) {
		region.in_queue.unlink();
		chosen.push_back(region);
	});
	uint64_t count = 0;
	while (!chosen.empty())
		count += retire(chosen.front());
	return count;
}

void Store::begin_release(Region &region)
{
	retire(region);
	if (region.state != State::dead)
		region.turn = turns_++;
	region.in_polled.unlink();
	region.releaser = pthread_self();
	move(region, State::releasing);
}

void Store::end_release(Region &region, int error)
{
	if (std::exchange(region.was_cached, false))
		dead_bytes_ -= region.bytes();
	region.error = error;
	move(region, error ? State::stuck : State::free);
}

} // namespace vext::cache
