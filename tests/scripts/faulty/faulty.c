// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* Goes wrong on request, to show that the guest runner notices. */
#include <linux/module.h>
#include <linux/slab.h>

static bool warn;
module_param(warn, bool, 0);

static unsigned int overrun;
module_param(overrun, uint, 0);

static int __init faulty_init(void)
{
	char *object = kmalloc(64, GFP_KERNEL);

	if (!object)
		return -ENOMEM;
	WARN_ON(warn);
	WRITE_ONCE(object[63 + overrun], 0);
	kfree(object);
	return 0;
}
module_init(faulty_init);

static void __exit faulty_exit(void)
{
}
module_exit(faulty_exit);

MODULE_DESCRIPTION("Deliberate faults for testing the guest runner");
MODULE_LICENSE("Dual BSD/GPL");
