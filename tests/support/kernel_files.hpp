// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
// The kernel's figures and settings in /proc and /sys. A file that cannot be used aborts the test.
#pragma once

#include <string>

namespace test {

// Changing the whole system's settings is only acceptable in a throwaway guest. The rest of the
// case runs as root.
void require_guest();

namespace kernel {

void write_file(const std::string &path, const std::string &text);
std::string first_word(const std::string &path);

// The number after this word in a file of words and numbers, such as /proc/slabinfo.
long number_after(const std::string &path, const std::string &word);

// Holds a setting of the guest at a value for as long as it lives.
class Setting {
public:
	Setting(std::string path, const std::string &value);
	Setting(const Setting &) = delete;
	Setting &operator=(const Setting &) = delete;
	~Setting() { write_file(path_, before_); }

private:
	std::string path_, before_;
};

} // namespace kernel
} // namespace test
