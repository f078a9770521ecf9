/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <string.h>

/* As in libfabric's header for providers, which not every version installs. */
struct fi_provider;
int fi_param_get(struct fi_provider *provider, const char *name, void *value);

static inline bool stand_in_has_monitor(void)
{
	const char *name = NULL;
	return fi_param_get(NULL, "mr_cache_monitor", &name) || strcmp(name, "disabled") != 0;
}

/* What that provider's cache does with the buffer: "protected", "unprotected" or "off". */
const char *stand_in_cache(const char *provider, void *buffer, size_t length);
