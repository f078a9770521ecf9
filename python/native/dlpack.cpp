// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
// The consumer's side of DLPack: takes a tensor out of its capsule, and later deletes it.
#include "binding.hpp"

#include <cstdint>

namespace vext::python {
namespace {

// DLPack's structs. Its header is meant to be copied, and is not among the build's dependencies.
struct Tensor {
	void *data;
	int32_t device_type, device_id, ndim;
	uint8_t code, bits;
	uint16_t lanes;
	const int64_t *shape, *strides;
	uint64_t byte_offset;
};

struct Managed {
	Tensor tensor;
	void *context;
	void (*deleter)(Managed *);
};

// Every major version has the members up to the deleter.
struct Versioned {
	uint32_t major, minor;
	void *context;
	void (*deleter)(Versioned *);
	uint64_t flags;
	Tensor tensor;
};

constexpr uint64_t read_only = 1, is_copied = 2;
constexpr int max_dimensions = 64;

template <typename Struct> void delete_tensor(PyObject *owner)
{
	auto *managed = static_cast<Struct *>(PyCapsule_GetPointer(owner, nullptr));
	// The deleter may run Python, which must not see an exception that is on its way.
	PyObject *type = nullptr;
	PyObject *value = nullptr;
	PyObject *traceback = nullptr;
	PyErr_Fetch(&type, &value, &traceback);
	if (managed->deleter)
		managed->deleter(managed);
	PyErr_Restore(type, value, traceback);
}

// Moves the tensor to an owner, which goes in the list.
template <typename Struct> Struct *take(PyObject *capsule, const char *used_name, PyObject *keeper)
{
	auto *managed =
		static_cast<Struct *>(PyCapsule_GetPointer(capsule, PyCapsule_GetName(capsule)));
	const Reference owner(PyCapsule_New(managed, nullptr, delete_tensor<Struct>));
	return owner && !PyCapsule_SetName(capsule, used_name) &&
			       !PyList_Append(keeper, owner.get())
		       ? managed
		       : nullptr;
}

PyObject *bytes_of(const int64_t *numbers, int count)
{
	return PyBytes_FromStringAndSize(reinterpret_cast<const char *>(numbers),
					 numbers ? count * Py_ssize_t{sizeof(*numbers)} : 0);
}

PyObject *describe(const Tensor &tensor, uint64_t flags)
{
	if (flags & is_copied)
		return usage_error(EINVAL, "__dlpack__ gave a copy, not the array's own memory");
	if (tensor.ndim < 0 || tensor.ndim > max_dimensions || (tensor.ndim && !tensor.shape))
		return usage_error(EINVAL, "The DLPack tensor has no valid shape of %d dimensions",
				   tensor.ndim);
	return Py_BuildValue("kKiiNNN", tensor.data, tensor.byte_offset, tensor.device_type,
			     tensor.bits * tensor.lanes, bytes_of(tensor.shape, tensor.ndim),
			     bytes_of(tensor.strides, tensor.ndim),
			     PyBool_FromLong((flags & read_only) != 0));
}

PyObject *consume_dlpack(PyObject *capsule, PyObject *keeper)
{
	if (PyCapsule_IsValid(capsule, "dltensor")) {
		const auto *managed = take<Managed>(capsule, "used_dltensor", keeper);
		return managed ? describe(managed->tensor, 0) : nullptr;
	}
	if (!PyCapsule_IsValid(capsule, "dltensor_versioned"))
		return usage_error(EINVAL, "__dlpack__ did not return an unused DLPack capsule");
	const auto *managed = take<Versioned>(capsule, "used_dltensor_versioned", keeper);
	if (managed && managed->major != 1)
		return usage_error(EINVAL, "DLPack version %u is not supported", managed->major);
	return managed ? describe(managed->tensor, managed->flags) : nullptr;
}

} // namespace

PyMethodDef dlpack_functions[] = {function<consume_dlpack>("consume_dlpack"), {}};

} // namespace vext::python
