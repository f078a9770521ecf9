// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "umad.hpp"

#include <arpa/inet.h>
#include <sys/eventfd.h>

#include <atomic>
#include <condition_variable>
#include <mutex>
#include <thread>

#include <infiniband/umad.h>
#include <infiniband/umad_sa.h>

namespace vext::notices {
namespace {

[[noreturn]] void fail(int error, const std::string &what)
{
	throw std::system_error(error, std::generic_category(), what);
}

// A buffer in libibumad's form: its header, and then a MAD.
class Buffer {
public:
	explicit Buffer(size_t mad_size) : words_((umad_size() + mad_size + 7) / 8) {}
	void *get() { return words_.data(); }
	uint8_t *mad() { return static_cast<uint8_t *>(umad_get_mad(get())); }

private:
	std::vector<uint64_t> words_;
};

// An open port, on which we are the one agent that gets the SA's Reports.
class Agent {
public:
	explicit Agent(const PortName &port)
	{
		if (port.ca.size() >= UMAD_CA_NAME_LEN)
			fail(ENAMETOOLONG, "libibumad cannot open " + port.text());
		errno = 0;
		fd_ = umad_open_port(port.ca.c_str(), port.number);
		// EIO stands for any failure to open the file. The other errors of libibumad would
		// mislead: EOPNOTSUPP, for one, means that the module is not loaded.
		if (fd_ == -EIO)
			fail(last_error().code, "vext-noticed cannot open " + port.text());
		if (fd_ < 0)
			fail(ENODEV, "vext-noticed cannot open " + port.text() +
					     "; is it enabled, and ib_umad loaded?");
		long methods[16 / sizeof(long)] = {1L << UMAD_METHOD_REPORT};
		id_ = umad_register(fd_, UMAD_CLASS_SUBN_ADM, UMAD_SA_CLASS_VERSION,
				    UMAD_RMPP_VERSION, methods);
		if (id_ < 0) {
			umad_close_port(fd_);
			fail(EBUSY, "vext-noticed cannot get the Reports of " + port.text() +
					    "; does another program have them?");
		}
	}
	Agent(const Agent &) = delete;
	~Agent() { umad_close_port(fd_); }

	int send(const Packet &packet, int timeout_ms) const
	{
		const Address &to = packet.peer;
		Buffer buffer(packet.mad.size());
		std::copy(packet.mad.begin(), packet.mad.end(), buffer.mad());
		umad_set_addr(buffer.get(), to.lid, static_cast<int>(to.qp), to.sl,
			      static_cast<int>(UMAD_QKEY));
		umad_set_pkey(buffer.get(), to.pkey_index);
		const int size = static_cast<int>(packet.mad.size());
		// It returns -EIO for every failure, and leaves the reason in errno.
		return umad_send(fd_, id_, buffer.get(), size, timeout_ms, 0) ? last_error().code
									      : 0;
	}

	// EAGAIN if nothing came.
	Result<Packet> receive(int timeout_ms) const
	{
		int length = sizeof(umad_sa_packet);
		Buffer buffer(length);
		int result = umad_recv(fd_, buffer.get(), &length, timeout_ms);
		// The kernel has put a long message together, and keeps it until we have room.
		if (result == -ENOSPC) {
			buffer = Buffer(length);
			result = umad_recv(fd_, buffer.get(), &length, 0);
		}
		if (result < 0)
			return Error{result == -ETIMEDOUT ? EAGAIN : -result};
		// With a status, it is a request of our own that has timed out.
		if (umad_status(buffer.get()))
			return Error{EAGAIN};

		constexpr int longest_kept = 8192;
		const ib_mad_addr_t &from = *umad_get_mad_addr(buffer.get());
		return Packet{{be16toh(from.lid), be32toh(from.qpn), from.sl,
			       static_cast<uint16_t>(umad_get_pkey(buffer.get()))},
			      {buffer.mad(), buffer.mad() + std::min(length, longest_kept)}};
	}

private:
	int fd_ = -1, id_ = -1;
};

// An agent, and a thread that waits in libibumad for its MADs and hands them to the main one.
class Receiver {
public:
	Receiver(const PortName &port, int eventfd) : agent_(port), eventfd_(eventfd) {}
	~Receiver()
	{
		{
			const std::lock_guard guard(lock_);
			stopping_ = true;
		}
		room_.notify_one();
		thread_.join();
	}

	const Agent &agent() const { return agent_; }
	// As when the adapter has been removed or reset.
	bool has_failed() const { return failed_; }

	std::vector<Packet> take()
	{
		const std::lock_guard guard(lock_);
		room_.notify_one();
		return std::exchange(inbox_, {});
	}

private:
	void run()
	{
		constexpr int stop_latency_ms = 250;
		constexpr size_t max_inbox = 64;
		for (;;) {
			auto packet = agent_.receive(stop_latency_ms);
			if (!packet && packet.error().code != EAGAIN) {
				failed_ = true;
				return;
			}
			std::unique_lock lock(lock_);
			room_.wait(lock, [&] { return stopping_ || inbox_.size() < max_inbox; });
			if (stopping_)
				return;
			if (!packet)
				continue;
			inbox_.push_back(std::move(*packet));
			lock.unlock();
			eventfd_write(eventfd_, 1);
		}
	}

	const Agent agent_;
	const int eventfd_;
	std::atomic<bool> failed_{false};

	std::mutex lock_; // guards the next two
	std::vector<Packet> inbox_;
	bool stopping_ = false;
	std::condition_variable room_;

	std::thread thread_{&Receiver::run, this};
};

// The SA is in the default partition, of which we may be a full or a limited member.
std::optional<uint16_t> default_pkey_index(const PortName &port)
{
	for (uint16_t index = 0;; index++) {
		const std::string pkey = read_attribute(port, "pkeys/" + std::to_string(index));
		if (pkey.empty())
			return {};
		if (pkey == "0xffff" || pkey == "0x7fff")
			return index;
	}
}

// umad_get_port() would read every P_Key of every port of the CA, which is too much to poll.
std::optional<Attachment> read_attachment(const PortName &port)
{
	const auto pkey_index = is_active(port) ? default_pkey_index(port) : std::nullopt;
	Attachment found;
	if (!pkey_index ||
	    inet_pton(AF_INET6, read_attribute(port, "gids/0").c_str(), found.gid.data()) != 1)
		return {};
	found.lid = static_cast<uint16_t>(read_number(port, "lid"));
	found.sa.lid = static_cast<uint16_t>(read_number(port, "sm_lid"));
	found.sa.sl = static_cast<uint8_t>(read_number(port, "sm_sl"));
	found.sa.pkey_index = *pkey_index;
	return found.lid && found.sa.lid ? std::optional(found) : std::nullopt;
}

class UmadDevice final : public Device {
public:
	UmadDevice(PortName port, int eventfd)
		: port_(std::move(port)), eventfd_(eventfd),
		  receiver_(std::make_unique<Receiver>(port_, eventfd_))
	{
	}

	// A port that has failed counts as down for at least one call, and until it opens again.
	std::optional<Attachment> attachment() override
	{
		if (receiver_ && receiver_->has_failed()) {
			receiver_.reset();
			return {};
		}
		const auto found = read_attachment(port_);
		try {
			if (found && !receiver_)
				receiver_ = std::make_unique<Receiver>(port_, eventfd_);
		} catch (const std::system_error &) {
			return {};
		}
		return found;
	}

	int send(const Packet &packet, int timeout_ms) override
	{
		return receiver_ ? receiver_->agent().send(packet, timeout_ms) : ENODEV;
	}

	std::vector<Packet> receive() override
	{
		return receiver_ ? receiver_->take() : std::vector<Packet>();
	}

private:
	const PortName port_;
	const int eventfd_;
	std::unique_ptr<Receiver> receiver_;
};

} // namespace

std::unique_ptr<Device> UmadDevices::open(const PortName &port)
{
	return std::make_unique<UmadDevice>(port, eventfd_);
}

} // namespace vext::notices
