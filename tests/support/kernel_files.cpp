// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "kernel_files.hpp"

#include <unistd.h>

#include <cstdlib>
#include <fstream>

#include "harness.hpp"
#include "user.hpp"
#include "util/file.hpp"

namespace test {

void require_guest()
{
	if (!secure_getenv("VEXT_GUEST") || !act_as_root())
		cannot_run("this test needs to be root in the guest of scripts/guest");
}

namespace kernel {
namespace {

// The only word of a file, or of several the one in brackets.
std::string read_setting(const std::string &path)
{
	auto text = vext::read_file(path);
	REQUIRE(text);
	const size_t bracket = text->find('[');
	const size_t start = bracket == std::string::npos ? 0 : bracket + 1;
	return text->substr(start, text->find_first_of("]\n", start) - start);
}

} // namespace

void write_file(const std::string &path, const std::string &text)
{
	std::ofstream file(path);
	REQUIRE(file << text << std::flush);
}

std::string first_word(const std::string &path)
{
	std::string word;
	REQUIRE(std::ifstream(path) >> word);
	return word;
}

long number_after(const std::string &path, const std::string &word)
{
	std::ifstream file(path);
	std::string seen;
	while (file >> seen && seen != word) {
	}
	long value = 0;
	REQUIRE(file >> value);
	return value;
}

Setting::Setting(std::string path, const std::string &value) : path_(std::move(path))
{
	require_guest();
	before_ = read_setting(path_);
	write_file(path_, value);
}

} // namespace kernel
} // namespace test
