// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include <linux/atomic.h>
#include <linux/module.h>
#include <linux/poll.h>
#include <linux/sched.h>
#include <linux/slab.h>
#include <linux/uaccess.h>
#include <linux/uio.h>
#include <linux/ummunotify.h>

#include "file.h"
#include "queue.h"
#include "quota.h"
#include "watch.h"

#define UMN_FEATURES (UMMUNOTIFY_FEATURE_REGISTER_FLAGS | UMMUNOTIFY_FEATURE_SEAL)
#define UMN_FEATURES_UNSETTLED (-1)
#define UMN_REGISTER_FLAGS UMMUNOTIFY_REGISTER_ORDINARY

/* Neither has padding, so 32-bit callers share the layout and no stack byte is copied out. */
static_assert(sizeof(struct ummunotify_register_ioctl) == 32);
static_assert(sizeof(struct ummunotify_event) == 32);

struct umn_file {
	struct umn_queue queue;
	struct umn_watch_set watches;
	atomic_t features; /* set once: by the exchange, or to none by any other use */
	struct umn_deferred destroy;
};

static bool umn_is_owner(const struct umn_file *umn)
{
	return current->mm == umn->watches.mm;
}

/* Admits a call other than the exchange of features, for which it is too late afterwards. */
static bool umn_admit(struct umn_file *umn)
{
	if (!umn_is_owner(umn))
		return false;
	if (atomic_read(&umn->features) == UMN_FEATURES_UNSETTLED)
		atomic_cmpxchg(&umn->features, UMN_FEATURES_UNSETTLED, 0);
	return true;
}

static int umn_open(struct inode *inode, struct file *file)
{
	struct umn_file *umn;
	int ret;

	if ((file->f_mode & FMODE_WRITE) || !current->mm)
		return -EINVAL;

	umn = kzalloc(sizeof(*umn), GFP_KERNEL_ACCOUNT);
	if (!umn)
		return -ENOMEM;
	atomic_set(&umn->features, UMN_FEATURES_UNSETTLED);

	ret = umn_queue_init(&umn->queue);
	if (ret)
		goto free;
	ret = umn_watch_set_init(&umn->watches, &umn->queue);
	if (ret)
		goto destroy_queue;

	file->private_data = umn;
	return stream_open(inode, file);

destroy_queue:
	umn_queue_destroy(&umn->queue);
free:
	kfree(umn);
	return ret;
}

static void umn_destroy(struct umn_deferred *deferred)
{
	struct umn_file *umn = container_of(deferred, struct umn_file, destroy);

	umn_watch_set_destroy(&umn->watches);
	umn_queue_destroy(&umn->queue);
	kfree(umn);
}

/* Runs in whichever task drops the file last, such as one that it was passed to. */
static int umn_release(struct inode *inode, struct file *file)
{
	struct umn_file *umn = file->private_data;

	umn->destroy.run = umn_destroy;
	if (umn_watch_set_may_destroy(&umn->watches))
		umn_destroy(&umn->destroy);
	else
		umn_quota_defer(umn->watches.quota, &umn->destroy);
	return 0;
}

/* Returns the bytes copied, which are none if there was no event. */
static ssize_t umn_copy_events(struct umn_file *umn, struct iov_iter *to)
{
	const size_t size = sizeof(struct ummunotify_event);
	struct umn_delivery delivery;
	ssize_t ret = 0;
	u64 began;

	if (mutex_lock_killable(&umn->watches.lock))
		return -EINTR;

	began = umn_queue_now(&umn->queue);
	while (iov_iter_count(to) >= size && umn_watch_take(&umn->watches, began, &delivery)) {
		size_t copied = copy_to_iter(&delivery.event, size, to);

		if (copied != size) {
			iov_iter_revert(to, copied);
			umn_queue_put_back(&umn->queue, &delivery);
			ret = ret ?: -EFAULT;
			break;
		}
		ret += size;
		if (delivery.event.type == UMMUNOTIFY_EVENT_TYPE_LAST)
			break;
		cond_resched();
	}

	mutex_unlock(&umn->watches.lock);
	return ret;
}

static ssize_t umn_read_iter(struct kiocb *iocb, struct iov_iter *to)
{
	struct file *file = iocb->ki_filp;
	struct umn_file *umn = file->private_data;
	ssize_t ret;

	if (!umn_admit(umn))
		return -EPERM;
	if (iov_iter_count(to) < sizeof(struct ummunotify_event))
		return -EINVAL;

	do {
		ret = umn_copy_events(umn, to);
		if (ret)
			return ret;
		if ((file->f_flags & O_NONBLOCK) || (iocb->ki_flags & IOCB_NOWAIT))
			return -EAGAIN;
		ret = wait_event_interruptible(umn->queue.readers, umn_queue_readable(&umn->queue));
	} while (!ret);
	return ret;
}

static __poll_t umn_poll(struct file *file, poll_table *wait)
{
	struct umn_file *umn = file->private_data;

	if (!umn_admit(umn))
		return EPOLLERR;

	poll_wait(file, &umn->queue.readers, wait);
	return umn_queue_readable(&umn->queue) ? EPOLLIN | EPOLLRDNORM : 0;
}

static int umn_fasync(int fd, struct file *file, int on)
{
	struct umn_file *umn = file->private_data;

	/* The last close passes -1, from any task, and must not be refused. */
	if (fd != -1 && !umn_admit(umn))
		return -EPERM;
	return fasync_helper(fd, file, on, &umn->queue.fasync);
}

static int umn_mmap(struct file *file, struct vm_area_struct *vma)
{
	struct umn_file *umn = file->private_data;

	if (!umn_admit(umn))
		return -EPERM;
	return umn_counter_mmap(&umn->queue.counter, vma);
}

static int umn_exchange_features(struct umn_file *umn, u32 __user *arg)
{
	u32 features;

	if (!umn_is_owner(umn))
		return -EPERM;
	if (atomic_read(&umn->features) != UMN_FEATURES_UNSETTLED)
		return -EINVAL;

	/* The answer goes out first, so that a bad pointer settles nothing. */
	if (get_user(features, arg))
		return -EFAULT;
	features &= UMN_FEATURES;
	if (put_user(features, arg))
		return -EFAULT;

	if (atomic_cmpxchg(&umn->features, UMN_FEATURES_UNSETTLED, features) !=
	    UMN_FEATURES_UNSETTLED)
		return -EINVAL;
	return 0;
}

static int umn_register_region(struct umn_file *umn, const void __user *arg)
{
	struct ummunotify_register_ioctl request;
	struct umn_range range;

	if (copy_from_user(&request, arg, sizeof(request)))
		return -EFAULT;

	/* Clients that predate the feature leave both fields uninitialised. */
	if (!(atomic_read(&umn->features) & UMMUNOTIFY_FEATURE_REGISTER_FLAGS))
		request.flags = 0;
	else if ((request.flags & ~UMN_REGISTER_FLAGS) || request.reserved)
		return -EINVAL;

	if (request.start >= request.end)
		return -EINVAL;
	if (request.end > TASK_SIZE)
		return -EFAULT;

	range.start = request.start;
	range.end = request.end;
	return umn_watch_register(&umn->watches, request.user_cookie, range, request.flags);
}

static int umn_unregister_region(struct umn_file *umn, const void __user *arg)
{
	u64 cookie;

	if (copy_from_user(&cookie, arg, sizeof(cookie)))
		return -EFAULT;
	return umn_watch_unregister(&umn->watches, cookie);
}

static int umn_seal_region(struct umn_file *umn, const void __user *arg)
{
	int features = atomic_read(&umn->features);
	u64 cookie;

	/* Without the feature this is an unknown call, and like those settles nothing. */
	if (features == UMN_FEATURES_UNSETTLED || !(features & UMMUNOTIFY_FEATURE_SEAL))
		return -ENOTTY;
	if (copy_from_user(&cookie, arg, sizeof(cookie)))
		return -EFAULT;
	return umn_watch_seal(&umn->watches, cookie);
}

static long umn_ioctl(struct file *file, unsigned int cmd, unsigned long arg)
{
	struct umn_file *umn = file->private_data;
	void __user *user_arg = (void __user *)arg;

	switch (cmd) {
	case UMMUNOTIFY_EXCHANGE_FEATURES:
		return umn_exchange_features(umn, user_arg);
	case UMMUNOTIFY_REGISTER_REGION:
		return umn_admit(umn) ? umn_register_region(umn, user_arg) : -EPERM;
	case UMMUNOTIFY_UNREGISTER_REGION:
		return umn_admit(umn) ? umn_unregister_region(umn, user_arg) : -EPERM;
	case UMMUNOTIFY_SEAL_REGION:
		return umn_is_owner(umn) ? umn_seal_region(umn, user_arg) : -EPERM;
	default:
		return umn_is_owner(umn) ? -ENOTTY : -EPERM;
	}
}

const struct file_operations umn_fops = {
	.owner = THIS_MODULE,
	.open = umn_open,
	.release = umn_release,
	.read_iter = umn_read_iter,
	.poll = umn_poll,
	.fasync = umn_fasync,
	.mmap = umn_mmap,
	.unlocked_ioctl = umn_ioctl,
	.compat_ioctl = compat_ptr_ioctl,
};
