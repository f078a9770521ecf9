// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "settings.hpp"

#include <getopt.h>
#include <pwd.h>
#include <sys/stat.h>

#include <charconv>
#include <optional>

#include "log.hpp"

namespace vext::notices {
namespace {

void print_help()
{
	const Settings usual;
	std::printf(
		"Usage: vext-noticed [OPTION...]\n"
		"Shares the notices of InfiniBand subnet administrators among this machine's programs.\n"
		"\n"
		"  --socket PATH             listen here (%s), unless systemd passes a socket\n"
		"  --check-interval SECONDS  how often to check the subscriptions at the SA (%g)\n"
		"  --sm-key-file FILE        read the SM_Key, which traps 256 to 258 need, from here\n"
		"  --sm-key-origin FILE      refuse to start if others can open this, the key's original\n"
		"  --trusted-user USER       let this user have those traps, as root can; repeatable\n"
		"  --any-issuer              deliver traps 64 to 69 even if the SM did not issue them\n"
		"  --max-connections N       for each user (%zu)\n"
		"  --max-subscriptions N     for each user (%zu)\n"
		"  --max-queue N             unread notices for each connection (%zu)\n"
		"  --help, --version\n"
		"\n"
		"Exit status: 0 after SIGTERM or SIGINT; 1 on failure; 2 for bad usage.\n",
		default_socket, std::chrono::duration<double>(usual.check_interval).count(),
		usual.max_connections, usual.max_subscriptions, usual.max_queue);
}

[[noreturn]] void bad_usage(const std::string &why)
{
	log(why + "; try 'vext-noticed --help'");
	std::exit(2);
}

template <typename T> std::optional<T> parse_number(std::string_view text, int base = 10)
{
	T value = 0;
	const char *end = text.data() + text.size();
	const auto result = std::from_chars(text.data(), end, value, base);
	if (result.ec != std::errc() || result.ptr != end)
		return {};
	return value;
}

size_t parse_limit(const std::string &text)
{
	const auto limit = parse_number<size_t>(text);
	if (!limit || *limit < 1 || *limit > 1'000'000)
		bad_usage("a limit must be from 1 to 1000000, not '" + text + "'");
	return *limit;
}

std::chrono::milliseconds parse_interval(const std::string &text)
{
	char *end = nullptr;
	const double seconds = std::strtod(text.c_str(), &end);
	if (*end || !(seconds >= 0.1 && seconds <= 86400))
		bad_usage("the interval must be from 0.1 to 86400 seconds, not '" + text + "'");
	return std::chrono::milliseconds(static_cast<long>(seconds * 1000));
}

uid_t parse_user(const std::string &text)
{
	if (const auto number = parse_number<uid_t>(text))
		return *number;
	const passwd *user = getpwnam(text.c_str());
	if (!user)
		bad_usage("there is no user '" + text + "'");
	return user->pw_uid;
}

void require_private(const std::string &path, const struct stat &status)
{
	if (status.st_mode & S_IRWXO)
		throw std::runtime_error(path + " is open to all users; chmod it to 600");
}

// systemd gives us a private copy of the key, whatever the mode of the original. There may be no
// original, and one in a folder that we cannot enter is not open to all.
void check_key_origin(const std::string &path)
{
	struct stat status {};
	if (!stat(path.c_str(), &status))
		require_private(path, status);
	else if (errno != ENOENT && errno != EACCES)
		throw std::system_error(errno, std::generic_category(), "cannot check " + path);
}

// No message may show what is in the file.
uint64_t read_sm_key(const std::string &path)
{
	const Fd file(open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK));
	struct stat status {};
	char buffer[64];
	const ssize_t size =
		file && !fstat(file.get(), &status) ? file.read(buffer, sizeof(buffer)) : -1;
	if (size < 0)
		throw std::system_error(errno, std::generic_category(), "cannot read " + path);
	require_private(path, status);

	const std::string_view text = trim({buffer, static_cast<size_t>(size)});
	const auto key = text.starts_with("0x") ? parse_number<uint64_t>(text.substr(2), 16)
						: parse_number<uint64_t>(text);
	if (!key || size == sizeof(buffer))
		throw std::runtime_error(path + " must hold one 64-bit number, such as 0x1");
	return *key;
}

} // namespace

Settings parse_arguments(int argc, char **argv)
{
	static constexpr option options[] = {{"socket", required_argument, nullptr, 's'},
					     {"check-interval", required_argument, nullptr, 'i'},
					     {"sm-key-file", required_argument, nullptr, 'k'},
					     {"sm-key-origin", required_argument, nullptr, 'o'},
					     {"any-issuer", no_argument, nullptr, 'a'},
					     {"trusted-user", required_argument, nullptr, 'u'},
					     {"max-connections", required_argument, nullptr, 'c'},
					     {"max-subscriptions", required_argument, nullptr, 'n'},
					     {"max-queue", required_argument, nullptr, 'q'},
					     {"help", no_argument, nullptr, 'h'},
					     {"version", no_argument, nullptr, 'V'},
					     {}};
	Settings settings;
	for (;;) {
		const std::string word = optind < argc ? argv[optind] : "";
		switch (getopt_long(argc, argv, "+:hV", options, nullptr)) {
		case -1:
			if (optind < argc)
				bad_usage("unexpected argument '" + std::string(argv[optind]) +
					  "'");
			if (settings.socket.empty())
				bad_usage("the socket's path is empty");
			return settings;
		case 's':
			settings.socket = optarg;
			break;
		case 'i':
			settings.check_interval = parse_interval(optarg);
			break;
		case 'k':
			settings.sm_key = read_sm_key(optarg);
			break;
		case 'o':
			check_key_origin(optarg);
			break;
		case 'a':
			settings.any_issuer = true;
			break;
		case 'u':
			settings.trusted_users.insert(parse_user(optarg));
			break;
		case 'c':
			settings.max_connections = parse_limit(optarg);
			break;
		case 'n':
			settings.max_subscriptions = parse_limit(optarg);
			break;
		case 'q':
			settings.max_queue = parse_limit(optarg);
			break;
		case 'h':
			print_help();
			std::exit(0);
		case 'V':
			std::puts("vext-noticed " VEXT_VERSION);
			std::exit(0);
		case ':':
			bad_usage(word + " needs a value");
		default:
			bad_usage("unknown option " + word);
		}
	}
}

} // namespace vext::notices
