// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
// Storage that never calls the program's allocator, and so can be used under any lock.
#pragma once

#include <array>
#include <atomic>
#include <bit>
#include <new>

#include "util/leak_roots.hpp"
#include "util/mapping.hpp"

namespace vext {

// Zeroed places for a T, which never move and stay mapped. It grows by mapping segments, each twice
// the size of the last. One thread at a time may append, while others read.
template <typename T> class Slab {
public:
	Slab() = default;
	Slab(const Slab &) = delete;
	~Slab()
	{
		for (size_t segment = 0; start_of(segment) < size(); segment++)
			remove_leak_root(segments_[segment].range());
	}

	// Pairs with the release in append(): the places below this are mapped.
	size_t size() const { return size_.load(std::memory_order_acquire); }

	T &operator[](size_t index) const
	{
		const size_t segment = segment_of(index);
		return reinterpret_cast<T *>(address_of(segment))[index - start_of(segment)];
	}

	// Throws std::bad_alloc. No constructor is run.
	T &append()
	{
		const size_t index = size(), segment = segment_of(index);
		if (index == start_of(segment)) {
			auto memory =
				Mapping::unlocked((first_size << segment) * sizeof(T) + padding);
			if (!memory)
				throw std::bad_alloc();
			add_leak_root(memory->range());
			segments_[segment] = std::move(*memory);
		}
		size_.store(index + 1, std::memory_order_release);
		return (*this)[index];
	}

	// The place that holds this address, or null.
	T *find(const void *address) const
	{
		for (size_t segment = 0, end = size(); start_of(segment) < end; segment++) {
			const size_t offset =
				(reinterpret_cast<uintptr_t>(address) - address_of(segment)) /
				sizeof(T);
			if (offset < first_size << segment && start_of(segment) + offset < end)
				return &(*this)[start_of(segment) + offset];
		}
		return nullptr;
	}

private:
	static constexpr size_t first_size = std::bit_ceil(16384 / sizeof(T));
	static constexpr size_t padding = alignof(T) > 4096 ? alignof(T) : 0;

	uintptr_t address_of(size_t segment) const
	{
		return (segments_[segment].range().start + alignof(T) - 1) & -alignof(T);
	}

	static size_t segment_of(size_t index)
	{
		return std::bit_width(index / first_size + 1) - 1;
	}
	static size_t start_of(size_t segment) { return (first_size << segment) - first_size; }

	std::array<Mapping, 40> segments_; // more than any address space holds
	std::atomic<size_t> size_{0};
};

// Makes and ends objects in a slab, and reuses the place that was freed last. Not thread safe.
template <typename T> class Arena {
public:
	// Throws std::bad_alloc.
	template <typename... Arguments> T &make(Arguments &&...arguments)
	{
		Place *place = free_ ? std::exchange(free_, free_->next_free) : &places_.append();
		return *new (&place->object) T(std::forward<Arguments>(arguments)...);
	}

	void destroy(T &object)
	{
		object.~T();
		auto *place = reinterpret_cast<Place *>(&object);
		place->next_free = std::exchange(free_, place);
	}

private:
	union Place {
		T object;
		Place *next_free;
	};

	Slab<Place> places_;
	Place *free_ = nullptr;
};

} // namespace vext
