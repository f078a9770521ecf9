/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/*
 * For those who write an extension: fill in a struct ibv_ext_driver and name it in
 * IBV_EXT_DRIVER(). Put the shared object in the plugin folder, or link the code into the program.
 *
 * Plugins are the *.so files in the folders of IBV_EXT_PATH and then in the plugin folder, each
 * folder in sorted order. A listing loads them all. A look-up leaves out those that it can tell
 * from IBV_EXT_PROVIDES() and IBV_EXT_USES() are not needed.
 *
 * One driver serves a name on a device, with both tables: the best match whose init succeeds. Among
 * equal matches one that is linked into the program comes first, and then the search order decides.
 */
#ifndef INFINIBAND_VERBS_EXT_DRIVER_H
#define INFINIBAND_VERBS_EXT_DRIVER_H

#include <infiniband/verbs_ext.h>

#ifdef __cplusplus
extern "C" {
#endif

enum ibv_ext_match {
	IBV_EXT_MATCH_NONE,    /* does not serve the device */
	IBV_EXT_MATCH_GENERIC, /* serves it as it would any other */
	IBV_EXT_MATCH_DEVICE   /* written for this very device: wins over a generic one */
};

struct ibv_ext_driver {
	uint32_t size;
	uint32_t flags; /* none yet: 0 */
	const char *name;

	/* At least one of the two tables. They may be the same. */
	const struct ibv_ext_ops_header *context_ops;
	const struct ibv_ext_ops_header *device_ops;

	/*
	 * Which devices it serves; device is NULL for a caller that has none. Optional: without it
	 * the extension is generic and needs no device. May run on any thread, and before init.
	 */
	enum ibv_ext_match (*match)(struct ibv_device *device);

	/*
	 * Optional. Runs once, before a table is first handed out or listed, and may look up other
	 * extensions. Returns 0, or an errno value to have the extension skipped.
	 *
	 * A look-up passes over a driver whose init is waiting for that look-up, so an init that
	 * asks for its own name gets the next candidate. If the process forks while another thread
	 * is in init, the child runs it again.
	 */
	int (*init)(void);
};

/*
 * The struct and the name are copied; the tables and functions must last as long as the process.
 * EINVAL or E2BIG for a bad struct, which ibv_get_ext_failures() then lists.
 */
int ibv_register_driver_ext(const struct ibv_ext_driver *driver);

/* Registers a driver when its object is loaded. Use it at file scope, with no semicolon. */
#define IBV_EXT_DRIVER(driver)                                               \
	static __attribute__((constructor)) void ibv_ext_load_##driver(void) \
	{                                                                    \
		ibv_register_driver_ext(&(driver));                          \
	}

/*
 * Optional. Declares an extension that this plugin registers, in a form that can be read without
 * loading the plugin. A plugin that declares one must declare all: any other driver that it or
 * its libraries register is refused. Use it at file scope, with a string literal and no semicolon.
 */
#define IBV_EXT_PROVIDES(name) IBV_EXT_NOTE(IBV_EXT_NOTE_PROVIDES, name)

/*
 * Goes with IBV_EXT_PROVIDES(). Declares an extension that this plugin looks up, so that the
 * plugins for it are loaded together with this one and not in the middle of a later call.
 */
#define IBV_EXT_USES(name) IBV_EXT_NOTE(IBV_EXT_NOTE_USES, name)

/* Each declaration is an ELF note with this owner, one of these types, and the name as its data. */
#define IBV_EXT_NOTE_OWNER "ibv_ext"
#define IBV_EXT_NOTE_PROVIDES 1
#define IBV_EXT_NOTE_USES 2

/* It is written in assembly because a compiler may pad a variable, or align it further. */
#define IBV_EXT_NOTE_STRING(number) #number
/* clang-format off */
#define IBV_EXT_NOTE(type, name)                                          \
	__asm__(".pushsection .note.ibv_ext, \"a\", %note\n"              \
		".balign 4\n"                                             \
		".long 2f - 1f, 4f - 3f, " IBV_EXT_NOTE_STRING(type) "\n" \
		"1: .asciz \"" IBV_EXT_NOTE_OWNER "\"\n"                  \
		"2: .balign 4\n"                                          \
		"3: .asciz \"" name "\"\n"                                \
		"4: .balign 4\n"                                          \
		".popsection");
/* clang-format on */

/* Sets what ibv_ext_last_error() returns to this thread, and logs it. Keeps errno. */
void ibv_ext_set_error(const char *format, ...) __attribute__((format(printf, 1, 2)));

/*
 * Sets it to "what: " and the text of an errno value. what must last as long as the process. For
 * failures that can be frequent: it does not format, allocate or log. Since 1.1.
 */
void ibv_ext_note_error(const char *what, int error);

/*
 * While this is non-zero, the two calls above leave this thread's sentence as it is. Set it around
 * a failure that the program will not see. Returns the previous value. Since 1.1.
 */
int ibv_ext_hold_error(int hold);

/* VEXT_LOG=error|info|debug chooses how much is printed. Unset, nothing is. */
enum ibv_ext_log_level {
	IBV_EXT_LOG_ERROR = 1,
	IBV_EXT_LOG_INFO,
	IBV_EXT_LOG_DEBUG
};

int ibv_ext_log_enabled(enum ibv_ext_log_level level);

/* Writes one line to standard error, with control characters escaped. Keeps errno. */
void ibv_ext_log(enum ibv_ext_log_level level, const char *format, ...)
	__attribute__((format(printf, 2, 3)));

enum ibv_ext_thread_flags {
	/* It runs the program's own code, and so needs the program's default stack size. */
	IBV_EXT_THREAD_CALLS_PROGRAM = 1 << 0
};

/*
 * Runs body on a detached thread that blocks every signal, does not inherit the caller's CPUs,
 * scheduling policy or working directory, and does not keep the process alive. 0 or an errno value.
 * Since 1.1.
 */
int ibv_ext_start_thread(const char *name, unsigned flags, void (*body)(void *), void *arg);

/* Whether the thread for which gettid() gives id is running such a body. Since 1.2. */
int ibv_ext_is_own_thread(int id);

/*
 * Adds change to this thread's count of the extensions' locks that it holds, and returns the sum. A
 * call that begins with a count above 0 comes from a signal handler, and must take none. Since 1.2.
 */
int ibv_ext_count_locks(int change);

#ifdef __cplusplus
}
#endif

#endif /* INFINIBAND_VERBS_EXT_DRIVER_H */
