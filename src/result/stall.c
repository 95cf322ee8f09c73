/* Owning and copying stalls. */
#include "result/stall.h"

#include <string.h>

#include "host/priority.h"

#define RANK_OF_NICE_0 120

const char *const stall_reason_names[STALL_REASONS + 1] = {
	[STALL_PREEMPTED] = "preempted",
	[STALL_THROTTLED] = "throttled",
	[STALL_LOCK] = "lock",
	[STALL_IO] = "io",
	[STALL_RECLAIM] = "reclaim",
	[STALL_KERNEL_LOCK] = "kernel_lock",
	[STALL_PAGE_FAULT] = "page_fault",
	[STALL_SYSCALL] = "syscall",
	[STALL_UNKNOWN] = "unknown",
	[STALL_FUTEX] = "futex",
	[STALL_SLEEP] = "sleep",
};

const char *const stall_class_names[] = { "unknown", "ordinary", "real-time", "deadline", NULL };

void stall_summary_free(struct stall_summary *summary)
{
	FOR_EACH(group, summary->groups, summary->group_count) {
		FOR_EACH(stack, group->stacks, group->stack_count)
			frames_free(&stack->frames);
		free(group->stacks);
	}
	free(summary->groups);
	FOR_EACH(stall, summary->worst, summary->worst_count)
		free(stall->chain);
	free(summary->worst);
	*summary = (struct stall_summary){ 0 };
}

int stall_duplicate(struct stall *copy, const struct stall *stall)
{
	struct stall_link *chain = calloc(MAX(stall->chain_count, 1), sizeof(*chain));

	if (!chain)
		return -ENOMEM;
	if (stall->chain_count)
		memcpy(chain, stall->chain, stall->chain_count * sizeof(*chain));
	*copy = *stall;
	copy->chain = chain;
	return 0;
}

const char *stall_link_reason_name(const struct stall_link *link)
{
	if (link->reason == STALL_UNRECOGNISED)
		return link->unrecognised_reason;
	return stall_reason_names[link->reason];
}

void stall_party_set_rank(struct stall_party *party, int rank)
{
	if (rank < 0) {
		party->class = STALL_CLASS_DEADLINE;
		party->priority = 0;
	} else if (rank < PRIORITY_FIRST_ORDINARY_RANK) {
		party->class = STALL_CLASS_REALTIME;
		party->priority = PRIORITY_FIRST_ORDINARY_RANK - 1 - rank;
	} else {
		party->class = STALL_CLASS_ORDINARY;
		party->priority = rank - RANK_OF_NICE_0;
	}
}
