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
	return !region.exclusive && region.kind.ends_at_put == request.ends_at_put &&
	       !(request.exclusive() && (holds::seems_held(region) || holds::gather(region)));
}

} // namespace

void Store::move(Region &region, State state)
{
	region.state = state;
	region.in_queue.unlink();
	if (state == State::cached)
		shelf(region.account).queue.push_back(region);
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
				bytes[static_cast<size_t>(region.account)] += region.bytes();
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
	const Range key = source ? source->key_of(request.range()) : request.range();
	const auto stops_search = [&](IntervalNode &node) {
		auto &region = static_cast<Region &>(node);
		return region.exclusive || take(region.handle);
	};
	bins_.any_of(request.pd, [&](const Bins::Bin &bin) {
		if (bin.kind.space != request.space ||
		    bin.kind.ends_at_put != request.ends_at_put ||
		    (request.space != KeySpace::pools && !request.allows(bin.kind.access)))
			return false;
		// Thousands of one buffer may be held exclusively. Each is passed over only once.
		while (IntervalNode *node =
			       request.exact() ? bin.regions.find_equal(key, stops_search)
					       : bin.regions.find_containing(key, stops_search)) {
			if (found)
				return true;
			bins_.set_aside(static_cast<Region &>(*node), true);
		}
		return false;
	});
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
	if (region.is_cached() && region.is_set_aside)
		bins_.set_aside(region, false);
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

bool Store::has_other_bytes_around(Range range)
{
	const Range pages = range.pages();
	const auto has_others = [&](const Region &each) {
		return each.range() != range && each.range().pages().contains(pages);
	};
	return bins_.any_of({}, [&](const Bins::Bin &bin) {
		return bin.kind.space == KeySpace::addresses &&
		       Bins::any_in(bin, {pages.start, pages.start + page_size()}, has_others);
	});
}

const Region *Store::twin_of(const Region &region)
{
	const Region *newest = nullptr;
	const auto compare = [&](const IntervalNode &node) {
		const auto &other = static_cast<const Region &>(node);
		if (other.is_cached() && other.account == region.account &&
		    (!newest || other.turn > newest->turn))
			newest = &other;
		return false;
	};
	bins_.any_of({}, [&](const Bins::Bin &bin) {
		return bin.kind.space == region.kind.space &&
		       bin.regions.find_equal(region.range(), compare);
	});
	return newest;
}

Region &Store::begin(Range key, Kind kind, Account account, const Pd *pd, const Source *source)
{
	if (queue(State::free).empty()) {
		const size_t index = constructed_ % Chunk::size;
		Chunk &chunk = index ? chunks_[constructed_ / Chunk::size] : chunks_.append();
		move(chunk.construct(index), State::free);
		constructed_++;
	}
	Region &region = queue(State::free).front();
	region.set_range(key);
	region.kind = kind;
	region.account = account;
	region.pd = pd;
	region.source = source;
	region.has_mr = region.referenced = false;
	region.miss_ns = region.hits = region.idle_sweeps = 0;
	bins_.insert(region);
	move(region, State::pending);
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
	handle.tag.store(Handle::tag_of(request.pd, request.space) |
				 (serves_local ? Handle::serves_local : 0),
			 std::memory_order_relaxed);
	const Check check = region.watch ? region.watch->check : Check::nothing;
	handle.stamp.store(stamp_of(handle) | static_cast<uintptr_t>(check),
			   std::memory_order_release);
	// Only now, as the hold opens the region to other threads.
	take_hold(region, request, false);

	shelf(region.account).count++;
	shelf(region.account).bytes += region.bytes();
	if (Index *index = index_of(region.kind.space))
		index->insert(handle, [&](auto &&visit) {
			for (const Shelf &each_shelf : shelves_)
				for (const Region &each : each_shelf.queue)
					if (each.kind.space == region.kind.space)
						visit(each.handle);
		});
}

bool Store::retire(Region &region)
{
	if (region.state > State::cached)
		return false;
	bins_.erase(region);
	if (region.state == State::pending) {
		move(region, State::retired);
		return false;
	}
	region.handle.stamp.store(0, std::memory_order_relaxed);
	if (Index *index = index_of(region.kind.space))
		index->erase(region.handle);
	shelf(region.account).count--;
	shelf(region.account).bytes -= region.bytes();
	dead_bytes_ += region.bytes();
	region.turn = turns_++;
	move(region, holds::gather(region) ? State::retired : State::dead);
	on_retire_(region);
	return true;
}

// The bins cannot change while they are walked. retire() puts each region in a queue again.
uint64_t Store::retire_all(Queue &chosen)
{
	uint64_t count = 0;
	while (!chosen.empty())
		count += retire(chosen.front());
	return count;
}

uint64_t Store::retire(const Selection &which)
{
	Queue chosen;
	each(which, [&](Region &region) {
		region.in_queue.unlink();
		chosen.push_back(region);
	});
	return retire_all(chosen);
}

uint64_t Store::retire_covered(const Kind &kind, Range range)
{
	Queue chosen;
	each_cached(kind, range, [&](Region &region) {
		if (!range.contains(region.range()) || holds::seems_held(region))
			return;
		region.miss_ns = 0; // it was not in vain, as the wider one takes its place
		region.in_queue.unlink();
		chosen.push_back(region);
	});
	return retire_all(chosen);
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
