// With ibv_fork_init(), libibverbs counts registered pages by address, keeps them from children,
// and assumes that they are deregistered before they are unmapped. So an MR that it tracks may not
// be cached. Where the kernel copies pinned pages at a fork, tracking is not needed, and an MR can
// be taken out of it: ibv_dofork_range() undoes what ibv_reg_mr() did, and ibv_dereg_mr() leaves
// the counts alone if the MR's length is 0.
#pragma once

#include "util/mapping.hpp"
#include "util/tasks.hpp"
#include "util/verbs.hpp"

namespace vext {

enum class ForkTracking : uint8_t {
	unknown,
	off,
	needless, // it is on, and the kernel copies pinned pages
	needed
};

// If libibverbs keeps a page from children, that splits the page's mapping, and mremap() refuses a
// range that spans two. True if in doubt.
inline bool tracks_a_page()
{
	const size_t page = page_size();
	auto pages = Mapping::create(3 * page);
	void *middle = static_cast<char *>(pages->addr()) + page;
	if (!pages || verbs().dontfork_range(middle, page))
		return true;
	// The third page is in the way, so this fails in either case.
	const bool split =
		mremap(pages->addr(), 2 * page, 3 * page, 0) != MAP_FAILED || errno != ENOMEM;
	verbs().dofork_range(middle, page);
	return split;
}

// It makes it too late for ibv_fork_init(), as a registration does, and so its answer is final.
//
// ibv_is_fork_initialized() says IBV_FORK_UNNEEDED if the kernel copies pinned pages. Yet rdma-core
// 35 to 50 tracks all the same when it is told to.
inline ForkTracking ask_libibverbs_about_forks()
{
	constexpr int unneeded = 2; // the headers of rdma-core 33 lack it
	if (!tracks_a_page())
		return ForkTracking::off;
	return verbs().is_fork_initialized && verbs().is_fork_initialized() == unneeded
		       ? ForkTracking::needless
		       : ForkTracking::needed;
}

// What becomes of the MRs of one registrar. Thread safe.
class ForkTracker {
public:
	// Ask once one has been made, or is about to be: a program with no RDMA device open makes
	// none with libibverbs, and may yet call ibv_fork_init(). The first call may allocate.
	ForkTracking get() noexcept
	{
		const KeepErrno keep_errno;
		if (known_ == ForkTracking::unknown)
			int_call([this] {
				known_ = may_have_open("/infiniband/uverbs")
						 ? ask_libibverbs_about_forks()
						 : ForkTracking::off;
				return 0;
			});
		return known_ == ForkTracking::unknown ? ForkTracking::needed : known_.load();
	}
	bool is_on() noexcept { return get() != ForkTracking::off; }
	ForkTracking known() const { return known_; }

private:
	std::atomic<ForkTracking> known_{ForkTracking::unknown};
};

} // namespace vext
