/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* A C program with a driver linked in, which looks extensions up before main and after it. */
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "plugin.h"

static const struct ibv_ext_ops_header table = {sizeof(table), 1};
static const struct ibv_ext_driver driver = {
	.size = sizeof(driver),
	.name = "test-linked",
	.context_ops = &table,
};
IBV_EXT_DRIVER(driver)

static void expect(const char *name, int present, const char *when)
{
	if (ibv_have_ext_ops(NULL, name) == present)
		return;
	fprintf(stderr, "%s is %s %s\n", name, present ? "missing" : "present", when);
	_exit(1);
}

static __attribute__((constructor(101))) void early(void)
{
	expect(TEST_PLUGIN_OPS, 1, "before main");
	expect(driver.name, 0, "before its constructor");
}

static void late(int status, void *when)
{
	(void)status;
	expect(TEST_PLUGIN_OPS, 1, when);
	expect(driver.name, 1, when);
}

/* A handler that is added while destructors run comes after those of every library. */
static __attribute__((destructor)) void ending(void)
{
	late(0, "in a destructor");
	if (on_exit(late, "after all destructors"))
		_exit(1);
}

int main(void)
{
	return ibv_get_ext_op(NULL, driver.name) != &table;
}
