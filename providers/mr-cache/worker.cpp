#include "worker.hpp"

#include <poll.h>

#include <array>
#include <climits>

namespace vext::cache {

std::shared_ptr<Worker> Worker::start(bool runs_callbacks)
{
	auto bell = Doorbell::create();
	if (!bell)
		throw std::system_error(bell.error().code, std::generic_category());
	const auto stop = [](Worker *worker) {
		std::unique_lock guard(worker->lock_);
		worker->stop_ = true;
		// A thread that cannot be woken sleeps on, and keeps its object.
		if (!worker->stopped_ && !worker->ring())
			return;
		guard.unlock();
		worker->thread_.wait();
		delete worker;
	};
	return {new Worker(std::move(*bell), runs_callbacks), stop};
}

Worker::Worker(Doorbell bell, bool runs_callbacks)
	: bell_(std::move(bell)),
	  thread_("vext-reaper", runs_callbacks ? IBV_EXT_THREAD_CALLS_PROGRAM : 0,
		  [this] { run(); })
{
}

bool Worker::ring()
{
	if (!bell_.ring())
		deaf_ = true;
	return !deaf_;
}

void Worker::wait_for_work(std::unique_lock<std::mutex> &guard)
{
	std::array<pollfd, 1 + max_jobs> fds;
	size_t count = 0;
	fds[count++] = {bell_.fd(), POLLIN, 0};
	const Clock::time_point now = Clock::now();
	Clock::time_point first = never;
	for (Job &job : jobs_) {
		first = std::min(first, job.due_.load());
		if (job.fd_ && job.due_.load() > now + burst) {
			fds[count] = {job.fd_(), POLLIN, 0};
			job.poll_result_ = &fds[count++].revents;
		}
	}
	// With nothing to wake it by, it makes one last round.
	if (fds[0].fd < 0)
		stopped_ = deaf_ = true;
	const int64_t left = std::chrono::ceil<std::chrono::milliseconds>(first - now).count();
	const auto timeout =
		static_cast<int>(first == never ? -1 : std::clamp<int64_t>(left, 0, INT_MAX));

	guard.unlock();
	poll(fds.data(), count, fds[0].fd < 0 ? 0 : timeout);
	// Before the deadlines are read: one that is brought forward after this rings again.
	bell_.clear();
	guard.lock();
	for (Job &job : jobs_)
		if (const short *result = std::exchange(job.poll_result_, nullptr);
		    result && *result)
			job.bring_forward(Clock::now() + burst);
}

void Worker::run()
{
	for (std::unique_lock guard(lock_); !stop_ && !stopped_;) {
		wait_for_work(guard);
		for (Job &job : jobs_) {
			if (job.due_.load() > Clock::now() && !stopped_)
				continue;
			job.due_ = never;
			running_ = &job;
			guard.unlock();
			job.bring_forward(job.run_());
			guard.lock();
			running_ = nullptr;
			job_ended_.notify_all();
		}
	}
}

// The rings here and in stop() have the thread poll the descriptors that there are now.
void Job::start(std::shared_ptr<Worker> worker)
{
	worker_ = std::move(worker);
	const std::lock_guard guard(worker_->lock_);
	worker_->jobs_.push_back(*this);
	worker_->ring();
}

void Job::stop()
{
	if (!worker_)
		return;
	{
		std::unique_lock guard(worker_->lock_);
		worker_->job_ended_.wait(guard, [this] { return worker_->running_ != this; });
		worker_->jobs_.erase(worker_->jobs_.iterator_to(*this));
		worker_->ring();
	}
	worker_.reset();
}

bool Job::bring_forward(Clock::time_point time)
{
	for (Clock::time_point due = due_; time < due;)
		if (due_.compare_exchange_weak(due, time))
			return true;
	return false;
}

bool Job::has_worker() const
{
	return worker_ && !worker_->deaf_;
}

bool Job::run_by(Clock::time_point time)
{
	return has_worker() && (!bring_forward(time) || worker_->ring());
}

} // namespace vext::cache
