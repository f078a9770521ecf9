/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
#ifndef CHECK_H
#define CHECK_H

#include <err.h>
#include <errno.h>

/* For calls whose failure sets errno. */
#define MUST(condition) ((condition) ? (void)0 : err(1, "%s", #condition))

/* For calls that return 0 or an errno value. */
#define MUST_SUCCEED(call) ((errno = (call)) == 0 ? (void)0 : err(1, "%s", #call))

/* For what the program says is true. */
#define CLAIM(condition) ((condition) ? (void)0 : errx(1, "false claim: %s", #condition))

#endif
