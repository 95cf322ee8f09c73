/* The innermost kernel function that is in the table decides. */
#include "result/stall_names.h"

#include <string.h>

static const struct sign {
	const char *prefix;
	enum stall_reason reason;
} signs[] = {
	{ "rwsem_down_", STALL_KERNEL_LOCK },
	{ "down_read", STALL_KERNEL_LOCK },
	{ "down_write", STALL_KERNEL_LOCK },
	{ "__mutex_lock", STALL_KERNEL_LOCK },
	{ "mutex_lock", STALL_KERNEL_LOCK },
	{ "rt_mutex_", STALL_KERNEL_LOCK },
	{ "percpu_rwsem_wait", STALL_KERNEL_LOCK },
	{ "__vma_enter_locked", STALL_KERNEL_LOCK },
	{ "__vma_start_write", STALL_KERNEL_LOCK },
	{ "__lock_sock", STALL_KERNEL_LOCK },
	{ "reclaim_throttle", STALL_RECLAIM },
	{ "throttle_direct_reclaim", STALL_RECLAIM },
	{ "mem_cgroup_handle_over_high", STALL_RECLAIM },
	{ "__mem_cgroup_handle_over_high", STALL_RECLAIM },
	{ "try_to_free_", STALL_RECLAIM },
	{ "try_to_compact_pages", STALL_RECLAIM },
	{ "balance_dirty_pages", STALL_IO },
	{ "jbd2_", STALL_IO },
	{ "wait_transaction_locked", STALL_IO },
	{ "xlog_", STALL_IO },
	{ "submit_bio_wait", STALL_IO },
	{ "wb_wait_for_completion", STALL_IO },
	{ "rpc_wait_", STALL_IO },
	{ "request_wait_answer", STALL_IO },
};

static const struct sign *find_sign(const struct frames *frames)
{
	FOR_EACH(frame, frames->entries, MIN(frames->kernel_count, frames->count))
		FOR_EACH(sign, signs, ARRAY_SIZE(signs))
			if (str_after(frame->name, sign->prefix))
				return sign;
	return NULL;
}

static bool waits_for_rwsem(const struct frames *frames)
{
	FOR_EACH(frame, frames->entries, MIN(frames->kernel_count, frames->count))
		if (strstr(frame->name, "rwsem") || strstr(frame->name, "rwbase") ||
		    str_after(frame->name, "down_") || str_after(frame->name, "rt_mutex_"))
			return true;
	return false;
}

/* Functions of the kernel, each with a call in which it waits for mmap_lock and for no other lock.
 */
static const struct taker {
	const char *caller, *call;
} mmap_lock_takers[] = {
	{ "vm_mmap_pgoff", "down_write_killable" },
	{ "__vm_munmap", "down_write_killable" },
	{ "do_mprotect_pkey", "down_write_killable" },
	{ "do_mlock", "down_write_killable" },
	{ "__do_sys_brk", "down_write_killable" },
	{ "__do_sys_mremap", "down_write_killable" },
	{ "do_user_addr_fault", "down_read" },
	{ "lock_mm_and_find_vma", "down_read_killable" },
};

/*
 * The lock's own state does not show this wait with PREEMPT_RT if readers hold the lock, nor if
 * the lock still names the waiter as its last reader.
 */
static bool takes_mmap_lock(const struct frames *frames)
{
	for (size_t i = 1; i < MIN(frames->kernel_count, frames->count); i++)
		FOR_EACH(taker, mmap_lock_takers, ARRAY_SIZE(mmap_lock_takers))
			if (str_equal(frames->entries[i].name, taker->caller) &&
			    str_equal(frames->entries[i - 1].name, taker->call))
				return true;
	return false;
}

void stall_names_refine(struct stall_link *link, const struct frames *frames)
{
	bool is_mmap_lock =
		link->reason == STALL_KERNEL_LOCK && str_equal(link->name, STALL_NAME_MMAP_LOCK);

	if (!frames || !frames->kernel_count)
		return;
	/* The lock had waiters, but this thread was not one of them. */
	if (is_mmap_lock && !waits_for_rwsem(frames)) {
		link->reason = STALL_UNKNOWN;
		link->name[0] = '\0';
		link->is_inversion = false;
	}

	const struct sign *sign = link->reason == STALL_UNKNOWN ? find_sign(frames) : NULL;
	if (sign)
		link->reason = sign->reason;
	if (link->reason == STALL_KERNEL_LOCK && takes_mmap_lock(frames))
		STR_COPY(link->name, STALL_NAME_MMAP_LOCK);
}
