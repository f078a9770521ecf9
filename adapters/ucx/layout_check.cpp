// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "layout_check.hpp"

#include <bit>

#include "util/mapping.hpp"

namespace vext::ucx {
namespace {

struct Trial {
	Region *registered = nullptr; // by the last call
	int registrations = 0, deregistrations = 0;
};

constexpr Ops trial_ops{
	[](void *context, Rcache *, void *arg, Region *region, uint16_t) {
		auto &trial = *static_cast<Trial *>(context);
		trial.registered = arg == context ? region : nullptr;
		trial.registrations++;
		return ok;
	},
	[](void *context, Rcache *, Region *) { static_cast<Trial *>(context)->deregistrations++; },
	{[](void *, Rcache *, void *, void *, void *) {},
	 [](void *, Rcache *, void *, void *, void *) {}}};

// With one region, the root of a page table points to it, with the lowest bit set.
bool has_page_table_near_start(const Rcache *cache, const Region *only)
{
	const auto *words = reinterpret_cast<const uintptr_t *>(cache);
	return std::count(words, words + page_table_within / sizeof(*words),
			  reinterpret_cast<uintptr_t>(only) | 1);
}

} // namespace

bool looks_right(const LateParams &params)
{
	return reinterpret_cast<uintptr_t>(params.callbacks.ops) > UINT16_MAX + 1U;
}

bool looks_right(const EarlyParams &params)
{
	return std::has_single_bit(params.alignment) && params.alignment <= params.max_alignment &&
	       params.max_alignment <= page_size();
}

template <typename Params> Status try_layout(const Library &library, const Params &theirs)
{
	constexpr bool is_late = std::is_same_v<Params, LateParams>;
	// Its own, as an invalidation reaches every cache. UCX may look up its frame.
	auto memory = Mapping::create(page_size(), PROT_READ | PROT_WRITE,
				      MAP_PRIVATE | MAP_ANONYMOUS | MAP_POPULATE);
	if (!memory)
		return unsupported;
	const Range page = memory->range();
	Trial trial;
	Params params = theirs;
	params.callbacks.ops = &trial_ops;
	params.callbacks.context = &trial;
	params.limits = {theirs.limits.flags, SIZE_MAX, SIZE_MAX, SIZE_MAX};
	Rcache *cache = nullptr;
	if (const Status status = library.create(&params, "vext-trial", nullptr, &cache))
		return status;

	const auto use = [&](int registrations) {
		Region *region = nullptr;
		const auto arg = reinterpret_cast<uintptr_t>(&trial),
			   out = reinterpret_cast<uintptr_t>(&region);
		if (is_late ? library.get(cache, page.addr(), page.length(), page_size(), PROT_READ,
					  arg, out)
			    : library.get(cache, page.addr(), page.length(), PROT_READ, arg, out,
					  0))
			return false;
		const bool right = region && region == trial.registered &&
				   Range{region->start, region->end} == page &&
				   has_page_table_near_start(cache, region);
		if (region)
			library.put(cache, region);
		return right && trial.registrations == registrations;
	};
	bool right = !std::memcmp(&reinterpret_cast<Params *>(cache)->callbacks, &params.callbacks,
				  sizeof(Callbacks)) &&
		     use(1) && use(1);
	library.invalidate(page);
	right = right && use(2);
	library.destroy(cache);
	return right && trial.deregistrations == 2 ? ok : other_layout;
}

template Status try_layout(const Library &, const EarlyParams &);
template Status try_layout(const Library &, const LateParams &);

} // namespace vext::ucx
