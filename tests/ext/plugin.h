/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* The extension that the tests' plugin provides. */
#ifndef TEST_PLUGIN_H
#define TEST_PLUGIN_H

#include <infiniband/verbs_ext_driver.h>

#ifdef __cplusplus
extern "C" {
#endif

#define TEST_PLUGIN_OPS "test-plugin"

struct test_plugin_ops {
	struct ibv_ext_ops_header header;
	const char *(*file)(void); /* which copy of the plugin this is */
};

/* A program that has this may change the driver before it registers, or return 0 to prevent it. */
int test_plugin_loading(const char *file, struct ibv_ext_driver *driver) __attribute__((weak));

#ifdef __cplusplus
}
#endif

#endif
