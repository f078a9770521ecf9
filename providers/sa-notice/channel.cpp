// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "channel.hpp"

#include <poll.h>
#include <sys/epoll.h>
#include <sys/timerfd.h>

#include "decode.hpp"
#include "util/explain.hpp"

namespace vext::notices {
namespace {

using namespace std::chrono_literals;
using State = Id::State;

constexpr auto reconnect_interval = 500ms;
// The daemon gives up on the SA long before this.
constexpr auto answer_timeout = 30s;

Error fail(int error, const std::string &why)
{
	ibv_ext_set_error("%s", why.c_str());
	return {error};
}

Error explain_no_daemon(int error, const std::string &path)
{
	if (error != ENOENT && error != ECONNREFUSED)
		return explain({error}, ("cannot connect to vext-noticed at " + path).c_str());
	return fail(ECONNREFUSED,
		    "vext-noticed is not running at " + path + "; start it with: " + start_command);
}

Message connection_failure(int error)
{
	const char *why = "the connection to vext-noticed was lost";
	if (error == EPROTONOSUPPORT)
		why = "vext-noticed speaks another version of the protocol; restart or upgrade it";
	else if (error == EPROTO)
		why = "vext-noticed sent a malformed message";
	return Message::refusal(0, error, why);
}

Message request_for(const Id &id, uint8_t flags)
{
	Message request{.type = Message::subscribe,
			.id = id.number,
			.trap = id.trap_number,
			.flags = flags};
	request.set_port(id.port);
	return request;
}

bool matches(const Id &id, const Message &notice)
{
	return id.state == State::active && id.port == notice.port() &&
	       covers(id.trap_number, Notice::from(notice.data).trap());
}

int add_to_epoll(int epoll, int fd)
{
	epoll_event event{.events = EPOLLIN};
	return epoll_ctl(epoll, EPOLL_CTL_ADD, fd, &event) ? errno : 0;
}

} // namespace

Result<Channel *> Channel::create()
{
	constexpr const char *what = "cannot create a channel for notices";
	auto epoll = KeptFd::from(epoll_create1(EPOLL_CLOEXEC));
	if (!epoll)
		return explain(epoll.error(), what);
	auto timer = KeptFd::from(timerfd_create(CLOCK_MONOTONIC, TFD_CLOEXEC));
	if (!timer)
		return explain(timer.error(), what);
	if (const int error = add_to_epoll(epoll->get(), timer->get()))
		return explain({error}, what);

	auto *channel = new Channel;
	channel->size = sizeof(vext_sa_event_channel);
	channel->fd = epoll->get();
	channel->epoll_ = std::move(*epoll);
	channel->timer_ = std::move(*timer);
	return channel;
}

void Channel::destroy(Channel *channel)
{
	if (channel->connection_.is_inherited()) {
		// If a thread was inside it at the fork, its memory may be half changed.
		if (!channel->lock_.try_lock()) {
			channel->connection_.close();
			channel->epoll_.close();
			channel->timer_.close();
			return;
		}
		channel->lock_.unlock();
	}
	delete channel;
}

Result<Id *> Channel::subscribe(const PortName &port, uint16_t trap, void *context)
{
	if (connection_.is_inherited())
		return fail(ESTALE, "the channel belongs to the parent process");
	auto answered = Doorbell::create();
	if (!answered)
		return explain(answered.error(), "cannot subscribe");

	std::unique_lock lock(lock_);
	if (ids_.size() >= VEXT_SA_MAX_IDS)
		return fail(ENOSPC, "a channel can have at most " +
					    std::to_string(VEXT_SA_MAX_IDS) + " ids");
	// The daemon may have been restarted since the program last looked.
	while (connected_ && receive())
		;
	if (const int error = connected_ ? 0 : connect()) {
		set_timer();
		return explain_no_daemon(error, path_);
	}

	while (!++last_number_ || ids_.contains(last_number_))
		;
	Id fresh{{sizeof(vext_sa_id), 0, this, context, nullptr, trap}, last_number_, port};
	Id &id = ids_.emplace(last_number_, std::move(fresh)).first->second;
	id.answered = &*answered;
	const int error = int_call([&] { return wait_for_answer(id, lock); });
	id.answered = nullptr;
	const Message refusal = id.refusal;
	if (error || refusal.status)
		remove(id);
	set_timer();
	if (refusal.status)
		return fail(refusal.status, refusal.text());
	if (error)
		return explain({error}, "no answer from vext-noticed");
	return &id;
}

int Channel::wait_for_answer(Id &id, std::unique_lock<std::mutex> &lock)
{
	const auto deadline = Clock::now() + answer_timeout;
	send(request_for(id, 0));
	while (id.state == State::asked) {
		const auto left =
			std::chrono::ceil<std::chrono::milliseconds>(deadline - Clock::now());
		if (left <= 0ms)
			return ETIMEDOUT;
		if (receive())
			continue;
		set_timer();
		pollfd fds[] = {{connection_.fd(), POLLIN}, {id.answered->fd(), POLLIN}};
		lock.unlock();
		poll(fds, std::size(fds), static_cast<int>(left.count()));
		lock.lock();
	}
	return 0;
}

void Channel::unsubscribe(Id &id)
{
	if (connection_.is_inherited())
		return;
	const std::lock_guard guard(lock_);
	remove(id);
	set_timer();
}

void Channel::remove(Id &id)
{
	const uint32_t number = id.number;
	ids_.erase(number);
	backlog_.forget(number);
	send({.type = Message::unsubscribe, .id = number});
}

int Channel::get_event(vext_sa_event &event)
{
	if (connection_.is_inherited())
		return ESTALE;
	for (;;) {
		pollfd ready{epoll_.get(), POLLIN};
		if (ready.fd < 0)
			return EBADF;
		{
			const std::lock_guard guard(lock_);
			const bool found = take_event(event);
			set_timer();
			if (found)
				return 0;
		}
		if (fcntl(ready.fd, F_GETFL) & O_NONBLOCK)
			return EAGAIN;
		if (poll(&ready, 1, -1) < 0)
			return errno;
	}
}

bool Channel::take_event(vext_sa_event &event)
{
	for (;;) {
		while (!backlog_.empty()) {
			const Message message = backlog_.front();
			backlog_.pop();
			Id *id = recipient(message);
			if (!id)
				continue;
			event.id = id;
			event.context = id->context;
			event.status = message.type == Message::reset ? ENETRESET : message.status;
			if (message.type == Message::notice)
				decode(Notice::from(message.data), event);
			return true;
		}
		if (has_ids_to_resume() && Clock::now() >= next_attempt_) {
			if (connected_)
				resume();
			else
				connect();
		}
		if (!connected_ || !receive())
			return false;
	}
}

// A notice goes to the oldest id for its very trap, or else to the oldest for all traps.
Id *Channel::recipient(const Message &message)
{
	if (message.type != Message::notice) {
		const auto found = ids_.find(message.id);
		return found == ids_.end() ? nullptr : &found->second;
	}
	Id *wildcard = nullptr;
	for (auto &[number, id] : ids_) {
		if (!matches(id, message))
			continue;
		if (id.trap_number != VEXT_SA_TRAP_ALL)
			return &id;
		if (!wildcard)
			wildcard = &id;
	}
	return wildcard;
}

bool Channel::has_ids_to_resume() const
{
	return std::any_of(ids_.begin(), ids_.end(), [](const auto &each) {
		return each.second.state == State::active && each.second.to_resume;
	});
}

int Channel::connect()
{
	next_attempt_ = Clock::now() + reconnect_interval;
	if (const int error = connection_.open(path_))
		return error;
	if (const int error = add_to_epoll(epoll_.get(), connection_.fd())) {
		connection_.close();
		return error;
	}
	connected_ = true;
	resume();
	return 0;
}

void Channel::resume()
{
	next_attempt_ = Clock::now() + reconnect_interval;
	for (auto &[number, id] : ids_)
		if (id.state == State::active && std::exchange(id.to_resume, false))
			send(request_for(id, Message::resumed));
}

// Active ids wait for the next connection, unless that would be no better.
void Channel::disconnect(const Message &why)
{
	epoll_ctl(epoll_.get(), EPOLL_CTL_DEL, connection_.fd(), nullptr);
	connection_.close();
	connected_ = false;
	ibv_ext_log(IBV_EXT_LOG_INFO, "sa-notice: %s", why.text());
	for (auto &[number, id] : ids_)
		if (id.state == State::asked || why.status == EPROTONOSUPPORT)
			refuse(id, why);
		else
			id.to_resume = true;
}

void Channel::send(const Message &message)
{
	// The socket has room for a request for every id, so it only fills if the daemon is stuck.
	// receive() meets the failure, after whatever the daemon sent first.
	if (connected_ && send_message(connection_.fd(), message))
		shutdown(connection_.fd(), SHUT_RDWR);
}

// Handles one message, or the end of the connection. False if there was neither.
bool Channel::receive()
{
	auto message = receive_message(connection_.fd());
	if (!message) {
		if (message.error().code == EAGAIN)
			return false;
		disconnect(connection_failure(message.error().code));
	} else if (message->type == Message::answer) {
		handle_answer(*message);
	} else if (message->type == Message::notice) {
		message->status = 0;
		handle_notice(*message);
	} else if (message->type == Message::reset) {
		if (ids_.contains(message->id))
			backlog_.reset(message->id);
	} else {
		disconnect(connection_failure(EPROTO));
	}
	return true;
}

void Channel::handle_answer(const Message &answer)
{
	if (!answer.id && answer.status)
		return disconnect(answer);
	Id *id = recipient(answer);
	if (id && answer.status && id->state == State::active &&
	    answer.flags & Message::unreachable) {
		id->to_resume = true;
	} else if (id && answer.status) {
		refuse(*id, answer);
	} else if (id && id->state == State::asked) {
		id->port = answer.port();
		id->ca_name = id->port.ca.c_str();
		id->port_num = id->port.number;
		id->flags = answer.flags & Message::unreachable ? VEXT_SA_ID_DEFERRED : 0;
		id->state = State::active;
		id->answered->ring();
	}
}

void Channel::handle_notice(const Message &notice)
{
	if (backlog_.offer(std::make_shared<Message>(notice)))
		return;
	for (const auto &[number, id] : ids_)
		if (matches(id, notice))
			backlog_.reset(number);
}

void Channel::refuse(Id &id, const Message &why)
{
	if (id.state == State::asked) {
		id.state = State::refused;
		id.refusal = why;
		id.answered->ring();
	} else if (id.state == State::active) {
		id.state = State::ended;
		backlog_.push(Message::refusal(id.number, why.status, why.text()));
		ibv_ext_log(IBV_EXT_LOG_ERROR, "sa-notice: a subscription has ended: %s",
			    why.text());
	}
}

// Setting a timer also clears its expiry.
void Channel::set_timer()
{
	std::chrono::nanoseconds delay{0}; // which means never
	if (!backlog_.empty())
		delay = 1ns;
	else if (has_ids_to_resume())
		delay = std::max<std::chrono::nanoseconds>(next_attempt_ - Clock::now(), 1ns);
	if (!std::exchange(timer_set_, delay != 0ns) && !timer_set_)
		return;
	const itimerspec when{.it_value = {static_cast<time_t>(delay / 1s),
					   static_cast<long>((delay % 1s).count())}};
	timerfd_settime(timer_.get(), 0, &when, nullptr);
}

} // namespace vext::notices
