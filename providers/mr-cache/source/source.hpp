// A source knows one kind of memory: how it is claimed, pinned, validated and polled. It knows
// nothing of the store, to which it describes its memory in the plain data of Terms.
#pragma once

#include <climits>
#include <memory>
#include <optional>

#include <infiniband/vext_mr_cache.h>

#include "util/range.hpp"

namespace vext::cache {

// Requests are looked up by a range in one of these.
enum class KeySpace : uint8_t {
	addresses,
	pools, // addresses too, but looked at first
	files  // what Source::key_of() gives
};

// The limit that a region's bytes count against.
enum class Account : uint8_t {
	pinned_bytes, // max_bytes. Only these regions are subject to admission
	idle_bytes,   // max_device_idle_bytes
	none	      // it is outside all limits, and never evicted
};
constexpr size_t accounts = 3;

struct Terms {
	KeySpace space = KeySpace::addresses;
	Account account = Account::pinned_bytes;
};

// What a hit must do before it trusts that no change has been reported.
enum class Check : uint8_t {
	not_cached,
	nothing,
	probe, // Reports::probe()
	watch  // Watch::confirm()
};

enum class Validity {
	current = 0,
	changed = ESTALE,
	unknown = EBUSY // nobody can tell just now
};

using Refusal = std::optional<vext_mr_bypass_reason>;

// What a source keeps for a region. It is called, and destroyed, under no lock.
class Watch {
public:
	Watch(Check its_check, bool polled) : check(its_check), is_polled(polled) {}
	Watch(const Watch &) = delete;
	virtual ~Watch() = default;

	// Gives back what it holds in the kernel under that token. It calls no allocator.
	virtual void end(void *) {}
	// The answer need only be true of these bytes, for these rights. "Changed" ends the whole
	// region.
	virtual Validity confirm(Range, uint32_t) { return Validity::current; }
	// If it is polled, this is asked a few times a second. The argument says whether it is
	// held.
	virtual bool is_worth_keeping(bool) { return true; }

	Check check;
	const bool is_polled;
};

// Where a range starts in a dma-buf.
struct Dmabuf {
	int fd = -1;
	uint64_t offset = 0;
};

// What a source makes an MR from, and may use again for the same range on another PD.
class Export;

// What a miss lends to a source, to make MRs of one range with.
class Pinner {
public:
	// The error of pin() when the limits have no room. No registrar gives it.
	static constexpr int no_room = INT_MAX;

	// By address, unless a dma-buf is given.
	virtual Result<vext_mr> pin(const Dmabuf *through) noexcept = 0;
	virtual void unpin(const vext_mr &mr) noexcept = 0;

	Range range; // it may be less than the region's key, and differ from one call to the next
	void *cookie = nullptr; // names the region in Reports
	bool takes_dmabufs = false;
	std::shared_ptr<const Export> earlier; // that of a cached region of this range, if any

protected:
	~Pinner() = default;
};

// Exactly one of the first three is set.
struct Pinned {
	Pinned(Result<vext_mr> made) : error(made.error().code)
	{
		if (made)
			mr = *made;
	}
	Pinned(vext_mr_bypass_reason reason) : refusal(reason) {}

	std::optional<vext_mr> mr;
	int error = 0;
	Refusal refusal;
	std::shared_ptr<Watch> watch; // null if the memory cannot change
	void *token = nullptr;
	std::shared_ptr<const Export> exported;
};

class Source {
public:
	explicit Source(Terms its_terms) : terms(its_terms) {}
	Source(const Source &) = delete;

	// These two are called under no lock.

	// Makes an MR that need not stay true. It does not refuse.
	virtual Pinned pin(Pinner &pinner) { return pinner.pin(nullptr); }
	// Watches and pins, in an order that lets no change slip between the two.
	virtual Pinned watch_and_pin(Pinner &pinner) = 0;

	// These two are called under the store's lock.

	virtual Range key_of(Range range) const { return range; }
	// Whether a region that was found by its key is of this memory.
	virtual bool recognises(Watch *) const { return true; }

	const Terms terms;

protected:
	~Source() = default;
};

// Has one source watch the memory, and where that refuses, another.
class EitherSource final : public Source {
public:
	EitherSource(Source &first, Source &second)
		: Source(first.terms), first_(first), second_(second)
	{
	}

	Pinned watch_and_pin(Pinner &pinner) override
	{
		Pinned first = first_.watch_and_pin(pinner);
		// With these the CPU's page tables say nothing about the memory.
		if (!first.refusal || first.refusal == VEXT_MR_BYPASS_UNMAPPED ||
		    first.refusal == VEXT_MR_BYPASS_DEVICE_MEMORY)
			return first;
		Pinned second = second_.watch_and_pin(pinner);
		return second.refusal == VEXT_MR_BYPASS_NO_MONITOR ? first : second;
	}

private:
	Source &first_, &second_;
};

class Surroundings;

// A source's word that some memory is its own.
struct Claim {
	Source *source = nullptr;
	Range bounds = all_addresses; // nothing outside them may be registered
	Refusal refusal{};
	std::shared_ptr<Source> use{};		    // for one that can be removed: this keeps it
	uint64_t version = 0;			    // see Sources::stands()
	bool is_one_piece = false;		    // a local MR had best cover all of the bounds
	const Surroundings *surroundings = nullptr; // if what lies around it can be looked at
};

} // namespace vext::cache
