#include "sources.hpp"

#include "settings/settings.hpp"
#include "util/explain.hpp"
#include "util/text.hpp"

namespace vext::cache {

Claim Sources::claim(Range range)
{
	Claim hosts{.source = host_, .surroundings = &surroundings_};
	if (!version_)
		return hosts;
	std::unique_lock guard(lock_);
	const auto devices = devices_;
	const uint64_t version = version_;
	guard.unlock();

	std::optional<Claim> claim;
	for (const auto &device : devices)
		if (device && !claim)
			claim = device->claim(range);
	if (!claim)
		claim = hosts;
	claim->version = version;
	return *claim;
}

int Sources::add(const vext_mr_source *theirs)
{
	auto callbacks = theirs ? copy_in(theirs) : Error{EINVAL};
	if (!callbacks)
		return callbacks.error().code;
	if (!callbacks->name || !*callbacks->name || !callbacks->identify)
		return EINVAL;
	if (strnlen(callbacks->name, VEXT_MR_SOURCE_NAME_MAX) == VEXT_MR_SOURCE_NAME_MAX)
		return ENAMETOOLONG;

	auto source = std::make_shared<DeviceSource>(*callbacks, *host_);
	const std::lock_guard guard(lock_);
	for (const auto &device : devices_)
		if (device && device->name == source->name)
			return EEXIST;
	auto *place = std::find(devices_.begin(), devices_.end(), nullptr);
	if (place == devices_.end())
		return ENOSPC;
	*place = std::move(source);
	version_++;
	return 0;
}

int Sources::open()
{
	reported_.open();
	if (const uint64_t wanted = *settings::monitor.number();
	    (wanted == settings::automatic || wanted == VEXT_MONITOR_PAGEMAP) &&
	    !mmu::Pagemap().open()) {
		host_ = &reported_or_pagemap_;
		ibv_ext_log(IBV_EXT_LOG_INFO, "using monitor pagemap for what no other can watch");
	}
	for (std::string_view rest = settings::sources.text(); !rest.empty();) {
		const std::string name(trim(take_field(rest, ',')));
		if (name.empty())
			continue;
		const auto *ops = static_cast<const vext_mr_source_ops *>(
			ibv_get_ext_op(nullptr, name.c_str()));
		// NOLINTNEXTLINE(bugprone-sizeof-expression): the member is a pointer
		if (!ops || !IBV_EXT_HAS_OP(ops, source) || ops->magic != VEXT_MR_SOURCE_MAGIC) {
			ibv_ext_set_error(
				"%s names \"%s\": %s", settings::sources.name, name.c_str(),
				ops ? "that extension is not a source" : ibv_ext_last_error());
			return EINVAL;
		}
		if (const int error = add(ops->source); error && error != EEXIST)
			return explain({error},
				       "cannot add a source that VEXT_MR_CACHE_SOURCES names")
				.code;
	}
	return 0;
}

Result<std::shared_ptr<DeviceSource>>
Sources::withdraw(std::string_view name, const std::function<bool(const Source &)> &is_busy)
{
	const std::lock_guard guard(lock_);
	for (auto &device : devices_) {
		if (!device || device->name != name)
			continue;
		if (is_busy(*device))
			return Error{EBUSY};
		version_++;
		return std::move(device);
	}
	return Error{ENOENT};
}

} // namespace vext::cache
