/* A phrase for each reason. */
#include "result/stall_words.h"

#include "base/duration.h"

void stall_words_add_party(struct buf *out, const struct stall_party *party)
{
	const struct cause_id *id = &party->id;

	if (id->kind != CAUSE_THREAD) {
		buf_printf(out, "%s %s", cause_id_kind_name(id), id->name);
		return;
	}
	buf_printf(out, "%s (%s%d", id->name, id->task.tid ? "" : "host tid ",
		   task_shown_tid(&id->task));
	if (party->class == STALL_CLASS_ORDINARY)
		buf_printf(out, ", nice %d", party->priority);
	else if (party->class == STALL_CLASS_REALTIME)
		buf_printf(out, ", real-time %d", party->priority);
	else if (party->class == STALL_CLASS_DEADLINE)
		buf_puts(out, ", deadline");
	buf_puts(out, id->is_quietcore ? ", this tool)" : ")");
}

static void add_where(struct buf *out, const struct stall_link *link)
{
	if (str_equal(link->name, STALL_NAME_FAULT))
		buf_puts(out, " in a page fault");
	else if (link->name[0])
		buf_printf(out, " in %s", link->name);
}

static void add_preemption(struct buf *out, const struct stall_party *other)
{
	if (other->id.kind == CAUSE_UNEXPLAINED) {
		buf_puts(out, "waiting for its idle CPU to wake up");
		return;
	}
	if (!stall_party_is_known(other)) {
		buf_puts(out, "waiting for its CPU");
		return;
	}
	buf_puts(out, other->id.kind == CAUSE_THREAD ? "preempted by " : "interrupted by ");
	stall_words_add_party(out, other);
}

static void add_lock(struct buf *out, const struct stall_link *link)
{
	/* Only a lock in the program's memory has an address. */
	if (link->address) {
		buf_printf(out, "waiting for a %s", link->name);
		return;
	}
	buf_puts(out, "waiting for a file's lock");
	add_where(out, link);
}

static void add_wait(struct buf *out, const struct stall_link *link)
{
	static const char *const phrases[STALL_REASONS] = {
		[STALL_THROTTLED] = "throttled",
		[STALL_IO] = "waiting for I/O",
		[STALL_RECLAIM] = "waiting for memory to be reclaimed",
		[STALL_KERNEL_LOCK] = "waiting for a lock of the kernel",
		[STALL_PAGE_FAULT] = "in page faults",
		[STALL_UNKNOWN] = "in an uninterruptible sleep",
		[STALL_FUTEX] = "waiting on a futex",
		[STALL_SLEEP] = "asleep",
	};

	if (link->reason == STALL_UNRECOGNISED)
		buf_printf(out, "stalled by \"%s\"", link->unrecognised_reason);
	else
		buf_puts(out, phrases[link->reason]);
	if (link->device[0])
		buf_printf(out, " on %s", link->device);
	add_where(out, link);
}

void stall_words_add_link(struct buf *out, const struct stall_link *link)
{
	/* The waker of another kind of wait need not have held anything. */
	bool was_released = link->reason == STALL_LOCK || link->reason == STALL_KERNEL_LOCK;

	if (link->reason == STALL_PREEMPTED)
		add_preemption(out, &link->other);
	else if (link->reason == STALL_LOCK)
		add_lock(out, link);
	else if (link->reason == STALL_SYSCALL)
		buf_printf(out, "in %s%s", link->name[0] ? "the system call " : "a system call",
			   link->name);
	else if (str_equal(link->name, STALL_NAME_MMAP_LOCK))
		buf_puts(out, "waiting for mmap_lock");
	else if (str_equal(link->name, STALL_NAME_STOPPED))
		buf_puts(out, "stopped by a signal, a debugger or the freezer");
	else
		add_wait(out, link);
	if (link->mapping[0])
		buf_printf(out, " on %s", link->mapping);
	if (stall_reason_is_runnable(link->reason) || !stall_party_is_known(&link->other))
		return;
	buf_puts(out, was_released ? ", which " : ", until ");
	stall_words_add_party(out, &link->other);
	buf_puts(out, was_released ? " released" : " woke it");
}

void stall_words_add_root(struct buf *out, const struct stall *stall)
{
	FOR_EACH(link, stall->chain, stall->chain_count) {
		if (!link->depth)
			continue;
		buf_printf(out, " For %s of that, %s was ", duration_label(link->duration_ns).text,
			   link->thread.id.name);
		stall_words_add_link(out, link);
		buf_puts(out, ".");
	}
}

struct stall_label stall_label_of(const struct stall_link *link)
{
	const struct cause_id *other = &link->other.id;
	const char *reason = stall_link_reason_name(link);
	struct stall_label label;

	if (link->reason == STALL_PREEMPTED && other->name[0] && cause_id_is_specific(other))
		STR_FORMAT(label.text, "%s: %s %s", reason, cause_id_kind_name(other), other->name);
	else
		STR_FORMAT(label.text, "%s%s%s", reason, link->name[0] ? ": " : "", link->name);
	return label;
}

struct stall_label stall_label_with_root(const struct stall *stall)
{
	const struct stall_link *root = NULL;
	struct stall_label label = stall_label_of(stall->chain), whole;

	FOR_EACH(link, stall->chain, stall->chain_count)
		if (link->depth && link->duration_ns > stall->duration_ns / 2)
			root = link;
	STR_FORMAT(whole.text, "%s%s%s%s", label.text,
		   stall->chain->is_inversion ? " (inversion)" : "", root ? " <- " : "",
		   root ? stall_label_of(root).text : "");
	return whole;
}
