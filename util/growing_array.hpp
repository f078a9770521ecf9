// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#pragma once

#include <new>

#include "util/mapping.hpp"

namespace vext {

// An array that grows in place, inside address space that it reserves at the start. Elements never
// move, and are never destroyed. Not thread safe.
template <typename T> class GrowingArray {
public:
	explicit GrowingArray(size_t max_size) : max_size_(max_size)
	{
		auto memory = Mapping::reserve(max_size * sizeof(T) + huge_page);
		if (!memory)
			throw std::bad_alloc();
		memory_ = std::move(*memory);
		data_ = reinterpret_cast<T *>((memory_.range().start + huge_page - 1) & -huge_page);
		// They spare random reads a walk of the page tables. A small array gets none.
		madvise(memory_.addr(), memory_.range().length(), MADV_HUGEPAGE);
	}

	T *data() const { return data_; }
	size_t size() const { return size_; }

	// Memory can be read up to here. Past size() it is zero.
	size_t capacity() const { return capacity_; }

	// After this, one emplace_back() cannot fail.
	void make_room()
	{
		if (size_ < capacity_)
			return;
		const size_t larger = std::min(std::max<size_t>(2 * capacity_, 256), max_size_);
		if (larger == capacity_ ||
		    mprotect(data(), larger * sizeof(T), PROT_READ | PROT_WRITE))
			throw std::bad_alloc();
		capacity_ = larger;
	}

	T &emplace_back()
	{
		make_room();
		return *new (data() + size_++) T;
	}

private:
	static constexpr uintptr_t huge_page = 2 << 20;

	const size_t max_size_;
	Mapping memory_;
	T *data_ = nullptr;
	size_t size_ = 0, capacity_ = 0;
};

} // namespace vext
