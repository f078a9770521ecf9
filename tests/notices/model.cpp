// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "model.hpp"

namespace test {
namespace {

constexpr size_t info_size = 36, subscribe_at = 23, trap_at = 26, qp_at = 28;

class ModelDevice final : public Device {
public:
	explicit ModelDevice(ModelSa &sa) : sa_(sa) {}

	std::optional<Attachment> attachment() override { return sa_.attachment; }
	std::vector<Packet> receive() override { return std::exchange(sa_.to_daemon, {}); }
	int send(const Packet &packet, int timeout_ms) override
	{
		sa_.sent.push_back(packet);
		if (timeout_ms && !sa_.silent && !sa_.send_error && sa_.attachment &&
		    packet.peer.lid == sa_.attachment->sa.lid && packet.peer.qp == gsi_qp &&
		    !sa_.dead_sls.contains(packet.peer.sl))
			sa_.requests.push_back(packet);
		return sa_.send_error;
	}

private:
	ModelSa &sa_;
};

uint16_t trap_of(const Mad &info)
{
	return big_endian<uint16_t>(info, trap_at);
}

} // namespace

bool ModelSa::serve()
{
	if (requests.empty())
		return false;
	const Packet request = requests.front();
	requests.pop_front();
	const auto key = big_endian<uint64_t>(request.mad, sm_key_at);
	if (key && key != sm_key)
		return true;
	if (request.mad[method_at] == 0x01)
		to_daemon.push_back({request.peer, path(request.mad)});
	else if (request.mad[method_at] == 0x02)
		to_daemon.push_back({request.peer, set(request.mad, request.peer.sl)});
	else if (key || !enhanced_trust)
		to_daemon.push_back({request.peer, list(request.mad)});
	return true;
}

// Like opensm without RMPP, it lists no more than fits in one MAD.
Mad ModelSa::list(Mad response) const
{
	constexpr size_t stride = 64;
	const size_t count = std::min<size_t>(records.size(), 3);
	response[method_at] = 0x92;
	put(response, stride_at, 2, count ? stride / 8 : 0);
	response.resize(data_at + count * stride);
	for (size_t i = 0; i < count; i++) {
		const auto info = std::span(response).subspan(data_at + i * stride + 24);
		std::copy(records[i].info.begin(), records[i].info.end(), info.begin());
		put(info, qp_at, 3, 0);
	}
	return response;
}

// It knows only the paths to the SM.
Mad ModelSa::path(Mad response) const
{
	constexpr size_t gid_at = data_at + 8, lid_at = data_at + 40;
	constexpr uint64_t by_gid = 4;
	const auto fits = [&](const Gid &gid) {
		return !(big_endian<uint64_t>(response, mask_at) & by_gid) ||
		       std::equal(gid.begin(), gid.end(), &response[gid_at]);
	};
	const auto found = std::find_if(sm_gids.begin(), sm_gids.end(), fits);
	response[method_at] = 0x81;
	if (found == sm_gids.end() || !attachment ||
	    big_endian<uint16_t>(response, lid_at) != attachment->sa.lid)
		put(response, status_at, 2, 0x0300);
	else
		std::copy(found->begin(), found->end(), &response[gid_at]);
	return response;
}

Mad ModelSa::set(Mad response, uint8_t sl)
{
	Mad info(response.begin() + data_at, response.begin() + data_at + info_size);
	const bool subscribe = std::exchange(info[subscribe_at], 1);
	const auto found = std::find(records.begin(), records.end(), Entry{info, sl});
	const bool lacks_key = trap_of(info) >= 256 && trap_of(info) <= 259 &&
			       !big_endian<uint64_t>(response, sm_key_at);
	response[method_at] = 0x81;
	if (lacks_key ||
	    (subscribe ? refused_traps.contains(trap_of(info)) : found == records.end()))
		put(response, status_at, 2, 0x0200);
	else if (!subscribe)
		records.erase(found);
	else if (found == records.end())
		records.insert(records.begin(), {info, sl});
	return response;
}

void ModelSa::raise(const Notice &notice)
{
	for (const auto &[info, sl] : records)
		if (attachment && !dead_sls.contains(sl) &&
		    (trap_of(info) == 0xffff || trap_of(info) == notice.trap()))
			to_daemon.push_back(
				{attachment->sa, report_of(notice, next_transaction++)});
}

void ModelSa::restart()
{
	records.clear();
	next_transaction = 1;
}

std::set<uint16_t> ModelSa::traps() const
{
	std::set<uint16_t> traps;
	for (const Entry &record : records)
		traps.insert(trap_of(record.info));
	return traps;
}

Model::Model(Settings chosen, uint32_t seed)
	: settings(std::move(chosen)), broker(settings, *this, seed)
{
}

vext::Result<PortName> Model::find(const PortName &wanted)
{
	if ((!wanted.ca.empty() && wanted.ca != "model") || wanted.number > ports.size())
		return vext::Error{ENODEV};
	return PortName{"model", std::max<uint8_t>(wanted.number, 1)};
}

std::unique_ptr<Device> Model::open(const PortName &port)
{
	if (open_error)
		throw std::system_error(open_error, std::generic_category());
	return std::make_unique<ModelDevice>(ports.at(port.number - 1));
}

void Model::step()
{
	due_ = broker.advance(now);
	// The server would spin.
	if (due_ <= now)
		std::abort();
}

void Model::run(Clock::duration time)
{
	const Time end = now + time;
	for (;;) {
		do
			step();
		while (ports[0].serve() || ports[1].serve());
		if (now == end)
			return;
		now = std::min(due_, end);
	}
}

int Model::connect(uid_t user)
{
	return broker.add_listener(++last_listener_, user) ? last_listener_ : -1;
}

void Model::ask(int listener, uint32_t id, uint16_t trap, uint8_t port, uint8_t flags)
{
	const Message request{protocol_version, Message::subscribe, id, 0, trap, port, flags};
	if (!broker.handle(listener, request))
		std::abort();
}

int Model::subscribe(int listener, uint32_t id, uint16_t trap, uint8_t port)
{
	ask(listener, id, trap, port);
	run();
	Backlog &backlog = broker.backlog(listener);
	for (const Time end = now + 5s; backlog.empty() && now < end;)
		run(10ms);
	if (backlog.empty() || backlog.front().type != Message::answer)
		return ENOMSG;
	const int status = backlog.front().status;
	backlog.pop();
	return status;
}

void Model::unsubscribe(int listener, uint32_t id)
{
	if (!broker.handle(listener, {.type = Message::unsubscribe, .id = id}))
		std::abort();
}

std::string Model::read(int listener)
{
	std::string words;
	for (Backlog &backlog = broker.backlog(listener); !backlog.empty(); backlog.pop()) {
		const Message message = backlog.front();
		words += words.empty() ? "" : " ";
		if (message.type == Message::notice)
			words += std::to_string(big_endian<uint16_t>(message.data, 4)) + "/" +
				 std::to_string(big_endian<uint16_t>(message.data, 6));
		else if (message.type == Message::reset)
			words += "reset:" + std::to_string(message.id);
		else
			words += (message.flags & Message::unreachable ? "deferred:" : "answer:") +
				 std::to_string(message.id);
	}
	return words;
}

} // namespace test
