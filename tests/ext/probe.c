/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/*
 * Opens the library as Python would, leaves the working directory, and prints the file that
 * provides the tests' extension, or "none".
 */
#include <dlfcn.h>
#include <stdio.h>
#include <unistd.h>

#include "plugin.h"

int main(int argc, char **argv)
{
	void *library = argc == 2 ? dlopen(argv[1], RTLD_NOW | RTLD_LOCAL) : NULL;
	__typeof__(ibv_get_ext_op) *get = library ? dlsym(library, "ibv_get_ext_op") : NULL;
	const struct test_plugin_ops *ops;

	if (!get || chdir("/"))
		return 1;
	ops = get(NULL, TEST_PLUGIN_OPS);
	/* A table outlives the handle. */
	dlclose(library);
	puts(ops ? ops->file() : "none");
	fflush(stdout);
	/* LeakSanitizer cannot inspect a set-uid process. */
	_exit(0);
}
