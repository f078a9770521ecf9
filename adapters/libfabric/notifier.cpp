// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "notifier.hpp"

#include <poll.h>

#include <array>
#include <atomic>

#include "util/thread.hpp"

namespace vext::fabric {

struct Notifier::Work {
	enum class State {
		watching,
		notifying,
		stopped
	};

	bool change(State from, State to) { return state.compare_exchange_strong(from, to); }

	// False when the thread should end.
	bool notify_all()
	{
		while (const auto range = ledger->first_condemned()) {
			if (!change(State::watching, State::notifying))
				return false;
			const bool told = notify(*range);
			if (!change(State::notifying, State::watching) || !told)
				return false;
			ledger->dropped();
		}
		return state != State::stopped;
	}

	void run()
	{
		std::array<pollfd, 2> fds{
			{{ledger->bell().fd(), POLLIN, 0}, {ledger->event_fd(), POLLIN, 0}}};
		while (notify_all()) {
			poll(fds.data(), fds.size(), -1);
			// The program has closed them. Condemned ranges then stay uncached.
			if ((fds[0].revents | fds[1].revents) & POLLNVAL)
				return;
			ledger->bell().clear();
		}
	}

	std::shared_ptr<Ledger> ledger;
	std::function<bool(Range)> notify;
	std::atomic<State> state{State::watching};
};

Notifier::Notifier(std::shared_ptr<Ledger> ledger, std::function<bool(Range)> notify)
	: work_(new Work{std::move(ledger), std::move(notify)}),
	  thread_(start_quiet_thread("vext-libfabric", [work = work_] { work->run(); }))
{
}

// libfabric stops a monitor under one lock. A thread that opens a domain waits for that lock while
// holding another, which notify needs. So a thread inside notify is left to end by itself.
Notifier::~Notifier()
{
	const auto before = work_->state.exchange(Work::State::stopped);
	work_->ledger->bell().ring();
	if (before == Work::State::notifying)
		thread_.detach();
	else
		thread_.join();
}

} // namespace vext::fabric
