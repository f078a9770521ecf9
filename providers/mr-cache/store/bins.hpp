// The regions that are pending or cached, sorted by kind and then by key. A search looks only at
// the kinds that could serve it, so its cost does not depend on how many others lie at the same
// addresses.
#pragma once

#include <boost/intrusive/set.hpp>

#include "region.hpp"
#include "util/slab.hpp"

namespace vext::cache {

// Guarded by the store's lock. It does not call the allocator.
class Bins {
public:
	struct Bin : boost::intrusive::set_base_hook<> {
		explicit Bin(const Kind &its_kind) : kind(its_kind) {}

		const Kind kind;
		IntervalSet regions;
		IntervalSet set_aside; // those that a search has found to be held exclusively
		size_t count = 0;
	};

	Bin *find(const Kind &kind)
	{
		const auto found = bins_.find(kind);
		return found == bins_.end() ? nullptr : &*found;
	}

	// Throws std::bad_alloc.
	void insert(Region &region)
	{
		Bin *bin = find(region.kind);
		if (!bin)
			bins_.insert(*(bin = &places_.make(region.kind)));
		region.is_set_aside = false;
		bin->regions.insert(region);
		bin->count++;
	}

	void erase(Region &region)
	{
		Bin &bin = *find(region.kind);
		set_of(bin, region).erase(region);
		if (--bin.count)
			return;
		bins_.erase(bins_.iterator_to(bin));
		places_.destroy(bin);
	}

	void set_aside(Region &region, bool is_aside)
	{
		Bin &bin = *find(region.kind);
		set_of(bin, region).erase(region);
		region.is_set_aside = is_aside;
		set_of(bin, region).insert(region);
	}

	// Offers accept the bins of one PD, or of all, until it takes one.
	template <typename Accept> bool any_of(std::optional<uint32_t> pd, Accept &&accept)
	{
		for (auto bin = bins_.lower_bound(Kind{pd.value_or(0)});
		     bin != bins_.end() && (!pd || bin->kind.pd == pd); ++bin)
			if (accept(*bin))
				return true;
		return false;
	}

	// The same for the regions of a bin that overlap a range.
	template <typename Accept> static bool any_in(const Bin &bin, Range range, Accept &&accept)
	{
		const auto take = [&](IntervalNode &node) {
			return accept(static_cast<Region &>(node));
		};
		return bin.regions.find_overlapping(range, take) ||
		       bin.set_aside.find_overlapping(range, take);
	}

private:
	struct KindOf {
		using type = Kind;
		const Kind &operator()(const Bin &bin) const { return bin.kind; }
	};

	static IntervalSet &set_of(Bin &bin, const Region &region)
	{
		return region.is_set_aside ? bin.set_aside : bin.regions;
	}

	Arena<Bin> places_;
	boost::intrusive::set<Bin, boost::intrusive::key_of_value<KindOf>> bins_;
};

} // namespace vext::cache
