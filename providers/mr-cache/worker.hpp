// A thread that runs jobs when they are due, so that things happen while the program makes no call.
// It uses no CPU while none is.
//
// A job that deregisters enters the program's allocator, where it may be held up for as long as the
// program likes. So the thread has no lock then, and no get or put ever waits for it.
#pragma once

#include <condition_variable>
#include <memory>
#include <mutex>

#include <boost/intrusive/list.hpp>

#include "util/background_thread.hpp"
#include "util/kept_fd.hpp"

namespace vext::cache {

using Clock = std::chrono::steady_clock;
constexpr Clock::time_point never = Clock::time_point::max();

// Work waits for this long, so that one round serves a burst of it.
constexpr std::chrono::milliseconds burst{10};

class Worker;

class Job : public boost::intrusive::list_base_hook<> {
public:
	// run gives the time at which it wants to run again. It also runs soon after the
	// descriptor that fd gives has become readable.
	explicit Job(std::function<Clock::time_point()> run, std::function<int()> fd = {})
		: run_(std::move(run)), fd_(std::move(fd))
	{
	}
	Job(const Job &) = delete;
	~Job() { stop(); }

	// No other call may overlap these two. The second waits if the job is running.
	void start(std::shared_ptr<Worker> worker);
	void stop();

	// Has it run by then. It takes no lock. False if it may never run.
	bool run_by(Clock::time_point time);
	bool run_soon() { return run_by(Clock::now() + burst); }
	bool has_worker() const;

private:
	friend Worker;

	bool bring_forward(Clock::time_point time);

	const std::function<Clock::time_point()> run_;
	const std::function<int()> fd_;
	std::shared_ptr<Worker> worker_;
	std::atomic<Clock::time_point> due_{never};
	const short *poll_result_ = nullptr; // during a poll of its descriptor
};

class Worker {
public:
	static constexpr size_t max_jobs = 1024;

	// It stops when the last pointer to it goes. Throws std::system_error if it cannot have a
	// descriptor or a thread.
	static std::shared_ptr<Worker> start(bool runs_callbacks);

	// Wakes it. False once the program has closed our descriptor: the thread then ends, or
	// sleeps for good.
	bool ring();

private:
	friend Job;

	Worker(Doorbell bell, bool runs_callbacks);
	void run();
	void wait_for_work(std::unique_lock<std::mutex> &guard);

	const Doorbell bell_;
	std::atomic<bool> deaf_{false};

	std::mutex lock_; // guards all below, and is not held while a job runs
	std::condition_variable job_ended_;
	boost::intrusive::list<Job> jobs_;
	const Job *running_ = nullptr;
	bool stop_ = false, stopped_ = false;
	BackgroundThread thread_;
};

} // namespace vext::cache
