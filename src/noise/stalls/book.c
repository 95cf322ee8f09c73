/* The groups, the worst stalls and the histogram of one thread. */

#include "noise/stalls/book.h"

#include "base/duration.h"

/* Naming a mapping reads a file, which a shorter stall is not worth. */
#define SHORTEST_MAPPED_NS (100 * NS_PER_US)

static bool is_among_worst(const struct stall_summary *summary, uint64_t duration_ns)
{
	return summary->worst_count < STALL_WORST_LIMIT ||
	       duration_ns > summary->worst[STALL_WORST_LIMIT - 1].duration_ns;
}

static bool is_reported(const struct book_rules *rules, uint64_t duration_ns)
{
	return rules->report_above_ns && duration_ns > rules->report_above_ns;
}

bool book_wants(const struct book *book, const struct book_rules *rules, uint64_t duration_ns)
{
	const struct stall_summary *summary = &book->thread->stalls;

	if (is_among_worst(summary, duration_ns) || is_reported(rules, duration_ns))
		return true;
	FOR_EACH(group, summary->groups, summary->group_count)
		if (group->longest.reason == STALL_PREEMPTED)
			return duration_ns > group->max_ns;
	return true;
}

/* What sets a group apart. Only a lock's address does, and only while there is room. */
struct group_key {
	enum stall_reason reason;
	const char *name;
	uint64_t address;
};

static bool goes_by_address(enum stall_reason reason)
{
	return reason == STALL_LOCK || reason == STALL_FUTEX;
}

static struct stall_group *find_group(const struct stall_summary *summary, struct group_key key)
{
	FOR_EACH(group, summary->groups, summary->group_count)
		if (group->longest.reason == key.reason &&
		    str_equal(group->longest.name, key.name) &&
		    (!goes_by_address(key.reason) || group->longest.address == key.address))
			return group;
	return NULL;
}

/* In a full list, a new key shares the smallest group of its reason. NULL if memory ran out. */
static struct stall_group *get_group(struct stall_summary *summary, struct group_key key)
{
	struct stall_group *group = find_group(summary, key);

	if (group)
		return group;
	if (summary->group_count >= STALL_GROUP_LIMIT)
		FOR_EACH(other, summary->groups, summary->group_count)
			if (other->longest.reason == key.reason &&
			    (!group || other->max_ns < group->max_ns))
				group = other;
	return group ?: ARRAY_PUSH(summary->groups, summary->group_count);
}

/* In a full list, a new stack replaces the lightest one, if it is heavier. */
static int add_stack(struct stall_group *group, const struct cause_stack *stack)
{
	struct cause_stack *lightest = group->stacks;

	if (!stack->id)
		return 0;
	FOR_EACH(known, group->stacks, group->stack_count) {
		if (known->id == stack->id && known->relation == stack->relation) {
			known->count += stack->count;
			known->total_ns += stack->total_ns;
			return 0;
		}
		lightest = known->total_ns < lightest->total_ns ? known : lightest;
	}
	if (group->stack_count < STALL_GROUP_STACK_LIMIT)
		lightest = ARRAY_PUSH(group->stacks, group->stack_count);
	if (!lightest)
		return -ENOMEM;
	if (stack->total_ns > lightest->total_ns)
		*lightest = *stack;
	return 0;
}

static int add_stacks(struct stall_group *group, const struct stall_part *leader, uint64_t total_ns)
{
	if (!leader->stack && !leader->other_stack)
		return 0;

	struct cause_stack own = { RELATION_FUNCTION, .count = 1, .total_ns = total_ns,
				   .id = leader->stack };
	struct cause_stack other = { RELATION_WOKEN_BY, .count = 1, .total_ns = total_ns,
				     .id = leader->other_stack };
	STR_COPY(other.origin, leader->other.id.name);
	return add_stack(group, &own) < 0 ? -ENOMEM : add_stack(group, &other);
}

static int keep_if_worst(struct stall_summary *summary, const struct stall *stall)
{
	struct stall copy;

	if (!is_among_worst(summary, stall->duration_ns))
		return 0;
	if (stall_duplicate(&copy, stall) < 0)
		return -ENOMEM;
	if (summary->worst_count < STALL_WORST_LIMIT &&
	    !ARRAY_PUSH(summary->worst, summary->worst_count)) {
		free(copy.chain);
		return -ENOMEM;
	}

	size_t index = summary->worst_count - 1;
	free(summary->worst[index].chain);
	for (; index > 0 && summary->worst[index - 1].duration_ns < stall->duration_ns; index--)
		summary->worst[index] = summary->worst[index - 1];
	summary->worst[index] = copy;
	return 0;
}

/*
 * An unclear futex wait counts only in a thread that otherwise never sleeps, and that runs for
 * longer than it waits. A pool's thread may have no other kind of sleep.
 */
static bool are_unclear_waits_judged(const struct book *book)
{
	const struct stall_summary *summary = &book->thread->stalls;

	return !summary->times.idle_ns && !summary->times.unclassified_ns &&
	       book->unclear.total_ns <= summary->times.own_ns;
}

static void name_mapping(const struct book *book, const struct book_rules *rules,
			 const struct stall_part *leader, struct stall *stall)
{
	if (rules->name_mapping && leader->is_in_fault && leader->address &&
	    stall->duration_ns >= SHORTEST_MAPPED_NS)
		rules->name_mapping(rules->mapping_context, &book->thread->ids, leader->address,
				    stall->duration_ns, stall->chain->mapping,
				    sizeof(stall->chain->mapping));
}

/* Most stalls are only counted. This is for those of which more is kept. */
static int keep_details(struct book *book, const struct book_rules *rules,
			const struct episode *episode, struct stall_group *group, int cpu)
{
	struct stall_link links[EPISODE_LINKS];
	struct stall stall = episode_to_stall(episode, links);
	bool is_unclear = stall.reason == STALL_FUTEX;

	stall.cpu = cpu;
	stall.unix_ns = rules->wall_start_ns ? rules->wall_start_ns + stall.at_ns : 0;
	name_mapping(book, rules, episode_leader(episode), &stall);
	if (stall.duration_ns > group->max_ns) {
		group->max_ns = stall.duration_ns;
		group->longest = *links;
	}
	if (is_reported(rules, stall.duration_ns) && rules->observer.on_stall &&
	    (!is_unclear || are_unclear_waits_judged(book)))
		rules->observer.on_stall(rules->observer.context, book->thread, &stall);
	return keep_if_worst(is_unclear ? &book->unclear : &book->thread->stalls, &stall);
}

int book_add(struct book *book, const struct book_rules *rules, const struct episode *episode,
	     int cpu)
{
	const struct stall_part *leader = episode_leader(episode);
	uint64_t duration_ns = episode->end_ns - episode->start_ns;
	uint64_t charged_ns = duration_ns - episode->inside_ns;

	if (!leader || duration_ns < rules->threshold_ns) {
		book->thread->stalls.times.own_ns += charged_ns;
		return 0;
	}

	bool is_unclear = leader->reason == STALL_FUTEX;
	struct stall_summary *summary = is_unclear ? &book->unclear : &book->thread->stalls;
	struct gap_sums *sums = is_unclear ? &book->unclear_sums : &book->sums;
	struct stall_group *group = get_group(
		summary, (struct group_key){ leader->reason, leader->name ?: "", leader->address });

	if (!group || gap_sums_add(sums, &gap_sums_decimal_scale, duration_ns) < 0 ||
	    add_stacks(group, leader, charged_ns) < 0)
		return -ENOMEM;
	summary->count++;
	summary->total_ns += charged_ns;
	summary->max_ns = sums->max_ns;
	summary->certain_max_ns = MAX(summary->certain_max_ns, duration_ns - episode->guessed_ns);
	group->count++;
	group->total_ns += charged_ns;
	if (rules->limit_ns && duration_ns > rules->limit_ns) {
		group->over_limit++;
		group->over_limit_ns += duration_ns - rules->limit_ns;
	}
	if (duration_ns > group->max_ns || is_among_worst(summary, duration_ns) ||
	    is_reported(rules, duration_ns))
		return keep_details(book, rules, episode, group, cpu);
	return 0;
}

static int merge_group(struct stall_summary *summary, const struct stall_group *from)
{
	const struct stall_link *link = &from->longest;
	struct stall_group *group =
		get_group(summary, (struct group_key){ link->reason, link->name, link->address });

	if (!group)
		return -ENOMEM;
	if (from->max_ns > group->max_ns) {
		group->max_ns = from->max_ns;
		group->longest = *link;
		group->is_unjudged = from->is_unjudged;
	}
	group->count += from->count;
	group->total_ns += from->total_ns;
	group->over_limit += from->over_limit;
	group->over_limit_ns += from->over_limit_ns;
	FOR_EACH(stack, from->stacks, from->stack_count)
		if (add_stack(group, stack) < 0)
			return -ENOMEM;
	return 0;
}

static int largest_max_first(const void *left, const void *right)
{
	const struct stall_group *a = left, *b = right;

	return COMPARE(b->max_ns, a->max_ns) ?: COMPARE(b->total_ns, a->total_ns);
}

static int merge_stalls(struct stall_summary *summary, const struct stall_summary *from)
{
	summary->count += from->count;
	summary->total_ns += from->total_ns;
	summary->max_ns = MAX(summary->max_ns, from->max_ns);
	summary->certain_max_ns = MAX(summary->certain_max_ns, from->certain_max_ns);
	FOR_EACH(group, from->groups, from->group_count)
		if (merge_group(summary, group) < 0)
			return -ENOMEM;
	FOR_EACH(stall, from->worst, from->worst_count)
		if (keep_if_worst(summary, stall) < 0)
			return -ENOMEM;
	ARRAY_SORT(summary->groups, summary->group_count, largest_max_first);
	return 0;
}

/* Leaves only the groups, which still have their part of the thread's time. */
static void set_aside(struct stall_summary *unclear)
{
	FOR_EACH(group, unclear->groups, unclear->group_count) {
		group->is_unjudged = true;
		group->over_limit = group->over_limit_ns = 0;
	}
	FOR_EACH(stall, unclear->worst, unclear->worst_count)
		free(stall->chain);
	unclear->count = unclear->total_ns = unclear->worst_count = 0;
	unclear->max_ns = unclear->certain_max_ns = 0;
}

int book_finish(struct book *book)
{
	struct stall_summary *summary = &book->thread->stalls;

	if (!are_unclear_waits_judged(book))
		set_aside(&book->unclear);
	else if (gap_sums_merge(&book->sums, &book->unclear_sums, &gap_sums_decimal_scale) < 0)
		return -ENOMEM;
	summary->p50_ns = gap_sums_percentile(&book->sums, 500);
	summary->p99_ns = gap_sums_percentile(&book->sums, 990);
	summary->p999_ns = gap_sums_percentile(&book->sums, 999);
	return merge_stalls(summary, &book->unclear);
}

void book_free(struct book *book)
{
	stall_summary_free(&book->unclear);
	gap_sums_free(&book->sums);
	gap_sums_free(&book->unclear_sums);
}

int book_merge_summary(struct stall_summary *summary, struct stall_summary *earlier)
{
	struct stall_times *times = &summary->times;
	int rc = merge_stalls(summary, earlier);

	summary->p50_ns = MAX(summary->p50_ns, earlier->p50_ns);
	summary->p99_ns = MAX(summary->p99_ns, earlier->p99_ns);
	summary->p999_ns = MAX(summary->p999_ns, earlier->p999_ns);
	times->lifetime_ns += earlier->times.lifetime_ns;
	times->own_ns += earlier->times.own_ns;
	times->idle_ns += earlier->times.idle_ns;
	times->waking_ns += earlier->times.waking_ns;
	times->unclassified_ns += earlier->times.unclassified_ns;
	times->unseen_ns += earlier->times.unseen_ns;
	stall_summary_free(earlier);
	return rc;
}
