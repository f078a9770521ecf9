// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
// The module's two types. A Core is an open cache or channel. A Hold is something that was taken
// from a core and must be given back: a registration, pool, added PD, watch or subscription.
//
// They record a call's result before Python runs again, so no KeyboardInterrupt can lose it.
// Python allocates them, and fills them with zeroes. The GIL guards every member.
#pragma once

#include "binding.hpp"

#include <sys/queue.h>

#include <infiniband/vext_mr_cache.h>

namespace vext::python {

// How many calls and closes this thread is inside, of any core.
extern constinit thread_local unsigned calls_on_this_thread;

struct Core {
	PyObject object;
	const void *ops; // the extension's table
	void *pointer;	 // the cache or channel
	int (*destroy)(const void *ops, void *pointer);
	LIST_HEAD(, Hold) holds;
	int calls; // how many threads are in counted()
	bool closing;
	bool has_registrar;

	// Whether this thread may make a call now.
	bool may_call() const;
	bool may_release() const;

	// create makes the cache or channel, and the member closer ends it. Returns 0 or errno.
	template <auto closer, typename Ops, typename Create>
	int open(const Ops *table, Create &&create)
	{
		using Pointer = decltype(create());
		ops = table;
		destroy = [](const void *its_ops, void *opened) {
			return (static_cast<const Ops *>(its_ops)->*closer)(
				static_cast<Pointer>(opened));
		};
		pointer = without_gil(create);
		return pointer ? 0 : errno;
	}

	// Runs the body while the core's close waits.
	template <typename Body> auto counted(Body &&body)
	{
		calls++;
		calls_on_this_thread++;
		const auto result = body();
		calls_on_this_thread--;
		// If a registrar has forked, the child has started from zero again.
		if (calls > 0)
			calls--;
		return result;
	}

	// Calls a member of the table on the cache or channel, without the GIL.
	template <typename Ops, typename Result, typename Object, typename... Parameters>
	Result call(Result (*Ops::*member)(Object *, Parameters...), auto... arguments)
	{
		const auto target = static_cast<const Ops *>(ops)->*member;
		auto *const first = static_cast<Object *>(pointer);
		return counted(
			[&] { return without_gil([&] { return target(first, arguments...); }); });
	}
};

// The extension's table, or null with an exception set. The first look-up loads the plugin.
template <typename Ops> const Ops *find_ops(const char *name, ibv_context *context = nullptr)
{
	const void *ops = without_gil([&] { return ibv_get_ext_op(context, name); });
	if (!ops)
		finish(errno);
	return static_cast<const Ops *>(ops);
}

// What differs between the kinds of hold.
struct Kind {
	int (*release)(Hold &hold);
	// Whether it is still held after a release that failed so.
	bool (*survives)(int error) = [](int) { return false; };
	// Whether it lasts until it or its core is closed, even if Python drops it.
	bool lasting = false;
	// The message of a release that fails, if the extension leaves none.
	const char *failure = nullptr;
};

// The references that last until the release.
struct Kept {
	Py_buffer buffer;
	PyObject *keeper;   // of memory that is not a buffer
	PyObject *parent;   // the MRCache or Channel
	PyObject *borrower; // the pyverbs MR that stands for this hold
	PyObject *self;	    // if it must outlive Python's references
};

struct Hold {
	PyObject object;
	Core *core;
	const Kind *kind; // null unless it is held
	void *pointer;	  // what the extension gave
	vext_mr_slice request;
	vext_mr registration;  // a copy, which outlasts the hold
	LIST_ENTRY(Hold) link; // in core->holds while it is held
	Kept kept;
	ibv_mr **lent; // the borrower's pointer to its ibv_mr

	// Records the result of a call that gives a pointer. Returns 0, or for null errno.
	int record(const Kind &its_kind, const void *result);
};

// Takes a hold for release, so that no other thread can release the same one. Its references are
// dropped when this ends. That must be after the release, and outside Core::call, because it may
// free the memory and close the core.
class Taken {
public:
	Taken() = default;
	Taken(const Taken &) = delete;
	Taken &operator=(const Taken &) = delete;
	~Taken();

	// Call it once. Returns null, with no exception, if it was not held.
	const Kind *take(Hold &hold);
	void give_back(Hold &hold, const Kind &kind);

private:
	Kept kept_{};
};

inline Core *core_of(Core *core)
{
	return core;
}

inline Core *core_of(Hold *hold)
{
	return hold->core;
}

template <auto target, typename First, typename... Rest>
PyObject *if_open(First first, Rest... rest)
{
	return core_of(first)->may_call() ? target(first, rest...) : nullptr;
}

// An entry for a function that needs the core of its first argument to be open, and so runs only
// if Core::may_call agrees.
template <auto target> PyMethodDef core_function(const char *name) noexcept
{
	return [name]<typename... Parameters>(PyObject *(*)(Parameters...)) {
		return function<if_open<target, Parameters...>>(name);
	}(target);
}

// Two methods of Hold, from locate.cpp.
PyObject *locate_plain(Hold *hold, PyObject *memory, PyObject *length, PyObject *offset,
		       PyObject *access, PyObject *pd);
PyObject *locate_range(Hold *hold, uintptr_t start, size_t size, bool read_only, PyObject *length,
		       PyObject *offset, PyObject *access, PyObject *pd);

} // namespace vext::python
