// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "broker.hpp"

namespace vext::notices {

using Coverage = Subscriber::Coverage;

Broker::Port::Port(const PortName &port_name, std::unique_ptr<Device> opened,
		   const Settings &settings, uint32_t seed)
	: name(port_name), device(std::move(opened)),
	  subscriber(name.text(), *device, settings, seed)
{
}

void Broker::Port::count(uint16_t trap, int change)
{
	const size_t before = subscriptions.size();
	if (!(subscriptions[trap] += change))
		subscriptions.erase(trap);
	if (subscriptions.size() == before)
		return;
	std::set<uint16_t> traps;
	for (const auto &each : subscriptions)
		traps.insert(each.first);
	// News of our own port's return is the only sign that the SM had lost sight of it.
	if (!traps.empty())
		traps.insert(VEXT_SA_TRAP_GID_IN_SERVICE);
	subscriber.want(traps);
}

Broker::Broker(const Settings &settings, Devices &devices, uint32_t seed)
	: settings_(settings), devices_(devices), seeds_(seed)
{
}

bool Broker::add_listener(Key key, uid_t user)
{
	Usage &usage = usage_[user];
	if (usage.connections >= settings_.max_connections)
		return false;
	listeners_.emplace(key, Listener{user, Backlog(settings_.max_queue)});
	usage.connections++;
	return true;
}

void Broker::remove_listener(Key key)
{
	Listener &listener = listeners_.at(key);
	while (!listener.subscriptions.empty())
		unsubscribe(listener, listener.subscriptions.begin()->first);
	if (!--usage_[listener.user].connections)
		usage_.erase(listener.user);
	listeners_.erase(key);
	pending_.erase(key);
}

bool Broker::handle(Key key, const Message &request)
{
	Listener &listener = listeners_.at(key);
	pending_.insert(key);
	switch (request.type) {
	case Message::subscribe:
		if (!request.id || listener.subscriptions.contains(request.id))
			return false;
		subscribe(key, listener, request);
		return true;
	case Message::unsubscribe:
		unsubscribe(listener, request.id);
		return true;
	case Message::query:
		describe_ports(listener);
		return true;
	default:
		return false;
	}
}

// Gives the refusal, if there is one.
std::optional<Message> Broker::check_subscription(const Listener &listener, const Message &request)
{
	const auto refuse = [&](int error, const std::string &why) {
		return Message::refusal(request.id, error, why);
	};
	if (!trap_name(request.trap))
		return refuse(EINVAL, std::string("the trap must be ") + known_traps_text);
	if (is_security_trap(request.trap) && !settings_.trusted_users.contains(listener.user))
		return refuse(EACCES, "traps 256 to 258 can carry keys, and are only for root and "
				      "the users named by vext-noticed --trusted-user");
	if (is_security_trap(request.trap) && !settings_.sm_key)
		return refuse(ENOKEY,
			      "traps 256 to 258 need the SM_Key, and vext-noticed has none; "
			      "see --sm-key-file");
	if (listener.subscriptions.size() >= VEXT_SA_MAX_IDS)
		return refuse(ENOSPC, "this connection has too many subscriptions");
	if (usage_[listener.user].subscriptions >= settings_.max_subscriptions)
		return refuse(EDQUOT, "this user has too many subscriptions; see vext-noticed "
				      "--max-subscriptions");
	return {};
}

void Broker::subscribe(Key key, Listener &listener, const Message &request)
{
	if (const auto refusal = check_subscription(listener, request))
		return listener.backlog.push(*refusal);

	const auto refuse_port = [&](int error, const std::string &why) {
		Message refusal = Message::refusal(request.id, error, why);
		// While a driver loads, its port is missing, and then closed to us until udev has
		// run.
		refusal.flags = error == EOPNOTSUPP ? 0 : Message::unreachable;
		listener.backlog.push(refusal);
	};
	auto name = ports_.contains(request.port()) ? Result<PortName>(request.port())
						    : devices_.find(request.port());
	if (const int error = name.error().code)
		return refuse_port(error, why_no_port(request.port(), error));
	try {
		if (!ports_.contains(*name))
			ports_.try_emplace(*name, *name, devices_.open(*name), settings_, seeds_());
	} catch (const std::system_error &error) {
		return refuse_port(error.code().value(), error.what());
	}

	Port &port = ports_.at(*name);
	const bool resumed = request.flags & Message::resumed;
	listener.subscriptions.emplace(request.id, Subscription{&port, request.trap, resumed});
	usage_[listener.user].subscriptions++;
	port.count(request.trap, 1);
	update(key, listener, request.id);
}

// The id may be unknown, since a refusal can cross an unsubscription.
void Broker::unsubscribe(Listener &listener, uint32_t id)
{
	const auto found = listener.subscriptions.find(id);
	if (found == listener.subscriptions.end())
		return;
	found->second.port->count(found->second.trap, -1);
	listener.subscriptions.erase(found);
	listener.backlog.forget(id);
	usage_[listener.user].subscriptions--;
}

void Broker::describe_ports(Listener &listener) const
{
	for (const auto &[name, port] : ports_) {
		int count = 0;
		for (const auto &each : port.subscriptions)
			count += each.second;
		const std::string &trouble = port.subscriber.trouble();
		Message state{.type = Message::port_state};
		state.flags = trouble.empty() ? 0 : Message::unreachable;
		state.set_port(name);
		state.set_text((trouble.empty() ? "" : trouble + "; ") +
			       "subscriptions: " + std::to_string(count) +
			       ", MADs ignored: " + std::to_string(port.subscriber.ignored_mads()));
		listener.backlog.push(state);
	}
	listener.backlog.push({.type = Message::answer});
}

// Sends a subscription the answer or the reset that it is owed, if the time has come.
void Broker::update(Key key, Listener &listener, uint32_t id)
{
	Subscription &subscription = listener.subscriptions.at(id);
	const Subscriber &subscriber = subscription.port->subscriber;
	const Coverage coverage = subscriber.coverage(subscription.trap);

	if (!subscription.answered) {
		// One that is resumed was granted once, so we keep asking the SA for it.
		if (coverage == Coverage::awaited && !subscription.resumed)
			return;
		pending_.insert(key);
		if (coverage == Coverage::refused && !subscription.resumed) {
			listener.backlog.push(
				Message::refusal(id, EREMOTEIO, "the SA refuses the subscription"));
			return unsubscribe(listener, id);
		}
		Message answer{.type = Message::answer, .id = id};
		answer.flags = coverage == Coverage::unreachable ? Message::unreachable : 0;
		answer.set_port(subscription.port->name);
		listener.backlog.push(answer);
		subscription.answered = true;
		if (coverage == Coverage::covered && !subscription.resumed)
			subscription.losses = subscriber.losses();
	}
	if (coverage == Coverage::covered && subscription.losses != subscriber.losses()) {
		subscription.losses = subscriber.losses();
		listener.backlog.reset(id);
		pending_.insert(key);
	}
}

void Broker::update_all(const Port &port)
{
	for (auto &[key, listener] : listeners_) {
		auto &subscriptions = listener.subscriptions;
		// update() may erase the one that it is given.
		for (auto next = subscriptions.begin(); next != subscriptions.end();)
			if (const auto each = next++; each->second.port == &port)
				update(key, listener, each->first);
	}
}

void Broker::deliver(const Port &port, const Notice &notice)
{
	const auto message = std::make_shared<Message>(Message{.type = Message::notice});
	message->set_port(port.name);
	std::copy(notice.raw.begin(), notice.raw.end(), message->data.begin());

	const auto matches = [&](const auto &each) {
		const Subscription &subscription = each.second;
		return subscription.port == &port && subscription.answered &&
		       covers(subscription.trap, notice.trap());
	};
	for (auto &[key, listener] : listeners_) {
		const auto &subscriptions = listener.subscriptions;
		// opensm sends such notices to any subscriber to all traps, with or without the
		// key.
		if (notice.may_carry_key() && !settings_.trusted_users.contains(listener.user))
			continue;
		if (std::none_of(subscriptions.begin(), subscriptions.end(), matches))
			continue;
		pending_.insert(key);
		if (listener.backlog.offer(message))
			continue;
		for (const auto &each : subscriptions)
			if (matches(each))
				listener.backlog.reset(each.first);
	}
}

Time Broker::advance(Time now)
{
	Time next = Time::max();
	for (auto &[name, port] : ports_) {
		Subscriber &subscriber = port.subscriber;
		for (const Packet &packet : port.device->receive()) {
			if (const auto notice = subscriber.receive(packet, now))
				deliver(port, *notice);
			// A subscription must be answered before the notices that follow the
			// answer.
			if (subscriber.take_change())
				update_all(port);
		}
		Time due = subscriber.advance(now);
		while (subscriber.take_change()) {
			update_all(port);
			due = subscriber.advance(now);
		}
		next = std::min(next, due);
	}
	return next;
}

void Broker::stop()
{
	for (auto &[name, port] : ports_)
		port.subscriber.stop();
}

bool Broker::has_unsubscribed() const
{
	return std::all_of(ports_.begin(), ports_.end(), [](const auto &each) {
		return each.second.subscriber.has_unsubscribed();
	});
}

} // namespace vext::notices
