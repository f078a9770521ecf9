// One cache, and its calls that take the lock.
#pragma once

#include <span>

#include "miss.hpp"
#include "pools.hpp"
#include "stats/publisher.hpp"

// What callers point to. A cache lives in memory that is wiped on fork, so a child finds this
// false.
struct vext_mr_cache {
	bool is_ours = true;
};

namespace vext::cache {

class Probes;

class Cache final : public vext_mr_cache {
public:
	static void *operator new(size_t size);
	static void operator delete(void *cache);

	// A failure leaves its reason for ibv_ext_last_error(). get_worker may throw
	// std::system_error.
	static Result<std::unique_ptr<Cache>>
	create(const Options &options, Pressure &pressure,
	       const std::function<std::shared_ptr<Worker>()> &get_worker);
	Cache(const Options &options, Pressure &pressure);

	bool answers_to(const Options &options) const;
	bool agrees_with(const Options &options) const;

	// For the look-up.
	Parts &parts() { return parts_; }
	// Whether the key is to end at its last put. Such a get takes the lock.
	bool ends_at_put(const Request &request) const
	{
		return request.exact() && !(flags_ & VEXT_MR_CACHE_KEEP_KEYS);
	}

	// Serves a get that the look-up could not. answer is what became of the handle that it
	// found, if any. named is the source of memory that has no addresses.
	Result<const vext_mr *> get(Request request, Validity answer, Probes &probes,
				    Source *named = nullptr);
	Result<const vext_mr *> get_dmabuf(Request request, Dmabuf place);
	int put(const vext_mr *mr, bool revoke);
	// For a hold that the caller of get will never see.
	void put_unseen(const Handle &handle);

	// These five are in pds_and_pools.cpp.
	Result<uint32_t> add_pd(ibv_pd *pd);
	int remove_pd(uint32_t index);
	Result<uint64_t> add_pool(Range range, uint32_t access);
	int remove_pool(uint64_t id);
	int get_pieces(uint64_t id, uint32_t pd, std::span<const vext_mr *> room, size_t &count);

	int add_source(const vext_mr_source *source);
	int remove_source(const char *name);

	int invalidate(Range range);
	int evict(Range range)
	{
		return parts_.evictor.evict_by_reaper(Selection::at(range.pages()));
	}
	int flush();
	vext_mr_cache_stats query();

	bool has_holders();
	// Deregisters everything. Nobody holds anything any more.
	int shut_down() noexcept;

private:
	Result<Made> register_afresh(const Request &request, Source *named, bool unstable);
	Result<Made> register_piece(const Piece &piece, uint32_t pd);
	Result<const Handle *> hold_piece(const Piece &piece, uint32_t pd);
	int register_pool(uint64_t id, uint32_t index);
	int release_pools(Store::Guard &guard, const Selection &which);
	int end_pool(Store::Guard guard, const Pool &pool);

	const uint32_t flags_;
	const bool on_device_;
	Parts parts_;
	const std::string name_; // empty for a private cache
	Pools pools_;
	uint32_t last_pd_ = 0;

	// Other threads reach the rest through these, so they come last.
	Publisher publisher_;
	Job answerer_{[this] { return publisher_.answer([this] { return query(); }), never; },
		      [this] { return publisher_.fd(); }};
	std::optional<Pressure::Member> membership_;
};

// For a call that has ended something, when EBUSY would say that it is still there.
inline int never_busy(int error)
{
	return error == EBUSY ? EIO : error;
}

} // namespace vext::cache
