// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
// VEXT_LOG and the last error.
#include <sys/socket.h>
#include <unistd.h>

#include <array>
#include <thread>

#include "fixture.hpp"

using namespace test;

namespace {

using Lines = std::vector<std::string>;

// Each write to standard error, which is a socket here so that they stay apart.
Lines logged(const char *level, const std::function<void()> &body)
{
	if (level)
		setenv("VEXT_LOG", level, 1);
	std::array<int, 2> ends{};
	const int saved = dup(STDERR_FILENO);
	REQUIRE(socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_NONBLOCK, 0, ends.data()) == 0);
	REQUIRE(dup2(ends[0], STDERR_FILENO) >= 0);
	body();
	REQUIRE(dup2(saved, STDERR_FILENO) >= 0);

	Lines lines;
	std::array<char, 8192> line{};
	for (ssize_t length = 0; (length = read(ends[1], line.data(), line.size())) > 0;)
		lines.emplace_back(line.data(), length);
	return lines;
}

void log_each_level()
{
	for (const auto level : {IBV_EXT_LOG_ERROR, IBV_EXT_LOG_INFO, IBV_EXT_LOG_DEBUG})
		ibv_ext_log(level, "level %d", level);
}

} // namespace

TEST(the_variable_chooses_the_level)
{
	static std::pair<const char *, size_t> current;
	for (const auto &one : std::initializer_list<decltype(current)>{{nullptr, 0},
									{"", 0},
									{"0", 0},
									{"error", 1},
									{"info", 2},
									{"1", 2},
									{"debug", 3}}) {
		current = one;
		in_fresh_process([] {
			REQUIRE(logged(current.first, log_each_level).size() == current.second);
			REQUIRE(ibv_ext_log_enabled(IBV_EXT_LOG_INFO) == (current.second >= 2));
		});
	}
}

FRESH_TEST(a_broken_plugin_prints_nothing_by_default)
{
	write_file("plugins/bad.so", "text");
	REQUIRE(logged(nullptr, [] { ibv_get_ext_op(nullptr, "test-bad"); }).empty());
}

FRESH_TEST(control_characters_and_invalid_utf8_are_escaped)
{
	const Lines lines = logged("error", [] {
		for (const char *text :
		     {"a\n\x1b[0m\x7f%s", "\xc3\xa9\xe2\x82\xac\xf0\x9f\x98\x80",
		      "\xc2\x9b\xe2\x80\xa8", "\xff\xc0\xaf\xed\xa0\x80\xe2\x82"})
			ibv_ext_set_error("%s", text);
	});
	REQUIRE(lines == (Lines{"vext: a\\x0a\\x1b[0m\\x7f%s\n",
				"vext: \xc3\xa9\xe2\x82\xac\xf0\x9f\x98\x80\n",
				"vext: \\xc2\\x9b\\xe2\\x80\\xa8\n",
				"vext: \\xff\\xc0\\xaf\\xed\\xa0\\x80\\xe2\\x82\n"}));
}

FRESH_TEST(a_long_message_is_cut_between_characters)
{
	std::string accents = "x";
	for (int i = 0; i < 4000; i++)
		accents += "\xc3\xa9";
	const Lines lines = logged("error", [&] {
		ibv_ext_set_error("%s", accents.c_str());
		ibv_ext_set_error("%s", accents.c_str() + 1);
		ibv_ext_set_error("%s", std::string(4000, '\n').c_str());
	});
	REQUIRE(lines.size() == 3 && lines[2].ends_with("\\x0a...\n"));
	REQUIRE(lines[0].ends_with("\xc3\xa9...\n") && lines[1].ends_with("\xc3\xa9...\n"));
}

FRESH_TEST(errno_survives_a_log_that_cannot_be_written)
{
	setenv("VEXT_LOG", "error", 1);
	close(STDERR_FILENO);
	errno = EXDEV;
	ibv_ext_set_error("one");
	ibv_ext_log(IBV_EXT_LOG_ERROR, "two");
	REQUIRE(errno == EXDEV);
}

FRESH_TEST(the_last_error_is_per_thread_and_can_quote_itself)
{
	ibv_ext_set_error("inner");
	std::thread([] {
		REQUIRE(*ibv_ext_last_error() == '\0');
		ibv_ext_set_error("elsewhere");
	}).join();
	ibv_ext_set_error("outer: %s", ibv_ext_last_error());
	REQUIRE(std::string(ibv_ext_last_error()) == "outer: inner");
}
