// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "subnet.hpp"

#include <poll.h>
#include <sys/socket.h>

#include <cstring>
#include <filesystem>

#include "tests/support/harness.hpp"

namespace test {
namespace {

std::pair<vext::Fd, vext::Fd> socket_pair(int type)
{
	int fds[2];
	REQUIRE(!socketpair(AF_UNIX, type | SOCK_CLOEXEC, 0, fds));
	return {vext::Fd(fds[0]), vext::Fd(fds[1])};
}

void write_topology(const std::string &path)
{
	const Words hosts{"sm", "standby", "node", "peer"};
	std::ofstream file(path);
	file << "Switch 8 \"switch\"\n";
	for (size_t i = 0; i < hosts.size(); i++)
		file << "[" << i + 1 << "] \"" << hosts[i] << "\"[1]\n";
	for (size_t i = 0; i < hosts.size(); i++)
		file << "\nHca 1 \"" << hosts[i] << "\"\n[1] \"switch\"[" << i + 1 << "]\n";
}

} // namespace

Relay::Relay(const Subnet &subnet, const std::string &host)
{
	auto [ours, theirs] = socket_pair(SOCK_SEQPACKET);
	socket_ = std::move(ours);
	process_ = std::make_unique<Child>(subnet.folder, subnet.script_for(host), Words{RELAY},
					   theirs.get());
	const Mad address = receive();
	lid = big_endian<uint16_t>(address, 0);
	std::copy_n(address.begin() + 2, sizeof(gid.raw), gid.raw);
}

void Relay::send(uint16_t to, const Mad &mad) const
{
	Mad message(2 + mad.size());
	put(message, 0, 2, to);
	std::copy(mad.begin(), mad.end(), message.begin() + 2);
	REQUIRE(::send(socket_.get(), message.data(), message.size(), MSG_NOSIGNAL) > 0);
}

Mad Relay::receive() const
{
	pollfd readable{socket_.get(), POLLIN};
	REQUIRE(poll(&readable, 1, 30'000) == 1);
	Mad mad(256);
	const ssize_t size = recv(socket_.get(), mad.data(), mad.size(), 0);
	REQUIRE(size > 0);
	mad.resize(size);
	return mad;
}

Mad Relay::ask(uint16_t to, const Mad &request) const
{
	send(to, request);
	Mad response = receive();
	REQUIRE(big_endian<uint32_t>(response, transaction_at + 4) ==
		big_endian<uint32_t>(request, transaction_at + 4));
	return response;
}

Subnet::Subnet(Words daemon_options) : daemon_options_(std::move(daemon_options))
{
	for (const char *file : {IBSIM, UMAD2SIM, OPENSM})
		if (!std::filesystem::exists(file))
			cannot_run("it needs ibsim, libumad2sim and opensm");
	// ibsim's sockets have abstract names, which must differ from those of other tests.
	setenv("IBSIM_SOCKNAME", folder.path.c_str(), 1);
	setenv("VEXT_NOTICE_SOCKET", (folder.path + "/socket").c_str(), 1);
	// libumad2sim reads past the end of each MAD's buffer.
	std::ofstream(folder.path + "/asan.supp") << "interceptor_via_lib:libumad2sim.so\n";
	write_topology(folder.path + "/topology");
	auto [ours, theirs] = socket_pair(SOCK_STREAM);
	console_ = std::move(ours);
	ibsim_ = std::make_unique<Child>(folder, "exec \"$@\"", Words{IBSIM, "-s", "topology"},
					 theirs.get());
	console("#");
	start_sm("sm");
	start_daemon();
}

Subnet::~Subnet()
{
	// A sanitizer's finding shows in the exit status.
	if (daemon)
		stop_daemon(SIGTERM);
}

std::string Subnet::script_for(const std::string &host, const std::string &preload) const
{
	return "ASAN_OPTIONS=verify_asan_link_order=0:suppressions=asan.supp "
	       "TSAN_OPTIONS=halt_on_error=1 SIM_HOST=" +
	       host + " OSM_TMP_DIR=. OSM_CACHE_DIR=. LD_PRELOAD='" + preload +
	       " " UMAD2SIM "' exec \"$@\"";
}

// ibsim names a command that it does not know, which shows that it has run the one before.
void Subnet::console(const std::string &command)
{
	const std::string mark = "mark" + std::to_string(++transaction_) + ".";
	const std::string lines = command + "\n" + mark + "\n";
	REQUIRE(::send(console_.get(), lines.data(), lines.size(), MSG_NOSIGNAL) > 0);
	ibsim_->await(mark);
}

// The options file is ours, so that the machine's is not read. opensm must not query node as
// another SM: if the link is cut meanwhile it waits for ever, since ibsim never times a MAD out.
void Subnet::start_sm(const std::string &host)
{
	std::ofstream(folder.path + "/opensm.conf")
		<< "sweep_interval 1\nforce_log_flush TRUE\nlog_file stdout\n"
		<< "partition_config_file none\ndump_files_dir .\nignore_other_sm TRUE\n";
	sms_.try_emplace(host, folder, script_for(host), Words{OPENSM, "-F", "opensm.conf"});
	sms_.at(host).await("SUBNET UP");
}

// opensm takes seconds to exit, and an SM that crashes is the harder case anyway.
void Subnet::stop_sm(const std::string &host)
{
	detach(sms_.at(host));
	sms_.erase(host);
}

// ibsim would go on sending a killed client's MADs to it.
void Subnet::detach(Child &client)
{
	const std::string pid = ": pid " + std::to_string(client.pid) + " ";
	client.stop(SIGKILL);
	const size_t before = ibsim_->output().size();
	console("Attached");
	const std::string list = ibsim_->output().substr(before);
	if (const size_t found = list.find(pid); found != std::string::npos)
		console("X " + list.substr(found - 1, 1));
}

void Subnet::start_daemon()
{
	Words words{DAEMON, "--socket", "socket", "--check-interval", "3600"};
	words.insert(words.end(), daemon_options_.begin(), daemon_options_.end());
	// LD_PRELOAD cannot take a path with a space in it.
	const std::string link = folder.path + "/simulated-port.so";
	REQUIRE(!symlink(SIMULATED_PORT, link.c_str()) || errno == EEXIST);
	daemon = std::make_unique<Child>(folder, script_for("node", link), words);
	daemon->await("ready");
}

void Subnet::stop_daemon(int signal)
{
	if (signal == SIGKILL) {
		detach(*daemon);
	} else if (const int status = daemon->stop(signal)) {
		std::fprintf(stderr, "the daemon gave %d:\n%s", status, daemon->output().c_str());
		std::abort();
	}
	daemon.reset();
}

Relay &Subnet::on(const std::string &host)
{
	return relays_.try_emplace(host, *this, host).first->second;
}

Notice Subnet::issued(Notice notice)
{
	if (notice.trap() >= 64 && notice.trap() <= 67)
		std::memcpy(&notice.raw[issuer_gid_at], on("sm").gid.raw, sizeof(ibv_gid));
	return notice;
}

// An SMP has no room for the issuer's GID.
void Subnet::trap_from_peer(const Notice &notice)
{
	constexpr size_t smp_data_at = 64;
	Mad trap = sa_mad(0x05, 0x0002, ++transaction_);
	put(trap, 0, 3, 0x010101);
	std::copy_n(notice.raw.begin(), issuer_gid_at, &trap[smp_data_at]);
	on("peer").send(on("sm").lid, trap);
}

void Subnet::report(const Notice &notice)
{
	const Mad report = report_of(issued(notice), ++transaction_);
	REQUIRE(on("sm").ask(on("node").lid, report)[method_at] == 0x86);
}

std::set<uint16_t> Subnet::records()
{
	constexpr size_t stride = 64, trap_in_record = 50;
	Mad request = sa_mad(0x12, 0x00f3, ++transaction_);
	put(request, mask_at, 8, 1);
	std::memcpy(&request[data_at], on("node").gid.raw, sizeof(ibv_gid));
	const Mad table = on("node").ask(on("sm").lid, request);
	std::set<uint16_t> traps;
	for (size_t at = data_at; at + stride <= table.size(); at += stride)
		traps.insert(big_endian<uint16_t>(table, at + trap_in_record));
	return traps;
}

// The request is an MCMemberRecord with the MGID, port GID, Q_Key, traffic class, P_Key, SL, flow
// label and join state.
void Subnet::set_membership(const ibv_gid &group, bool member)
{
	Mad request = sa_mad(member ? 0x02 : 0x15, 0x0038, ++transaction_);
	put(request, mask_at, 8, 0x130c7);
	std::memcpy(&request[data_at], group.raw, sizeof(group));
	std::memcpy(&request[data_at + 16], on("peer").gid.raw, sizeof(group));
	put(request, data_at + 32, 4, 0x0b1b);
	put(request, data_at + 40, 2, 0xffff);
	put(request, data_at + 48, 1, 1);
	REQUIRE(!big_endian<uint16_t>(on("peer").ask(on("sm").lid, request), status_at));
}

} // namespace test
