/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/*
 * Stands in for libfabric.so.1 as far as its start-up goes. It moves no bytes, and only tells
 * whether it would keep a registration. These variables shape it:
 *
 * STAND_IN_MINOR	its version is 1.MINOR, and not 1.17
 * STAND_IN_TEXT	its version in full
 * STAND_IN_BUSY	every import fails
 * STAND_IN_PLUGIN	the path of a provider to load
 */
#include <dlfcn.h>
#include <stdlib.h>
#include <string.h>

#include <rdma/fabric.h>
#include <rdma/fi_ext.h>

#include "stand_in.h"

static struct fid_mem_monitor *monitor;
static bool own_monitor = true, plugins_monitor;
static int efa_caches = 1;

uint32_t fi_version(void)
{
	const char *minor = getenv("STAND_IN_MINOR");
	return FI_VERSION(1, minor ? (uint32_t)strtoul(minor, NULL, 10) : 17);
}

char *fi_tostr(const void *data, enum fi_type type)
{
	(void)data, (void)type;
	return getenv("STAND_IN_TEXT");
}

/* It knows two variables: the monitor, and whether efa caches. */
int fi_param_get(struct fi_provider *provider, const char *name, void *value)
{
	(void)provider;
	const bool is_text = !strcmp(name, "mr_cache_monitor");
	const char *text = getenv(is_text ? "FI_MR_CACHE_MONITOR" : "FI_EFA_MR_CACHE_ENABLE");
	if (!text)
		return -FI_ENODATA;
	if (is_text)
		*(const char **)value = text;
	else
		*(int *)value = !strcmp(text, "1");
	return 0;
}

static void initialise(void)
{
	static bool done;
	if (done)
		return;
	done = true;
	own_monitor = stand_in_has_monitor();
	fi_param_get(NULL, "mr_cache_enable", &efa_caches);
	const char *path = getenv("STAND_IN_PLUGIN");
	if (path)
		plugins_monitor = *(bool *)dlsym(dlopen(path, RTLD_NOW), "plugin_has_monitor");
}

int fi_getinfo(uint32_t version, const char *node, const char *service, uint64_t flags,
	       const struct fi_info *hints, struct fi_info **info)
{
	(void)version, (void)node, (void)service, (void)flags, (void)hints, (void)info;
	initialise();
	return 0;
}

int fi_getparams(struct fi_param **params, int *count)
{
	initialise();
	*params = NULL;
	*count = 0;
	return 0;
}

void fi_freeparams(struct fi_param *params)
{
	(void)params;
}

int fi_fabric(struct fi_fabric_attr *attr, struct fid_fabric **fabric, void *context)
{
	(void)attr, (void)fabric, (void)context;
	return 0;
}

static int close_object(struct fid *object)
{
	(void)object;
	return 0;
}

static void notify(struct fid_mem_monitor *from, const void *addr, size_t length)
{
	(void)from, (void)addr, (void)length;
}

static int import(struct fid *cache, struct fid *offered, uint64_t flags)
{
	static struct fi_ops_mem_notify notify_ops = {sizeof(notify_ops), notify};
	(void)flags;
	if (monitor || getenv("STAND_IN_BUSY"))
		return -FI_EBUSY;
	monitor = (struct fid_mem_monitor *)offered;
	monitor->fid.ops = cache->ops;
	monitor->import_ops = &notify_ops;
	return 0;
}

int fi_open(uint32_t version, const char *name, void *attr, size_t attr_len, uint64_t flags,
	    struct fid **fid, void *context)
{
	static struct fi_ops ops = {.close = close_object, .bind = import};
	static struct fid cache = {.ops = &ops};
	(void)version, (void)name, (void)attr, (void)attr_len, (void)flags, (void)context;
	*fid = &cache;
	return 0;
}

const char *stand_in_cache(const char *provider, void *buffer, size_t length)
{
	if (getenv("STAND_IN_PLUGIN") && !strcmp(provider, "verbs"))
		return plugins_monitor ? "unprotected" : "off";
	const bool is_efa = !strcmp(provider, "efa");
	if (is_efa && !efa_caches)
		return "off";
	if (!monitor)
		return own_monitor ? "unprotected" : is_efa ? "no domain" : "off";
	const struct fi_ops_mem_monitor *ops = monitor->export_ops;
	bool kept = false;
	ops->start(monitor);
	for (int tries = 0; tries < 4 && !kept; tries++)
		kept = !ops->subscribe(monitor, buffer, length) &&
		       ops->valid(monitor, buffer, length);
	ops->stop(monitor);
	return kept ? "protected" : "off";
}
