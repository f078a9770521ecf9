// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
// Preloaded into the daemon, ahead of libumad2sim, to make up for two things that ibsim lacks.
//
// ibsim gives Reports only to a client that holds the issm device. And the sysfs that libumad2sim
// makes up is written only once, where a kernel's follows the port.
//
// With NO_LISTS in the environment, requests for a list are lost, as under an enhanced trust model.
// With SEND_ERROR, every request to the SA fails as on a port that needs a GRH.
//
// libumad2sim crashes on a MAD whose class has no agent, and can hang on one that arrives during
// exit. So MADs are let in only after the daemon's agent is registered, and stopped before the
// exit.
#include <dlfcn.h>
#include <fcntl.h>
#include <unistd.h>

#include <atomic>
#include <chrono>
#include <cstdio>
#include <string>
#include <thread>

#include <infiniband/umad.h>

#include "mads.hpp"

namespace {

using namespace test;

constexpr uint8_t directed = 0x81, get_response = 0x81;
constexpr uint16_t port_info = 0x15, permissive_lid = 0xffff;
constexpr size_t smp_data_at = 64;

int real_register(int port, int mgmt_class, int version, uint8_t rmpp, long *methods)
{
	return reinterpret_cast<decltype(&umad_register)>(dlsym(RTLD_NEXT, "umad_register"))(
		port, mgmt_class, version, rmpp, methods);
}

void write_attribute(const std::string &name, const char *format, unsigned value)
{
	const std::string path =
		"sys-" + std::to_string(getpid()) + "/sys/class/infiniband/ibsim0/ports/1/" + name;
	if (FILE *file = std::fopen((path + ".new").c_str(), "w")) {
		std::fprintf(file, "%u%s", value, format);
		std::fclose(file);
		std::rename((path + ".new").c_str(), path.c_str());
	}
}

class SimulatedPort {
public:
	SimulatedPort()
	{
		agent_ = real_register(port_, directed, 1, 0, nullptr);
		issm_ = open("/dev/infiniband/issm0", O_RDWR);
		thread_ = std::thread([this] {
			while (!stopping_)
				serve();
		});
	}

	// This runs before libumad2sim's own handler frees what the thread waits on.
	~SimulatedPort()
	{
		stopping_ = true;
		thread_.join();
		close(issm_);
		while (serve())
			;
	}

private:
	// False if nothing came.
	bool serve()
	{
		constexpr int size = 256;
		std::vector<uint8_t> umad(umad_size() + size);
		const std::span mad(static_cast<uint8_t *>(umad_get_mad(umad.data())), size);
		int length = size;
		const int agent = umad_recv(port_, umad.data(), &length, 50);
		const auto attribute = big_endian<uint16_t>(mad, attribute_at);
		if (agent < 0 && stopping_)
			return false;
		if (agent < 0) {
			put(mad, 0, 4, 0x01810101);
			put(mad, attribute_at, 2, port_info);
			put(mad, 32, 4, 0xffffffff);
			umad_set_addr(umad.data(), permissive_lid, 0, 0, 0);
			umad_send(port_, agent_, umad.data(), size, 0, 0);
		} else if (attribute == port_info && mad[method_at] == get_response) {
			write_attribute("lid", "", big_endian<uint16_t>(mad, smp_data_at + 16));
			write_attribute("sm_lid", "", big_endian<uint16_t>(mad, smp_data_at + 18));
			write_attribute("state", ": STATE", mad[smp_data_at + 32] & 15);
		}
		return true;
	}

	const int port_ = umad_open_port("ibsim0", 1);
	int agent_ = -1, issm_ = -1;
	std::atomic<bool> stopping_{false};
	std::thread thread_;
};

} // namespace

extern "C" int umad_register(int portid, int mgmt_class, int mgmt_version, uint8_t rmpp_version,
			     long method_mask[16 / sizeof(long)])
{
	const int agent =
		real_register(portid, mgmt_class, mgmt_version, rmpp_version, method_mask);
	static const SimulatedPort port;
	return agent;
}

extern "C" int umad_send(int portid, int agentid, void *umad, int length, int timeout_ms,
			 int retries)
{
	const auto *mad = static_cast<const uint8_t *>(umad_get_mad(umad));
	const bool to_sa = mad[1] == 0x03;
	if (to_sa && getenv("SEND_ERROR")) {
		errno = EINVAL;
		return -EIO;
	}
	if (to_sa && mad[method_at] == 0x12 && getenv("NO_LISTS"))
		return 0;
	return reinterpret_cast<decltype(&umad_send)>(dlsym(RTLD_NEXT, "umad_send"))(
		portid, agentid, umad, length, timeout_ms, retries);
}

extern "C" int umad_close_port(int)
{
	return 0;
}
