// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
// A listener: its ids, its connection to the daemon, and the events that it has yet to get.
//
// It has no thread, and does all its work inside the program's calls. The descriptor that the
// program polls is an epoll set of the socket and a timer. The timer is due while events wait in
// the backlog, and when it is time to look for a daemon, or a port, that has gone.
#pragma once

#include <chrono>
#include <map>
#include <mutex>

#include "connection.hpp"
#include "protocol/backlog.hpp"

namespace vext::notices {

struct Id : vext_sa_id {
	enum class State {
		asked,	 // the call that registers it is waiting for the answer
		refused, // and that call has yet to see so
		active,
		ended
	};

	uint32_t number = 0;
	PortName port;
	State state = State::asked;
	// While it is active: the daemon does not have it, and is to be asked again.
	bool to_resume = false;
	// While it is asked: rung by whichever thread reads the answer.
	const Doorbell *answered = nullptr;
	Message refusal;
};

class Channel : public vext_sa_event_channel {
public:
	// These two explain their failures.
	static Result<Channel *> create();
	Result<Id *> subscribe(const PortName &port, uint16_t trap, void *context);

	static void destroy(Channel *channel);
	void unsubscribe(Id &id);
	int get_event(vext_sa_event &event);

private:
	using Clock = std::chrono::steady_clock;

	Channel() = default;

	// The rest need the lock.
	int connect();
	void resume();
	void disconnect(const Message &why);
	void send(const Message &message);
	bool receive();
	void handle_answer(const Message &answer);
	void handle_notice(const Message &notice);
	void refuse(Id &id, const Message &why);
	int wait_for_answer(Id &id, std::unique_lock<std::mutex> &lock);
	void remove(Id &id);
	bool has_ids_to_resume() const;
	Id *recipient(const Message &message);
	bool take_event(vext_sa_event &event);
	void set_timer();

	const std::string path_ = listeners_socket_path();
	KeptFd epoll_, timer_;

	// Guards all below. It is never held while waiting.
	std::mutex lock_;
	Connection connection_;
	bool connected_ = false, timer_set_ = false;
	Clock::time_point next_attempt_;
	std::map<uint32_t, Id> ids_;
	uint32_t last_number_ = 0;
	// It only fills while a thread reads on to find the answer to its subscription.
	Backlog backlog_{4096};
};

} // namespace vext::notices
