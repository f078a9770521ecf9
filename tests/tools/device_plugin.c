/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* Two extensions that need a device. One works, and the other's init fails. */
#include <infiniband/verbs_ext_driver.h>

static const struct ibv_ext_ops_header ops = {sizeof(ops), 7};

static enum ibv_ext_match match(struct ibv_device *device)
{
	return device ? IBV_EXT_MATCH_DEVICE : IBV_EXT_MATCH_NONE;
}

static int refuse(void)
{
	return EIO;
}

static const struct ibv_ext_driver working = {
	sizeof(working), 0, "test-working", &ops, NULL, match};
static const struct ibv_ext_driver broken = {sizeof(broken), 0,	    "test-broken", &ops,
					     NULL,	     match, refuse};

IBV_EXT_DRIVER(working)
IBV_EXT_DRIVER(broken)
