// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "subscriber.hpp"

#include <arpa/inet.h>

#include <infiniband/umad_sa.h>

#include "log.hpp"

namespace vext::notices {
namespace {

using namespace std::chrono_literals;

// The port's events go to verbs contexts, and we have none. So we read its state this often.
constexpr auto poll_interval = 1s;

constexpr auto retry_interval = 1000ms;
constexpr uint32_t max_tries = 3;

// However fast listeners come and go, the SA gets 20 requests a second after a first burst.
constexpr auto request_spacing = 50ms;
constexpr int request_burst = 20;

// Enough for 64 and one other trap. For more, one record for all traps stands in. That
// keeps short both the list that the SA walks for every check and its answer, which fits one MAD.
constexpr size_t max_records = 2;

// No trap has these numbers. The markers take them in turn.
constexpr uint16_t marker_traps[] = {0xfffd, 0xfffe};

std::string status_text(uint16_t status)
{
	char text[16];
	std::snprintf(text, sizeof(text), "status 0x%04x", status);
	return text;
}

std::string gid_text(const Gid &gid)
{
	char text[INET6_ADDRSTRLEN];
	return inet_ntop(AF_INET6, gid.data(), text, sizeof(text));
}

std::string why_no_answer(int send_error)
{
	if (!send_error)
		return "the SA does not answer";
	return "the port cannot send to the SA: " + std::generic_category().message(send_error) +
	       (send_error == EINVAL ? "; a port that needs a GRH is not supported" : "");
}

bool is_marker(const Record &record)
{
	return record == Record(marker_traps[0]) || record == Record(marker_traps[1]);
}

} // namespace

uint16_t Subscriber::Request::attribute() const
{
	if (kind == path)
		return UMAD_SA_ATTR_PATH_REC;
	return kind == list ? uint16_t{UMAD_SA_ATTR_INFORM_INFO_REC}
			    : uint16_t{UMAD_ATTR_INFORM_INFO};
}

Subscriber::Subscriber(std::string name, Device &device, const Settings &settings, uint32_t seed)
	: name_(std::move(name)), device_(device), settings_(settings), random_(seed),
	  next_transaction_(static_cast<uint32_t>(random_()))
{
}

void Subscriber::want(const std::set<uint16_t> &traps)
{
	std::erase_if(wanted_, [&](uint16_t trap) { return !traps.contains(trap); });
	for (const uint16_t trap : traps)
		if (!std::count(wanted_.begin(), wanted_.end(), trap))
			wanted_.push_back(trap);
	changed_ = true;
}

void Subscriber::stop()
{
	stopping_ = true;
	if (request_ && (request_->kind == Request::path || request_->kind == Request::list))
		request_.reset();
}

Subscriber::Coverage Subscriber::coverage(uint16_t trap) const
{
	if (any_covers(held_, trap))
		return Coverage::covered;
	if (!trouble_.empty())
		return Coverage::unreachable;
	const Record needed(target().contains(Record(trap)) ? trap : uint16_t{VEXT_SA_TRAP_ALL});
	return refused_.contains(needed) ? Coverage::refused : Coverage::awaited;
}

// The records that the SA should have. They never overlap. Where one for all traps is not to be
// had, those who came first get theirs.
Records Subscriber::target() const
{
	const Record all(VEXT_SA_TRAP_ALL);
	Records singles;
	for (const uint16_t trap : wanted_)
		if (trap != VEXT_SA_TRAP_ALL && singles.size() < max_records)
			singles.emplace(trap);
	return singles.size() == wanted_.size() || refused_.contains(all) ? singles : Records{all};
}

// A record that still serves a listener stays until its replacement is in place.
std::optional<Record> Subscriber::surplus_record() const
{
	const Records needed = target();
	for (const Record &record : possible_) {
		if (needed.contains(record) ||
		    (!can_list_ && !wanted_.empty() && record == marker_))
			continue;
		Records others = held_;
		const bool held = others.erase(record);
		const auto depends_on_it = [&](uint16_t trap) {
			return covers(record.trap(), trap) && !any_covers(others, trap);
		};
		if (!held || std::none_of(wanted_.begin(), wanted_.end(), depends_on_it))
			return record;
	}
	return {};
}

// For the trap that has waited longest, so that one who comes and goes cannot keep it waiting.
std::optional<Record> Subscriber::missing_record() const
{
	const Records needed = target();
	for (const uint16_t trap : wanted_)
		for (const Record &record : needed)
			if (covers(record.trap(), trap) && !held_.contains(record) &&
			    !refused_.contains(record))
				return record;
	return {};
}

std::optional<Subscriber::Request> Subscriber::next_request(const Attachment &attachment,
							    Time now) const
{
	// An SA that has just answered on the new SL can be asked to forget the old one.
	const bool sl_has_changed = asked_for_sm_ && records_sl_ != attachment.sa.sl;
	if ((stopping_ || sl_has_changed) && !possible_.empty())
		return Request{Request::unsubscribe, *possible_.begin()};
	if (const auto record = checked_ ? surplus_record() : std::nullopt)
		return Request{Request::unsubscribe, *record, held_.contains(*record)};
	if (now >= next_check_) {
		if (!asked_for_sm_)
			return Request{.kind = Request::path, .gid = sm_gid_};
		if (can_list_)
			return Request{Request::list};
		return Request{Request::subscribe,
			       Record(marker_traps[marker_ == Record(marker_traps[0]) ? 1 : 0])};
	}
	if (!checked_)
		return {};
	if (const auto record = missing_record())
		return Request{Request::subscribe, *record};
	if (other_issuer_ && now >= next_issuer_)
		return Request{.kind = Request::path, .gid = other_issuer_};
	return {};
}

// The key goes on the wire only where it can matter.
uint64_t Subscriber::key_for(const Request &request) const
{
	const uint16_t trap = request.record.trap();
	return is_security_trap(trap) || trap == VEXT_SA_TRAP_ALL ? settings_.sm_key : 0;
}

Time Subscriber::advance(Time now)
{
	if (is_idle())
		return rest();
	if (!polled_ || now >= next_poll_)
		poll_port(now);
	if (!attachment_)
		return next_poll_;

	if (request_ && now >= request_->deadline) {
		if (request_->tries < max_tries)
			transmit(*request_, *attachment_, now);
		else
			give_up(*request_, *attachment_, now);
	}
	if (is_idle())
		return rest();
	if (!request_) {
		const auto request = next_request(*attachment_, now);
		if (!request)
			return std::min(next_poll_, next_check_);
		if (now < next_start_)
			return std::min(next_poll_, next_start_);
		start(*request, *attachment_, now);
		transmit(request_.emplace(*request), *attachment_, now);
	}
	return std::min(next_poll_, request_->deadline);
}

// The next subscription starts over.
Time Subscriber::rest()
{
	polled_ = asked_for_sm_ = checked_ = false;
	trouble_.clear();
	refused_.clear();
	foreign_.clear();
	repeats_.forget_unpaired();
	return Time::max();
}

// Silence is not always the SA's absence, and must not then cost the other records.
void Subscriber::give_up(Request request, const Attachment &attachment, Time now)
{
	request_.reset();
	const bool was_sent = !request.send_error;
	// An SA ignores a wrong key. One that lists nothing may also ignore the lack of one.
	const bool needs_trust =
		key_for(request) || (!can_list_ && request.record.trap() == VEXT_SA_TRAP_ALL);
	if (was_sent && needs_trust) {
		log(name_ + ": the SA does not answer; is the SM_Key right?");
		changed_ = true;
		handle_set(request, UMAD_SA_STATUS_REQ_INVALID << 8, now);
	} else if (stopping_ || (was_sent && request.kind == Request::unsubscribe &&
				 records_sl_ != attachment.sa.sl)) {
		// They are out of our reach, and on an SL that no longer works they bring no
		// Reports.
		possible_.clear();
	} else if (was_sent && request.kind == Request::list && !checked_) {
		do_without_lists();
	} else {
		lose(why_no_answer(request.send_error), after_intervals(now, 0.8, 1.2));
	}
}

void Subscriber::poll_port(Time now)
{
	next_poll_ = now + poll_interval;
	const auto before = std::exchange(attachment_, device_.attachment());
	if (attachment_ != before)
		sm_gid_.reset();
	const bool first = !std::exchange(polled_, true);
	if (!attachment_ && (first || before))
		lose("the port is not active", now);
	else if (first)
		next_check_ = now;
	else if (attachment_ != before)
		// Every node may see this at once, so they take different times to act on it.
		lose(before ? "the SM or the port's address has changed"
			    : "the port has just come up",
		     after_intervals(now, 0, 0.5));
}

void Subscriber::start(const Request &request, const Attachment &attachment, Time now)
{
	next_start_ =
		std::max(next_start_, now - request_burst * request_spacing) + request_spacing;
	if (possible_.empty())
		records_sl_ = attachment.sa.sl;
	if (request.kind == Request::subscribe) {
		possible_.insert(request.record);
		foreign_.erase(request.record);
	} else if (request.kind == Request::unsubscribe) {
		held_.erase(request.record);
	}
}

// Each try is a transaction of its own, and the answer to any of them will do.
void Subscriber::transmit(Request &request, const Attachment &attachment, Time now)
{
	Packet packet{attachment.sa, {}};
	if (request.kind == Request::path) {
		packet.mad = make_get_path(attachment, request.gid);
	} else if (request.kind == Request::list) {
		packet.mad = make_get_table(attachment.gid);
	} else {
		packet.mad = make_set(request.record, request.kind == Request::subscribe,
				      key_for(request));
		packet.peer.sl = records_sl_;
	}
	if (!request.tries++)
		request.first_transaction = next_transaction_;
	set_transaction(packet.mad, next_transaction_++);
	request.deadline = now + retry_interval;
	request.send_error = device_.send(packet, max_tries * retry_interval.count());
}

std::optional<Notice> Subscriber::receive(const Packet &packet, Time now)
{
	// Any node can send us a MAD, but its adapter fills in the source LID and QP.
	if (!attachment_ || packet.peer.lid != attachment_->sa.lid || packet.peer.qp != gsi_qp) {
		ignored_mads_++;
		return {};
	}
	const Gid own_gid = attachment_->gid;
	const auto parsed = parse_mad(packet.mad);
	if (const auto *report = std::get_if<Report>(&parsed)) {
		// If this fails, the SA sends the Report again.
		device_.send({packet.peer, make_report_response(packet.mad)}, 0);
		return handle_report(*report, own_gid, now);
	}
	if (const auto *response = std::get_if<Response>(&parsed))
		handle_response(*response, now);
	else
		ignored_mads_++;
	return {};
}

std::optional<Notice> Subscriber::handle_report(const Report &report, const Gid &own_gid, Time now)
{
	const Notice &notice = report.notice;
	if (!notice.is_generic() || !accept_issuer(notice) || repeats_.is_retransmission(report) ||
	    repeats_.is_late_copy(notice))
		return {};
	const bool comes_twice = notice.trap() != VEXT_SA_TRAP_ALL &&
				 possible_.contains(Record(notice.trap())) &&
				 possible_.contains(Record(VEXT_SA_TRAP_ALL));
	if (comes_twice && repeats_.is_second_copy(notice))
		return {};
	if (notice.trap() == VEXT_SA_TRAP_GID_IN_SERVICE && !held_.empty() &&
	    std::equal(own_gid.begin(), own_gid.end(), notice.gid().begin()))
		lose("the port has been out of service", after_intervals(now, 0, 0.5));
	return notice;
}

// opensm passes on a trap from any node. The sender chooses the issuer's LID, but not its GID.
bool Subscriber::accept_issuer(const Notice &notice)
{
	Gid issuer;
	std::copy_n(&notice.raw[Notice::issuer_gid_offset], issuer.size(), issuer.begin());
	if (settings_.any_issuer || !is_sm_trap(notice.trap()) || issuer == sm_gid_)
		return true;
	ignored_mads_++;
	if (checked_)
		other_issuer_ = issuer;
	return false;
}

void Subscriber::handle_response(const Response &response, Time now)
{
	if (!request_ || response.transaction - request_->first_transaction >= request_->tries ||
	    response.attribute != request_->attribute() || response.busy)
		return;
	const Request request = *request_;
	request_.reset();
	changed_ = true;
	if (request.kind == Request::path)
		handle_path(request, response, now);
	else if (request.kind != Request::list)
		handle_set(request, response.status, now);
	else if (!response.status)
		handle_list(response.records, now);
	else if (!checked_)
		do_without_lists();
	else
		lose("the SA does not list subscriptions: " + status_text(response.status),
		     after_intervals(now, 0.8, 1.2));
}

void Subscriber::handle_path(const Request &request, const Response &response, Time now)
{
	if (checked_ && request.gid) {
		// It was about another issuer. That may be the SM after all: the SA may have given
		// us an alias, or an SM may have taken over the LID and the records of another.
		other_issuer_.reset();
		next_issuer_ = after_intervals(now, 0.8, 1.2);
		if (response.status)
			return log(name_ + ": dropped a notice from " + gid_text(*request.gid) +
				   ", which is not the SM");
		sm_gid_ = request.gid;
		lose("the SM has another GID", now);
	} else if (!response.status || settings_.any_issuer) {
		sm_gid_ = request.gid.value_or(response.destination);
		other_issuer_.reset();
		asked_for_sm_ = true;
	} else if (request.gid) {
		sm_gid_.reset();
	} else {
		lose("the SA does not give the SM's GID: " + status_text(response.status) +
			     "; see vext-noticed --any-issuer",
		     after_intervals(now, 0.8, 1.2));
	}
}

void Subscriber::handle_list(const Records &listed, Time now)
{
	const auto is_listed = [&](const Record &record) { return listed.contains(record); };
	if (!std::all_of(held_.begin(), held_.end(), is_listed))
		return lose("the SA has forgotten a subscription", now);
	// An SM that has started afresh uses its predecessor's transaction IDs again.
	if (std::none_of(possible_.begin(), possible_.end(), is_listed))
		repeats_ = {};

	std::erase_if(foreign_, [&](const Record &record) { return !is_listed(record); });
	possible_ = listed;
	for (const Record &record : foreign_)
		possible_.erase(record);
	knows_leftovers_ = true;
	pass_check(now);
}

// The SA has answered a moment ago, but does not give the first list.
void Subscriber::do_without_lists()
{
	log(name_ + ": the SA lists no subscriptions; checking them by other means");
	can_list_ = false;
	// The SM may have started afresh.
	repeats_ = {};
	if (std::exchange(knows_leftovers_, true))
		return;
	for (const TrapName &trap : known_traps)
		if (settings_.sm_key || !is_security_trap(trap.number))
			possible_.emplace(trap.number);
	for (const uint16_t trap : marker_traps)
		possible_.emplace(trap);
}

void Subscriber::pass_check(Time now)
{
	refused_.clear();
	repeats_.forget_unpaired();
	checked_ = true;
	next_check_ = after_intervals(now, 0.8, 1.2);
	trouble_.clear();
	if (!std::exchange(logged_trouble_, "").empty())
		log(name_ + ": the SA answers; subscribing again");
}

void Subscriber::handle_set(const Request &request, uint16_t status, Time now)
{
	const Record &record = request.record;
	if (request.kind == Request::subscribe && is_marker(record))
		return handle_new_marker(record, status, now);
	if (request.kind == Request::subscribe && !status) {
		held_.insert(record);
		return;
	}
	possible_.erase(record);
	repeats_.end_overlap(record.trap(), held_);
	const bool was_listed = can_list_ && checked_;
	if (request.kind == Request::subscribe) {
		refused_.insert(record);
		log(name_ + ": the SA refuses trap " + std::to_string(record.trap()) + ": " +
		    status_text(status));
	} else if (request.was_held) {
		if (status && is_marker(record))
			lose("the SA has forgotten a subscription", now);
	} else if (was_listed && status) {
		foreign_.insert(record);
	} else if (was_listed) {
		// An SA that cannot send long answers may have left other old records off its list.
		next_check_ = now;
	}
}

// The old marker is now surplus, and its removal completes the check.
void Subscriber::handle_new_marker(const Record &marker, uint16_t status, Time now)
{
	if (status) {
		possible_.erase(marker);
		return lose("the SA lets us check no subscription: " + status_text(status),
			    after_intervals(now, 0.8, 1.2));
	}
	held_.insert(marker);
	marker_ = marker;
	pass_check(now);
}

void Subscriber::lose(const std::string &why, Time next_check)
{
	if (why != std::exchange(logged_trouble_, why))
		log(name_ + ": " + why);
	trouble_ = why;
	held_.clear();
	request_.reset();
	repeats_.forget_unpaired();
	asked_for_sm_ = checked_ = false;
	can_list_ = true;
	next_check_ = next_check;
	losses_++;
	changed_ = true;
}

// A random time between those multiples of the check interval.
Time Subscriber::after_intervals(Time now, double least, double most)
{
	const double factor = std::uniform_real_distribution(least, most)(random_);
	return now + std::chrono::duration_cast<Clock::duration>(settings_.check_interval * factor);
}

} // namespace vext::notices
