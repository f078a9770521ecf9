// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "followed_mappings.hpp"

#include "util/maps_file.hpp"

namespace vext::mmu {
namespace {

using Probe = Userfaultfd::Probe;
using Caller = FollowedMappings::Caller;

vext_mmu_refusal refusal_for(int follow_error)
{
	switch (follow_error) {
	case EBUSY:
		return VEXT_MMU_REFUSED_FOREIGN;
	case EINVAL:
	case EPERM:
		return VEXT_MMU_REFUSED_MEMORY_KIND;
	default:
		return VEXT_MMU_REFUSED_RESOURCES;
	}
}

Probe probe(const Userfaultfd &uffd, Range pages, Patience &patience)
{
	Probe answer = uffd.probe(pages);
	while (answer == Probe::in_flight && patience.wait())
		answer = uffd.probe(pages);
	return answer;
}

Range first_page(Range range)
{
	return {range.start, range.start + page_size()};
}

// The probe does not tell private hugetlb from shared, nor a file from anonymous memory. So then
// the mapping is looked up again.
Probe probe_and_look(const Userfaultfd &uffd, const ProcMaps &maps, const Vma &vma, Range part,
		     Patience &patience)
{
	const Probe answer = probe(uffd, vma.huge ? first_page(vma.range) : part, patience);
	if (answer != Probe::anonymous)
		return answer;
	auto now = maps.find(vma.range.start);
	return now && (vma.huge ? *now == vma : now->ordinary && now->range.contains(vma.range))
		       ? answer
		       : Probe::other;
}

bool is_locked(Range pages)
{
	// With MS_ASYNC it does nothing but refuse locked memory.
	return syscall(SYS_msync, pages.start, pages.length(), MS_ASYNC | MS_INVALIDATE) &&
	       errno == EBUSY;
}

// The result may not own the lock, if the caller is the reader.
std::unique_lock<Mutex> take(Mutex &lock, Caller caller)
{
	return caller == Caller::reader ? std::unique_lock(lock, std::try_to_lock)
					: std::unique_lock(lock);
}

} // namespace

bool FollowedMappings::follows(const Userfaultfd &uffd, Range pages)
{
	std::unique_lock guard(monitor_lock_);
	if (!(executable.inode ? table_.is_trusted(pages)
			       : table_.record_at(pages.start).contains(pages)) ||
	    (is_leaving_ && leaving_.overlaps(pages)))
		return false;
	const bool has_room = table_.room() >= table_.room_wanted();
	guard.unlock();
	if (!has_room) {
		const std::lock_guard changing(change_lock_);
		if (!make_room())
			return false;
	}
	// The probe does not say whose the mapping is. Following what is ours already changes
	// nothing.
	Patience patience;
	if (probe(uffd, pages, patience) != Probe::anonymous || uffd.follow(pages))
		return false;
	// The reader may have let go of everything just before that.
	if (watches_.gpu.forbids_following())
		return uffd.unfollow(pages), false;
	// If an event spoilt the watch and the mapping was let go, we have just followed a part of
	// it. With a record, that is let go when the watch ends.
	guard.lock();
	if (!table_.record_at(pages.start).contains(pages))
		table_.add(pages);
	return true;
}

vext_mmu_refusal FollowedMappings::follow(const Userfaultfd &uffd, const ProcMaps &maps,
					  Range pages, const IntervalNode &watch)
{
	const std::lock_guard guard(change_lock_);
	if (closed_)
		return VEXT_MMU_REFUSED_NO_MONITOR;
	if (watches_.gpu.forbids_following())
		return VEXT_MMU_REFUSED_GPU_HMM;
	for (Patience patience; !pages.empty();) {
		if (!make_room())
			return VEXT_MMU_REFUSED_RESOURCES;
		if (const auto refusal = follow_mapping_at(uffd, maps, pages, watch, patience))
			return refusal;
	}
	return VEXT_MMU_REFUSED_NOTHING;
}

bool FollowedMappings::make_room()
{
	std::unique_lock guard(monitor_lock_);
	const size_t wanted = table_.room_wanted();
	guard.unlock();
	// With a margin, so that few watches have to do this.
	return wanted <= table_.room() || !int_call([&] {
		       table_.reserve(wanted + wanted / 4);
		       return 0;
	       });
}

// Follows the mapping at the start of rest, and takes what that covers off rest.
vext_mmu_refusal FollowedMappings::follow_mapping_at(const Userfaultfd &uffd, const ProcMaps &maps,
						     Range &rest, const IntervalNode &watch,
						     Patience &patience)
{
	Vma failed;
	int error = 0;
	// The kernel merges neighbours into one mapping, so other threads can change it under us.
	for (int tries = 0; tries < 8; tries++) {
		auto vma = maps.find(rest.start);
		if (vma.error().code == EAGAIN)
			continue;
		if (!vma)
			return vma.error().code == ENOENT ? VEXT_MMU_REFUSED_UNMAPPED
							  : VEXT_MMU_REFUSED_RESOURCES;
		if (!vma->accessible.value_or(true))
			return VEXT_MMU_REFUSED_DEVICE_MEMORY;
		if (!vma->ordinary && !vma->huge)
			return VEXT_MMU_REFUSED_MEMORY_KIND;
		if (error && *vma == failed)
			return refusal_for(error);

		const Range part = rest.intersection(vma->range);
		if (!vma->accessible.has_value())
			if (const auto refusal = check_access(uffd, vma->range, part, patience))
				return refusal;
		if (!may_follow(*vma))
			return VEXT_MMU_REFUSED_RESOURCES;
		if (!fire_if_unfollowed(uffd, *vma, watch, patience))
			break;
		failed = *vma;
		error = uffd.follow(vma->range);
		if (error)
			continue;
		const Range followed = follow_locks_parts(uffd, maps, *vma, watch, patience);
		any_followed_ = true;

		// Following succeeds on shared memory and across holes too, so ask what is there
		// now. That also waits for the late events of these addresses, which would cut the
		// new record.
		const Probe now = vma->huge || executable.inode
					  ? probe_and_look(uffd, maps, *vma, part, patience)
					  : probe(uffd, part, patience);
		const Time until = keep_until(vma->range);
		const std::lock_guard guard(monitor_lock_);
		table_.add(followed, until, now == Probe::anonymous && followed == vma->range);
		if (now == Probe::in_flight)
			break;
		if (now == Probe::anonymous) {
			rest.start = part.end;
			return VEXT_MMU_REFUSED_NOTHING;
		}
	}
	return VEXT_MMU_REFUSED_UNSTABLE;
}

// For kernels that do not tell one mapping's protection. We have them fault in a page, where that
// cannot add one: it is there already, or the mapping was inaccessible when we last looked.
vext_mmu_refusal FollowedMappings::check_access(const Userfaultfd &uffd, Range mapping, Range pages,
						Patience &patience)
{
	std::optional<bool> accessible;
	if (mapping != last_inaccessible_ && !is_resident(first_page(pages))) {
		accessible = all_mappings_in(first_page(pages), std::mem_fn(&MapsLine::accessible));
	} else {
		// A fault in another userfaultfd's mapping would wait for its handler.
		if (probe(uffd, pages, patience) == Probe::anonymous && uffd.follow(pages) == EBUSY)
			return VEXT_MMU_REFUSED_FOREIGN;
		const bool read =
			!syscall(SYS_madvise, pages.start, page_size(), MADV_POPULATE_READ);
		if (read || errno == EINVAL)
			accessible = read;
	}
	if (!accessible.has_value())
		return VEXT_MMU_REFUSED_RESOURCES;
	if (!*accessible || mapping == last_inaccessible_)
		last_inaccessible_ = *accessible ? Range() : mapping;
	return *accessible ? VEXT_MMU_REFUSED_NOTHING : VEXT_MMU_REFUSED_DEVICE_MEMORY;
}

// A watch in a mapping that is not followed has missed a change. Its hits find that out by the
// probe, but would not once we follow the mapping again. False if an event is in the way.
bool FollowedMappings::fire_if_unfollowed(const Userfaultfd &uffd, const Vma &vma,
					  const IntervalNode &watch, Patience &patience)
{
	// The probe keeps an untouched mapping from merging, so it is not asked without need.
	std::unique_lock guard(monitor_lock_);
	if (!table_.find_watch(vma.range,
			       [&](const IntervalNode &each) { return &each != &watch; }))
		return true;
	guard.unlock();
	const Probe answer = probe(uffd, vma.huge ? first_page(vma.range) : vma.range, patience);
	if (answer == Probe::other) {
		guard.lock();
		watches_.fire_others(vma.range, watch);
	}
	return answer != Probe::in_flight;
}

// mlock splits a mapping, and munlock joins the parts only if all or none of them are followed.
// Otherwise the program's next mremap would fail. So we also follow the neighbours that differ from
// this mapping in being locked, and theirs in turn. Returns the range of them all.
Range FollowedMappings::follow_locks_parts(const Userfaultfd &uffd, const ProcMaps &maps,
					   const Vma &vma, const IntervalNode &watch,
					   Patience &patience)
{
	Range all = vma.range;
	for (const bool upwards : {false, true})
		for (bool locked = is_locked(first_page(vma.range));; locked = !locked) {
			const uintptr_t next = upwards ? all.end : all.start - page_size();
			if (is_locked({next, next + page_size()}) == locked)
				break;
			auto part = maps.find(next);
			if (!part || !part->ordinary ||
			    !(part->accessible
				      ? *part->accessible
				      : !check_access(uffd, part->range, part->range, patience)) ||
			    (upwards ? part->range.start != all.end
				     : part->range.end != all.start) ||
			    !fire_if_unfollowed(uffd, *part, watch, patience) ||
			    uffd.follow(part->range))
				break;
			(upwards ? all.end : all.start) =
				upwards ? part->range.end : part->range.start;
		}
	return all;
}

bool FollowedMappings::may_follow(const Vma &vma)
{
	const Range mapping = vma.range;
	const auto below = [&](size_t length) {
		return Range{mapping.start - std::min(length, mapping.start), mapping.start};
	};
	const auto above = [&](size_t length) { return Range{mapping.end, mapping.end + length}; };

	uintptr_t seam = 0;
	{
		const std::lock_guard guard(monitor_lock_);
		if (table_.record_at(mapping.start).contains(mapping))
			return true;
		watches_.headroom.note_change();
		if (table_.full() || watches_.headroom.used_up())
			return false;
		if (vma.huge) // it would not have merged with a neighbour anyway
			return true;
		// It has replaced a buffer among followed ones. No long row of new mappings can
		// start here, and refusing would only cost hits.
		const size_t near = 16 * mapping.length();
		if (table_.follows_any(below(near)) && table_.follows_any(above(near)))
			return true;
		if (table_.follows_any(below(1)))
			seam = mapping.start;
		else if (table_.follows_any(above(1)))
			seam = mapping.end;
	}
	if (seam)
		return seams_.allow(seam);

	// A neighbour that we have let go since may have kept it apart too.
	for (const Range old : recently_let_go_)
		if (old.end == mapping.start || old.start == mapping.end)
			seam = old.end == mapping.start ? mapping.start : mapping.end;
	return !seam || !mappings_meet_at(seam) || seams_.allow(seam);
}

// Letting go walks a mapping's page tables, and on older kernels costs the program a fault for each
// page that it writes next. So a large mapping that is wanted again after we let it go is kept for
// long enough to make that a small share of the time.
Time FollowedMappings::keep_until(Range mapping) const
{
	using namespace std::chrono_literals;
	constexpr size_t few_pages = 16;
	const auto large = [](Range range) { return range.length() > few_pages * page_size(); };
	if (!large(mapping) ||
	    std::none_of(recently_let_go_.begin(), recently_let_go_.end(),
			 [&](Range old) { return large(old) && old.overlaps(mapping); }))
		return {};
	const auto pages = static_cast<int64_t>(mapping.length() / page_size());
	return Time::clock::now() + std::min<std::chrono::microseconds>(pages * 10us, 10s);
}

void FollowedMappings::let_go(const Userfaultfd &uffd, const ProcMaps &maps, Caller caller)
{
	// What a client leaves is the reader's to do, and the reader has events to go back to.
	const int most = caller == Caller::reader ? 128 : 16;
	const auto guard = take(change_lock_, caller);
	for (int count = 0; guard && !closed_ && count < most; count++)
		if (!let_go_of_one(uffd, maps, caller))
			return;
}

// Deals with the first mapping of an idle record. False if there is no more to do for now.
//
// No watch may lose its mapping. One that was in the table before our look keeps the mapping
// followed. A later one finds the mapping leaving, and so waits for change_lock_ and follows anew.
bool FollowedMappings::let_go_of_one(const Userfaultfd &uffd, const ProcMaps &maps, Caller caller)
{
	auto guard = take(monitor_lock_, caller);
	const auto idle = guard ? table_.first_idle() : std::nullopt;
	if (!idle || idle->keep_until > Time::clock::now())
		return false;
	guard.unlock();

	// The kernel's bounds count, as the mapping may have grown or merged since we recorded it.
	auto vma = maps.find(idle->range.start);
	if (!vma && (vma.error().code == EAGAIN || uffd.gate() == EAGAIN))
		return false; // it is changing, so come back later
	guard = take(monitor_lock_, caller);
	if (!guard)
		return false;
	if (table_.record_at(idle->range.start) != idle->range)
		return true;
	if (!vma) {
		table_.cut(idle->range);
		return true;
	}
	// It may have a file: shared memory that was mapped just before we followed these
	// addresses.
	if (table_.any_watch(vma->range)) {
		table_.add(vma->range);
		return true;
	}
	// If it grew again between our look and the call, we would split it. So wait until it
	// rests.
	if (vma->range.end > table_.record_at(vma->range.end - 1).end) {
		table_.add(vma->range, Time::clock::now() + idle_pause);
		return true;
	}
	table_.cut(vma->range);
	leaving_ = vma->range;
	is_leaving_ = true;
	guard.unlock();

	for (const Range part : without_kept(vma->range))
		if (!part.empty())
			uffd.unfollow(part);
	is_leaving_ = false;
	recently_let_go_[let_go_count_++ % recently_let_go_.size()] = vma->range;
	record_growth(uffd, vma->range.end, caller);
	return true;
}

// The parts below and above the kept page, which may have merged with the mapping.
std::array<Range, 2> FollowedMappings::without_kept(Range mapping) const
{
	if (!mapping.overlaps(kept_))
		return {mapping, {}};
	return {{{mapping.start, kept_.start}, {kept_.end, mapping.end}}};
}

// A mapping grows in place without an event. If it did so after our look, we have split it, and
// the program's next mremap would fail until we let go of the rest too.
void FollowedMappings::record_growth(const Userfaultfd &uffd, uintptr_t old_end, Caller caller)
{
	const Range next{old_end, old_end + page_size()};
	if (uffd.probe(next) != Probe::anonymous)
		return;
	const auto guard = take(monitor_lock_, caller);
	if (guard && !table_.follows_any(next))
		table_.add(next);
}

// Closing the descriptor is not enough: while a child still holds it, every munmap of a followed
// mapping would wait for a reader that is gone. Mappings move and grow, so ask which they are.
void FollowedMappings::let_go_of_all(const Userfaultfd &uffd, const ProcMaps &maps, bool for_good,
				     const std::function<void()> &read_events)
{
	// Whoever has the lock may be waiting for an event to be read.
	while (!change_lock_.try_lock())
		read_events();
	const std::lock_guard guard(change_lock_, std::adopt_lock);
	closed_ = for_good;
	bool again = any_followed_;
	const auto release_part = [&](Range part, Range probed) {
		Probe answer = uffd.probe(probed);
		for (Patience patience; answer == Probe::in_flight && patience.wait();) {
			again = true; // a mapping may be moving to where we have been
			read_events();
			answer = uffd.probe(probed);
		}
		if (answer != Probe::other && !uffd.unfollow(part))
			again = true;
	};
	const auto release = [&](const Vma &vma) {
		for (const Range part : without_kept(vma.range))
			if ((vma.ordinary || vma.huge) && !part.empty())
				release_part(part, vma.huge ? first_page(part) : part);
	};
	for (int passes = 0; passes < 8 && std::exchange(again, false); passes++)
		maps.each(std::cref(release));
}

} // namespace vext::mmu
