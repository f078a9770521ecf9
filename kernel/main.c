// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* ummunotify: tells user space when the pages behind its addresses may have been replaced. */
#include <linux/miscdevice.h>
#include <linux/module.h>

#include "file.h"
#include "watch.h"

#ifndef CONFIG_MMU_NOTIFIER
#error "ummunotify needs a kernel built with CONFIG_MMU_NOTIFIER"
#endif

static struct miscdevice umn_device = {
	.minor = MISC_DYNAMIC_MINOR,
	.name = "ummunotify",
	.fops = &umn_fops,
	.mode = 0444,
};

static int __init umn_init(void)
{
	int ret = umn_watches_init();

	if (ret)
		return ret;
	ret = misc_register(&umn_device);
	if (ret)
		umn_watches_exit();
	return ret;
}

static void __exit umn_exit(void)
{
	misc_deregister(&umn_device);
	umn_watches_exit();
}

module_init(umn_init);
module_exit(umn_exit);

MODULE_DESCRIPTION("MMU notifications for user space");
MODULE_LICENSE("Dual BSD/GPL");
