/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* The file operations of /dev/ummunotify: who may call, and what they may pass. */
#ifndef UMN_FILE_H
#define UMN_FILE_H

#include <linux/fs.h>

extern const struct file_operations umn_fops;

#endif
