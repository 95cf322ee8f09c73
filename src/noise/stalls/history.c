/* A ring of the changes of one CPU's holder. */

#include "noise/stalls/history.h"

#include "base/duration.h"

/* A shorter interrupt is left to the thread below it, so that ticks do not fill the ring. */
#define SHORTEST_INTERRUPT_NS (50 * NS_PER_US)
/* The holders that one look back can tell apart. */
#define HOLDERS 16

static bool is_same(const struct stall_party *a, const struct stall_party *b)
{
	if (a->id.kind == CAUSE_THREAD && b->id.kind == CAUSE_THREAD)
		return a->id.task.host_tid == b->id.task.host_tid;
	return cause_id_equal(&a->id, &b->id);
}

void history_add(struct history *history, const struct stall_party *holder, uint64_t now_ns)
{
	const struct history_entry *last =
		&history->entries[(history->count - 1) % HISTORY_ENTRIES];

	if (history->count > 1 && last->holder.id.kind != CAUSE_THREAD &&
	    now_ns - last->since_ns < SHORTEST_INTERRUPT_NS) {
		history->count--;
		last = &history->entries[(history->count - 1) % HISTORY_ENTRIES];
	}
	if (history->count && is_same(&last->holder, holder))
		return;
	history->entries[history->count++ % HISTORY_ENTRIES] =
		(struct history_entry){ now_ns, *holder };
}

struct share {
	const struct stall_party *holder;
	uint64_t ns;
};

/* In a full list, a new holder replaces the smallest, if it has more than that. */
static void add_share(struct share *shares, size_t *count, struct share share)
{
	struct share *smallest = shares;

	FOR_EACH(known, shares, *count) {
		if (is_same(known->holder, share.holder)) {
			known->ns += share.ns;
			return;
		}
		smallest = known->ns < smallest->ns ? known : smallest;
	}
	if (*count < HOLDERS)
		shares[(*count)++] = share;
	else if (share.ns > smallest->ns)
		*smallest = share;
}

static int largest_first(const void *left, const void *right)
{
	return COMPARE(((const struct share *)right)->ns, ((const struct share *)left)->ns);
}

size_t history_sum(const struct history *history, uint64_t from_ns, uint64_t to_ns,
		   struct stall_part *out, size_t limit)
{
	/* The slot after the newest entry may hold an interrupt that was forgotten. */
	uint64_t oldest = history->count - MIN(history->count, HISTORY_ENTRIES - 2);
	struct share shares[HOLDERS];
	size_t count = 0;

	for (uint64_t index = history->count; index > oldest && to_ns > from_ns; index--) {
		const struct history_entry *entry =
			&history->entries[(index - 1) % HISTORY_ENTRIES];
		uint64_t since_ns = MAX(entry->since_ns, from_ns);

		if (since_ns >= to_ns)
			continue;
		add_share(shares, &count, (struct share){ &entry->holder, to_ns - since_ns });
		to_ns = since_ns;
	}
	ARRAY_SORT(shares, count, largest_first);
	count = MIN(count, limit);
	for (size_t i = 0; i < count; i++)
		out[i] = (struct stall_part){ STALL_PREEMPTED, .duration_ns = shares[i].ns,
					      .other = *shares[i].holder };
	return count;
}
