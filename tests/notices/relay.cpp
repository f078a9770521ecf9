// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
// Lets a test send and receive the SA's class of MADs, and send traps, from a simulated host.
//
// Standard input is a socket. The first message out is the host's LID and GID. After that each
// message in is a LID and a MAD to send to it, and each message out is a response.
#include <sys/socket.h>

#include <cstring>
#include <thread>

#include <infiniband/umad.h>

#include "mads.hpp"

int main()
{
	constexpr int size = 256, smp_class = 1;
	umad_port_t port{};
	if (umad_get_port("ibsim0", 1, &port))
		return 1;
	uint8_t address[18];
	test::put(address, 0, 2, port.base_lid);
	test::put(address, 2, 8, be64toh(port.gid_prefix));
	test::put(address, 10, 8, be64toh(port.port_guid));
	umad_release_port(&port);

	const int fd = umad_open_port("ibsim0", 1), agent = umad_register(fd, 3, 2, 0, nullptr);
	const int smp_agent = umad_register(fd, smp_class, 1, 0, nullptr);
	send(0, address, sizeof(address), 0);
	std::thread([fd] {
		std::vector<uint8_t> umad(umad_size() + size);
		for (int length = size; umad_recv(fd, umad.data(), &length, -1) >= 0; length = size)
			if (!umad_status(umad.data()))
				send(0, umad_get_mad(umad.data()), length, 0);
	}).detach();

	std::vector<uint8_t> umad(umad_size() + size);
	uint8_t message[2 + size];
	for (ssize_t got; (got = recv(0, message, sizeof(message), 0)) > 2;) {
		std::memcpy(umad_get_mad(umad.data()), message + 2, got - 2);
		const bool is_smp = message[3] == smp_class;
		umad_set_addr(umad.data(), test::big_endian<uint16_t>(message, 0), is_smp ? 0 : 1,
			      0, 0);
		umad_send(fd, is_smp ? smp_agent : agent, umad.data(), static_cast<int>(got - 2), 0,
			  0);
	}
	_exit(0);
}
