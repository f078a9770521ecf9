// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
// The ports of this machine, as sysfs describes them. Reading them takes no privilege.
#pragma once

#include <dirent.h>
#include <fcntl.h>

#include <cstdlib>
#include <memory>
#include <set>
#include <string>
#include <tuple>

#include "util/fd.hpp"
#include "util/text.hpp"

namespace vext::notices {

constexpr size_t ca_name_size = 64; // IBV_SYSFS_NAME_MAX
constexpr const char *sysfs_devices = "/sys/class/infiniband/";

// Whether it can name a folder in sysfs, and no other. The empty name, for any CA, is valid.
inline bool is_valid_ca_name(std::string_view name)
{
	return name.size() < ca_name_size && !name.starts_with('.') &&
	       name.find('/') == std::string_view::npos;
}

struct PortName {
	std::string ca;
	uint8_t number = 0;

	bool operator==(const PortName &) const = default;
	bool operator<(const PortName &other) const
	{
		return std::tie(ca, number) < std::tie(other.ca, other.number);
	}
	std::string text() const { return ca + " port " + std::to_string(number); }
};

// Empty if it cannot be read.
inline std::string read_attribute(const PortName &port, const std::string &name)
{
	const std::string path =
		sysfs_devices + port.ca + "/ports/" + std::to_string(port.number) + "/" + name;
	const Fd file(open(path.c_str(), O_RDONLY | O_CLOEXEC));
	char text[64];
	const ssize_t size = file ? file.read(text, sizeof(text)) : -1;
	return size > 0 ? std::string(trim({text, static_cast<size_t>(size)})) : "";
}

// 0 if it cannot be read.
inline unsigned long read_number(const PortName &port, const std::string &name)
{
	return std::strtoul(read_attribute(port, name).c_str(), nullptr, 0);
}

inline bool is_active(const PortName &port)
{
	return read_attribute(port, "state").starts_with("4:");
}

// Like libibumad, this takes a port that does not name its link layer for InfiniBand.
inline bool is_infiniband(const PortName &port)
{
	const std::string layer = read_attribute(port, "link_layer");
	return layer.empty() || layer == "InfiniBand";
}

inline std::set<std::string> list_folder(const std::string &path)
{
	std::set<std::string> names;
	const std::unique_ptr<DIR, int (*)(DIR *)> folder(opendir(path.c_str()), closedir);
	while (const dirent *entry = folder ? readdir(folder.get()) : nullptr)
		if (entry->d_name[0] != '.')
			names.insert(entry->d_name);
	return names;
}

// The first InfiniBand port that fits, and an active one if there is a choice. An empty name fits
// any CA, and number 0 any port. ENODEV if none fits; EOPNOTSUPP if only other kinds do.
inline Result<PortName> find_port(const PortName &wanted)
{
	Result<PortName> found = Error{ENODEV};
	for (const std::string &ca : list_folder(sysfs_devices)) {
		if (!wanted.ca.empty() && ca != wanted.ca)
			continue;
		for (const std::string &number : list_folder(sysfs_devices + ca + "/ports")) {
			const PortName port{ca, static_cast<uint8_t>(
							std::strtoul(number.c_str(), nullptr, 10))};
			if (wanted.number && port.number != wanted.number)
				continue;
			const bool usable = is_infiniband(port);
			if (usable && is_active(port))
				return port;
			if (!found)
				found = usable ? Result<PortName>(port) : Error{EOPNOTSUPP};
		}
	}
	return found;
}

// A sentence for a failure of find_port().
inline std::string why_no_port(const PortName &wanted, int error)
{
	const std::string ca = wanted.ca.empty() ? "this machine" : wanted.ca;
	const std::string port = wanted.number ? "port " + std::to_string(wanted.number) : "port";
	if (error == EOPNOTSUPP)
		return ca + " has no " + port + " that is InfiniBand, and so no SA";
	return wanted.ca.empty()
		       ? "this machine has no InfiniBand " + port
		       : "there is no CA " + ca + (wanted.number ? " with a " + port : "");
}

} // namespace vext::notices
