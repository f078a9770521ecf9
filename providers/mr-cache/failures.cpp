#include "failures.hpp"

#include <cinttypes>

#include "policy/limits.hpp"
#include "util/maps_file.hpp"
#include "util/thread.hpp"

namespace vext::cache {
namespace {

const char *why_not_pinned(Range range, uint32_t access)
{
	const bool writing = access & (IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_MW_BIND);
	const char *why = "some of the pages are not mapped";
	const auto is_fine = [&](const MapsLine &line) {
		if (!line.accessible())
			why = "the CPU cannot reach the pages; a GPU's memory needs nvidia-peermem, or a "
			      "source such as VEXT_MR_CACHE_SOURCES=vext-cuda-memory";
		else if (writing && !line.allows('w'))
			why = "the pages are read-only, so ask for no right to write, or copy them";
		else
			return true;
		return false;
	};
	return all_mappings_in(range, is_fine) == false
		       ? why
		       : "the kernel or the device refuses to pin this kind of memory, as it may a "
			 "file that is mapped shared, or what lies past a file's end";
}

std::string cause_of(int error, const Request &request, uint64_t pinned_bytes)
{
	constexpr uint32_t needs_local_write = IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_REMOTE_ATOMIC;
	if (error == EFAULT)
		return why_not_pinned(request.range(), request.access);
	if (error == EINVAL && request.access & needs_local_write &&
	    !(request.access & IBV_ACCESS_LOCAL_WRITE))
		return "a remote right to write needs IBV_ACCESS_LOCAL_WRITE too";
	if (error == EINVAL)
		return "the PD's index is not one from add_pd, or the device refuses that size or those rights";
	if (const uint64_t limit = memlock_limit(); error == ENOMEM && limit != UINT64_MAX)
		return "RLIMIT_MEMLOCK is " + size_text(limit) +
		       " for all registrations, of which this cache has " +
		       size_text(pinned_bytes) + "; " + raise_memlock;
	if (error == ENOMEM || error == ENOSPC || error == EAGAIN)
		return "the machine or the device is short of memory or MRs, though idle entries were released; put handles sooner";
	return "the device or the registrar has refused";
}

} // namespace

int noted(const char *what, int error, std::initializer_list<Cause> causes)
{
	if (error == ESTALE)
		what = "this cache was inherited through a fork, so open a new one";
	if (error == EDEADLK)
		what = "a signal handler has interrupted a call of the cache's, and may make no other";
	for (const Cause &cause : causes)
		if (cause.error == error)
			what = cause.text;
	return vext::noted(what, error);
}

void explain_registration(const char *what, int error, const Request &request,
			  uint64_t pinned_bytes)
{
	const KeepErrno keep_errno;
	const NoCancel no_cancel;
	const DeferSignals defer_signals;
	const auto say = [&] {
		std::array<char, 128> buffer{};
		ibv_ext_set_error("%s of %s at %#" PRIxPTR ": %s: %s", what,
				  size_text(request.length).c_str(), request.addr,
				  cause_of(error, request, pinned_bytes).c_str(),
				  strerror_r(error, buffer.data(), buffer.size()));
		return 0;
	};
	if (error == ESTALE || error == EDEADLK || int_call(say))
		noted(what, error);
}

} // namespace vext::cache
