// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
// Prints samples, with what has been counted since the last report on the same cache.
#pragma once

#include <map>

#include "sampler.hpp"

namespace vext::tool {

class StatReport {
public:
	StatReport(const Process &process, bool json) : process_(process), json_(json) {}
	void print(const std::vector<Sample> &samples, const std::vector<AdapterSample> &adapters);

private:
	using Key = std::pair<uint64_t, uint64_t>;
	struct Known {
		bool introduced = false;
		vext_mr_cache_stats stats{};
	};
	struct Row {
		const Sample &sample;
		vext_mr_cache_stats change;
		bool first_answer;
	};

	void print_as_json(const std::vector<Row> &rows,
			   const std::vector<AdapterSample> &adapters) const;
	void print_as_text(const std::vector<Row> &rows, const std::vector<uint64_t> &closed);

	const Process &process_;
	const bool json_;
	std::map<Key, Known> known_;
	size_t rows_until_heading_ = 0;
};

} // namespace vext::tool
