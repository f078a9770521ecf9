// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* ummunotify: tells user space when the pages behind its addresses may have been replaced. */
#include <linux/miscdevice.h>
#include <linux/module.h>

#include "file.h"
#include "main.h"
#include "watch.h"

#ifndef CONFIG_MMU_NOTIFIER
#error "ummunotify needs a kernel built with CONFIG_MMU_NOTIFIER"
#endif

struct workqueue_struct *umn_close_queue, *umn_wake_queue;

static struct miscdevice umn_device = {
	.minor = MISC_DYNAMIC_MINOR,
	.name = "ummunotify",
	.fops = &umn_fops,
	/* Until udev applies its rule, as a descriptor opened before that would outlast it. */
	.mode = 0400,
};

static int __init umn_init(void)
{
	int ret = -ENOMEM;

	umn_close_queue = alloc_workqueue("ummunotify-close", WQ_UNBOUND, 0);
	if (!umn_close_queue)
		return ret;
	umn_wake_queue = alloc_workqueue("ummunotify-wake", WQ_UNBOUND, 0);
	if (!umn_wake_queue)
		goto destroy_close_queue;
	ret = umn_watches_init();
	if (ret)
		goto destroy_wake_queue;
	ret = misc_register(&umn_device);
	if (ret)
		goto exit_watches;
	return 0;

exit_watches:
	umn_watches_exit();
destroy_wake_queue:
	destroy_workqueue(umn_wake_queue);
destroy_close_queue:
	destroy_workqueue(umn_close_queue);
	return ret;
}

static void __exit umn_exit(void)
{
	misc_deregister(&umn_device);
	umn_watches_exit();
	/* Waits for the worker that dropped the last reference to leave our code. */
	destroy_workqueue(umn_close_queue);
	destroy_workqueue(umn_wake_queue);
}

module_init(umn_init);
module_exit(umn_exit);

MODULE_DESCRIPTION("MMU notifications for user space");
MODULE_LICENSE("Dual BSD/GPL");
