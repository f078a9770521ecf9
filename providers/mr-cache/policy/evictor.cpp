#include "evictor.hpp"

namespace vext::cache {
namespace {

// With an idle lifetime, every region is looked at this many times in each.
constexpr uint8_t sweeps_per_lifetime = 4;

// Both the clock algorithm and the sweeps want to know whether a region has been used.
void note_use(Region &region)
{
	if (holds::take_use(region)) {
		region.referenced = true;
		region.idle_sweeps = 0;
	}
}

// The clock algorithm: a region that has been used since the hand last passed it gets another
// round. Gives an idle one, or null after passing so many held ones.
Region *turn_clock(Store::Shelf &shelf, uint64_t max_held)
{
	// Other threads may use them as fast as we pass them, so only the first round spares any.
	for (uint64_t passed = 0, held = 0; passed < 2 * shelf.count && held < max_held; passed++) {
		Region &candidate = shelf.queue.front();
		note_use(candidate);
		const bool used = std::exchange(candidate.referenced, false);
		if (holds::seems_held(candidate))
			held++;
		else if (!used || passed >= shelf.count)
			return &candidate;
		shelf.queue.pop_front();
		shelf.queue.push_back(candidate);
	}
	return nullptr;
}

// True if the region has been idle for a whole lifetime, which the first sweep that finds it idle
// begins.
bool has_expired(Region &region)
{
	// In this order, so that a get and put between the two cannot pass unseen.
	const bool held = holds::seems_held(region);
	region.idle_sweeps = held ? 0 : region.idle_sweeps + 1;
	note_use(region);
	return region.idle_sweeps > sweeps_per_lifetime;
}

} // namespace

void Evictor::evict(Region &region)
{
	store_.retire(region);
	statistics_.count_eviction();
}

bool Evictor::release_dead()
{
	auto guard = store_.lock();
	invalidator_.catch_up();
	return releaser_.release_dead(guard);
}

// The account of idle bytes frees none of max_bytes, but may free what the device is short of.
Region *Evictor::choose_victim(Amount wanted, Amount freed, bool thoroughly)
{
	// Looking past every held region would make each miss linear when most are held.
	const uint64_t max_held = thoroughly ? UINT64_MAX : 256;
	Store::Shelf *first = &store_.shelf(Account::pinned_bytes);
	Store::Shelf *second = &store_.shelf(Account::idle_bytes);
	if (!thoroughly && freed.regions >= wanted.regions)
		return turn_clock(*first, max_held);
	if (!wanted.bytes && second->count > first->count)
		std::swap(first, second);
	Region *victim = turn_clock(*first, max_held);
	return victim ? victim : turn_clock(*second, max_held);
}

bool Evictor::make_room(Amount wanted, bool thoroughly)
{
	auto guard = store_.lock();
	Amount freed;
	// Each is released at once. If it were left dead, the reaper might take it, and the caller
	// would evict more than it needs.
	for (; !freed.covers(wanted); freed.regions++) {
		Region *victim = choose_victim(wanted, freed, thoroughly);
		if (!victim)
			break;
		freed.bytes += victim->bytes();
		evict(*victim);
		if (!victim->hits)
			statistics_.count_wasted_eviction();
		if (victim->state == Region::State::dead)
			releaser_.remember(releaser_.release(guard, *victim));
	}
	return releaser_.release_dead(guard) || freed;
}

void Evictor::evict_idle(const Selection &which)
{
	invalidator_.catch_up();
	Queue chosen;
	store_.each(which, [&](Region &region) {
		if (region.is_cached() && region.account != Account::none &&
		    !holds::seems_held(region)) {
			region.in_queue.unlink();
			chosen.push_back(region);
		}
	});
	while (!chosen.empty())
		evict(chosen.front());
}

int Evictor::evict_by_reaper(const Selection &which)
{
	auto guard = store_.lock();
	evict_idle(which);
	return releaser_.finish(guard, which, true);
}

void Evictor::trim_idle_bytes()
{
	const uint64_t limit = budget_.limits().device_idle_bytes;
	Store::Shelf &shelf = store_.shelf(Account::idle_bytes);
	uint64_t idle = 0;
	for (const Region &region : shelf.queue)
		idle += holds::seems_held(region) ? 0 : region.bytes();
	while (Region *victim = idle > limit ? turn_clock(shelf, UINT64_MAX) : nullptr) {
		idle -= std::min<uint64_t>(idle, victim->bytes());
		evict(*victim);
	}
}

// An empty cache is not swept, so that it uses no CPU.
Clock::time_point Evictor::sweep()
{
	if (!budget_.limits().idle || (next_sweep_ != never && Clock::now() < next_sweep_))
		return next_sweep_;
	bool any_left = false;
	for (const Account account : {Account::pinned_bytes, Account::idle_bytes}) {
		Queue &queue = store_.shelf(account).queue;
		for (auto next = queue.begin(); next != queue.end();)
			if (Region &region = *next++; has_expired(region))
				evict(region);
		any_left = any_left || !queue.empty();
	}
	const auto between = std::max<Clock::duration>(*budget_.limits().idle / sweeps_per_lifetime,
						       std::chrono::milliseconds(1));
	return next_sweep_ = any_left ? Clock::now() + between : never;
}

} // namespace vext::cache
