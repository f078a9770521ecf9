// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
// The calls of vext-mmu-notify.
#include "objects.hpp"

#include <cstring>

#include "callbacks.hpp"

namespace vext::python {
namespace {

using Ops = vext_mmu_notify_ops;

int unwatch(Hold &hold)
{
	return hold.core->call(&Ops::unwatch, static_cast<vext_mmu_watch *>(hold.pointer));
}

int dereg_mr(Hold &hold)
{
	return hold.core->call(&Ops::dereg_mr, static_cast<ibv_mr *>(hold.pointer));
}

constexpr Kind plain_watch = {.release = unwatch};
constexpr Kind watched_mr = {.release = dereg_mr, .survives = [](int) { return true; }};

PyObject *open_channel(Core *core, bool ordered_unmaps)
{
	const auto *ops = find_ops<Ops>(VEXT_MMU_NOTIFY_OPS);
	if (!ops)
		return nullptr;
	const vext_mmu_channel_attr attr = {sizeof(attr),
					    ordered_unmaps ? unsigned{VEXT_MMU_ORDERED_UNMAPS} : 0};
	const auto create = [&] { return ops->create_channel(&attr); };
	if (const int error = core->open<&Ops::destroy_channel>(ops, create))
		return finish(error);
	const auto *channel = static_cast<vext_mmu_channel *>(core->pointer);
	return Py_BuildValue("isN", channel->fd,
			     ops->monitor_name(static_cast<vext_monitor>(channel->monitor)),
			     PyBool_FromLong(channel->flags & VEXT_MMU_CHANNEL_NEEDS_SETTLE));
}

PyObject *generation(Core *core)
{
	const uint64_t *counter = static_cast<vext_mmu_channel *>(core->pointer)->generation;
	// Pairs with the monitor's store that raises it.
	return PyLong_FromUnsignedLongLong(__atomic_load_n(counter, __ATOMIC_ACQUIRE));
}

PyObject *finish_watch(const Hold &hold, int error, vext_mmu_refusal refusal)
{
	if (!error || !refusal)
		return finish(error);
	Reference message(text(ibv_ext_last_error()));
	if (Reference failure; !take_callback_failure(failure) || !message)
		return nullptr;
	const char *reason = static_cast<const Ops *>(hold.core->ops)->refusal_name(refusal);
	return raise_error("RefusedError", Py_BuildValue("Ois", message.get(), error, reason));
}

PyObject *watch(Hold *hold, uint64_t cookie)
{
	vext_mmu_refusal refusal{};
	const vext_mmu_watch *made = hold->core->call(&Ops::watch, hold->request.addr,
						      hold->request.length, cookie, &refusal);
	return finish_watch(*hold, hold->record(plain_watch, made), refusal);
}

PyObject *watch_pinned(Hold *hold, uint64_t cookie, PyObject *pin, PyObject *unpin)
{
	PinFunctions functions = {pin, unpin};
	const vext_mmu_pinner pinner = make_pinner(functions);
	vext_mmu_refusal refusal{};
	void *pinned = nullptr;
	const vext_mmu_watch *made =
		hold->core->call(&Ops::watch_pinned, hold->request.addr, hold->request.length,
				 cookie, &pinner, &pinned, &refusal);
	const int error = hold->record(plain_watch, made);
	const Reference kept(made ? static_cast<PyObject *>(pinned) : nullptr);
	if (kept && PyObject_SetAttrString(&hold->object, "pin", kept.get()))
		return nullptr;
	return finish_watch(*hold, error, refusal);
}

PyObject *reg_mr(Hold *hold, ibv_pd *pd, uint64_t cookie)
{
	const vext_mr_slice &request = hold->request;
	vext_mmu_refusal refusal{};
	ibv_mr *mr = hold->core->call(&Ops::reg_mr, pd, request.addr, request.length,
				      request.access, cookie, &refusal);
	if (mr)
		hold->registration = {.lkey = mr->lkey,
				      .rkey = mr->rkey,
				      .access = request.access,
				      .addr = mr->addr};
	return finish_watch(*hold, hold->record(watched_mr, mr), refusal);
}

PyObject *read_events(Core *core)
{
	const Reference list(PyList_New(0));
	vext_mmu_event events[64];
	uint64_t seen = 0;
	for (size_t count = std::size(events); count == std::size(events);) {
		if (!list || !core->may_call())
			return nullptr;
		if (const int error = core->call(&Ops::read_events, &events[0], sizeof(events[0]),
						 &count, &seen))
			return finish(error);
		for (size_t i = 0; i < count; i++) {
			const Reference event(Py_BuildValue("KkkI", events[i].cookie,
							    events[i].addr, events[i].length,
							    events[i].kind));
			if (!event || PyList_Append(list.get(), event.get()))
				return nullptr;
		}
	}
	return Py_BuildValue("OK", list.get(), seen);
}

// For a call that says no with one errno value.
PyObject *yes_or_no(int error, int no)
{
	return error && error != no ? finish(error) : PyBool_FromLong(!error);
}

PyObject *check(Core *core)
{
	return yes_or_no(core->call(&Ops::check), EAGAIN);
}

PyObject *settle(Core *core)
{
	return yes_or_no(core->call(&Ops::settle), EBUSY);
}

PyObject *confirm(Core *core, void *addr, size_t length)
{
	return yes_or_no(core->call(&Ops::confirm, addr, length, UINT64_MAX, nullptr), EBUSY);
}

PyObject *probe_monitor(const char *wanted)
{
	const auto *ops = find_ops<Ops>(VEXT_MMU_NOTIFY_OPS);
	if (!ops)
		return nullptr;
	for (int value = 0;; value++) {
		const auto monitor = static_cast<vext_monitor>(value);
		const char *name = ops->monitor_name(monitor);
		if (!name)
			return usage_error(
				EINVAL, "There is no monitor '%s'; try ummunotify or userfaultfd",
				wanted);
		if (!strcmp(name, wanted))
			return finish(without_gil([&] { return ops->probe_monitor(monitor); }));
	}
}

} // namespace

PyMethodDef notify_functions[] = {
	function<open_channel>("open_channel"),
	core_function<generation>("generation"),
	core_function<watch>("watch"),
	core_function<watch_pinned>("watch_pinned"),
	core_function<reg_mr>("reg_mr"),
	function<read_events>("read_events"),
	core_function<check>("check"),
	core_function<settle>("settle"),
	core_function<confirm>("confirm"),
	function<probe_monitor>("probe_monitor"),
	{},
};

} // namespace vext::python
