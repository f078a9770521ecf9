// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "roster.hpp"

#include <algorithm>

#include "util/tasks.hpp"

namespace vext::ext {

void Roster::add(Entry &entry)
{
	entry.next = std::exchange(first_, &entry);
}

void Roster::remove(Entry &entry)
{
	Entry **link = &first_;
	while (*link != &entry)
		link = &(*link)->next;
	*link = entry.next;
	last_removed_[removals_++ % last_removed_.size()] = entry.id;
}

size_t Roster::size() const
{
	size_t count = 0;
	for (const Entry *entry = first_; entry; entry = entry->next)
		count++;
	return count;
}

bool Roster::has(pid_t id) const
{
	for (const Entry *entry = first_; entry; entry = entry->next)
		if (entry->id == id)
			return true;
	return false;
}

bool Roster::any_leaving() const
{
	return std::ranges::any_of(last_removed_, [](pid_t id) { return id && task_exists(id); });
}

} // namespace vext::ext
