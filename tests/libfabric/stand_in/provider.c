/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* A provider that is built as a plugin, and so chooses a monitor for itself. */
#include "stand_in.h"

bool plugin_has_monitor;

__attribute__((constructor)) static void initialise(void)
{
	plugin_has_monitor = stand_in_has_monitor();
}
