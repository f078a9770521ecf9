// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
// Keeps one port's records at the SA in step with the traps that are wanted, and takes in Reports.
//
// It has one request under way at a time. It first asks for the SM's GID. Then it lists the port's
// records, and removes those that an earlier daemon has left. It adds what is missing, and lists
// again from time to time. When the port changes, the SA is silent or a record has gone, it counts
// a loss and starts over.
//
// Some SAs list nothing for those without the key. There it keeps a marker, a record for a trap
// that never comes. A check adds a new marker and removes the old one, which fails if the SA has
// forgotten our records.
#pragma once

#include <random>

#include "repeats.hpp"
#include "settings.hpp"

namespace vext::notices {

class Subscriber {
public:
	enum class Coverage {
		awaited,
		covered,
		unreachable,
		refused
	};

	Subscriber(std::string name, Device &device, const Settings &settings, uint32_t seed);

	void want(const std::set<uint16_t> &traps);
	// Nothing will be wanted again: remove the records now, whatever the trouble.
	void stop();
	// Gives the notice, if the packet brings a new one.
	std::optional<Notice> receive(const Packet &packet, Time now);
	// Does what is due, and returns when to call it again. Also call it after the two above.
	Time advance(Time now);

	// For a trap that is wanted.
	Coverage coverage(uint16_t trap) const;
	// How often notices may have been lost.
	uint64_t losses() const { return losses_; }
	// Whether either of those may have changed since the last call.
	bool take_change() { return std::exchange(changed_, false); }

	// Why the SA is out of reach, or empty.
	const std::string &trouble() const { return trouble_; }
	uint64_t ignored_mads() const { return ignored_mads_; }
	// Nothing is left at the SA, or the port is down.
	bool has_unsubscribed() const { return is_idle() || !attachment_; }

private:
	struct Request {
		enum Kind {
			path,
			list,
			subscribe,
			unsubscribe
		} kind;
		Record record{uint16_t{0}};
		bool was_held = false;
		std::optional<Gid> gid{}; // of a path: the one that may be the SM's
		int send_error = 0;	  // of the last try
		uint32_t first_transaction = 0, tries = 0;
		Time deadline{};

		uint16_t attribute() const;
	};

	bool is_idle() const { return wanted_.empty() && possible_.empty() && !request_; }
	Records target() const;
	std::optional<Record> surplus_record() const;
	std::optional<Record> missing_record() const;
	std::optional<Request> next_request(const Attachment &attachment, Time now) const;
	uint64_t key_for(const Request &request) const;

	Time rest();
	void poll_port(Time now);
	void start(const Request &request, const Attachment &attachment, Time now);
	void transmit(Request &request, const Attachment &attachment, Time now);
	std::optional<Notice> handle_report(const Report &report, const Gid &own_gid, Time now);
	bool accept_issuer(const Notice &notice);
	void handle_response(const Response &response, Time now);
	void handle_path(const Request &request, const Response &response, Time now);
	void handle_list(const Records &listed, Time now);
	void do_without_lists();
	void pass_check(Time now);
	void give_up(Request request, const Attachment &attachment, Time now);
	void handle_set(const Request &request, uint16_t status, Time now);
	void handle_new_marker(const Record &marker, uint16_t status, Time now);
	void lose(const std::string &why, Time next_check);
	Time after_intervals(Time now, double least, double most);

	const std::string name_;
	Device &device_;
	const Settings &settings_;
	std::mt19937 random_;

	std::vector<uint16_t> wanted_; // the oldest first
	Records held_;		       // the SA has confirmed these since the last loss
	Records possible_;	       // the SA may have these; they include the held ones
	Records refused_;	       // not to be asked for again before the next list
	Records foreign_; // listed, but not ours to remove: they are for another QP or LID
	// The possible ones were made on this SL, and opensm removes a record only on its own.
	uint8_t records_sl_ = 0;

	bool can_list_ = true;	       // until the next loss
	std::optional<Record> marker_; // the newest
	bool knows_leftovers_ = false; // those of an earlier daemon are, or were, in possible_

	std::optional<Gid> sm_gid_;
	std::optional<Gid> other_issuer_; // of a notice that was dropped; the SA is yet to be asked

	std::optional<Attachment> attachment_;
	bool polled_ = false;			      // since it was last idle
	bool asked_for_sm_ = false, checked_ = false; // since the last loss
	bool stopping_ = false;
	std::optional<Request> request_;
	uint32_t next_transaction_;
	Time next_poll_{}, next_check_{}, next_start_{}, next_issuer_{};

	Repeats repeats_;
	std::string trouble_, logged_trouble_; // the second outlasts idleness
	uint64_t losses_ = 0, ignored_mads_ = 0;
	bool changed_ = false;
};

} // namespace vext::notices
