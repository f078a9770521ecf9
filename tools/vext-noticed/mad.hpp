// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
// The SA's MADs (IBA 15.2.1): the requests that we make, and the only parser of what arrives.
#pragma once

#include <set>
#include <variant>
#include <vector>

#include "device.hpp"

namespace vext::notices {

using Mad = std::vector<uint8_t>;

// An InformInfo (IBA 13.4.8.3), in the form that identifies one of our subscriptions at the SA.
class Record {
public:
	static constexpr size_t size = 36;

	// For a generic trap from any issuer.
	explicit Record(uint16_t trap);
	// As the SA lists it.
	explicit Record(Bytes inform_info);

	uint16_t trap() const;
	Bytes bytes() const { return bytes_; }

	bool operator==(const Record &) const = default;
	bool operator<(const Record &other) const { return bytes_ < other.bytes_; }

private:
	std::array<uint8_t, size> bytes_{};
};

using Records = std::set<Record>;

inline bool any_covers(const Records &records, uint16_t trap)
{
	return records.contains(Record(trap)) || records.contains(Record(VEXT_SA_TRAP_ALL));
}

// Set(InformInfo), and GetTable(InformInfoRecord) for one subscriber.
Mad make_set(const Record &record, bool subscribe, uint64_t sm_key);
Mad make_get_table(const Gid &subscriber);
// Get(PathRecord) from our port to the SM's LID. With a GID, the SA refuses unless the port at that
// LID has it.
Mad make_get_path(const Attachment &attachment, const std::optional<Gid> &gid);
// The kernel uses the upper half of a request's transaction ID.
void set_transaction(Mad &request, uint32_t transaction);
// The argument must have been parsed as a Report.
Mad make_report_response(Bytes report);

struct Report {
	uint64_t transaction;
	Notice notice;
};

struct Response {
	uint32_t transaction;
	uint16_t attribute;
	bool busy;
	uint16_t status;   // 0 also for a table with no records
	Records records{}; // of a table
	Gid destination{}; // of a path
};

struct Malformed {};

std::variant<Malformed, Report, Response> parse_mad(Bytes mad);

} // namespace vext::notices
