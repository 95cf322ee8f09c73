/* Sums like parts, and chooses the one that leads. */

#include "noise/stalls/episode.h"

#include <string.h>

#include "base/duration.h"

#define SHORT_CALL_NS (50 * NS_PER_US)

void episode_open(struct episode *episode, uint64_t at_ns, uint64_t ran_ns)
{
	episode->is_open = true;
	episode->start_ns = episode->end_ns = at_ns;
	episode->ran_ns = ran_ns;
	episode->inside_ns = episode->guessed_ns = episode->part_count = episode->lock_address = 0;
	episode->fault_ns = episode->short_pauses_ns = episode->long_pauses_ns = 0;
	episode->entry_pauses_ns = episode->pauses_since_fault_ns = 0;
	episode->is_sampled = episode->is_unfinished = episode->ends_in_interrupt = false;
	memset(episode->rest_ns, 0, sizeof(episode->rest_ns));
	if (episode->chain)
		episode->chain->count = episode->chain->wait_ns = 0;
}

/* Waits for one lock are alike whoever ends them, and so are all faults. */
static bool are_alike(const struct stall_part *a, const struct stall_part *b)
{
	if (a->reason != b->reason || a->name != b->name)
		return false;
	if (a->reason == STALL_PREEMPTED)
		return cause_id_equal(&a->other.id, &b->other.id);
	return a->is_in_fault || a->address == b->address;
}

/* The details are those of the longer wait. Either's stack is better than none. */
static void add_to_part(struct stall_part *known, const struct stall_part *part)
{
	uint64_t duration_ns = known->duration_ns + part->duration_ns;

	if (part->duration_ns > known->duration_ns && stall_party_is_known(&part->other)) {
		known->other = part->other;
		known->other_stack = part->other_stack;
		known->is_inversion = part->is_inversion;
	}
	/* A burst's first faults may be strays, so its address is taken anew as its time doubles.
	 */
	if (part->is_in_fault &&
	    __builtin_clzll(duration_ns) != __builtin_clzll(known->duration_ns))
		known->address = part->address;
	known->stack = known->stack ?: part->stack;
	if (!known->device[0] && part->device[0])
		STR_COPY(known->device, part->device);
	known->duration_ns = duration_ns;
}

void episode_add(struct episode *episode, const struct stall_part *part)
{
	struct stall_part *smallest = episode->parts;

	if (!part->duration_ns)
		return;
	FOR_EACH(known, episode->parts, episode->part_count) {
		if (are_alike(known, part)) {
			add_to_part(known, part);
			return;
		}
		smallest = known->duration_ns < smallest->duration_ns ? known : smallest;
	}
	if (episode->part_count < EPISODE_PARTS) {
		episode->parts[episode->part_count++] = *part;
	} else if (part->duration_ns > smallest->duration_ns) {
		episode->rest_ns[smallest->reason] += smallest->duration_ns;
		*smallest = *part;
	} else {
		episode->rest_ns[part->reason] += part->duration_ns;
	}
}

void episode_merge(struct episode *episode, struct episode *from)
{
	FOR_EACH(part, from->parts, from->part_count)
		episode_add(episode, part);
	for (int reason = 0; reason < STALL_REASONS; reason++)
		episode->rest_ns[reason] += from->rest_ns[reason];
	episode->inside_ns += from->inside_ns;
	episode->is_sampled |= from->is_sampled;
	if (from->chain && (!episode->chain || from->chain->wait_ns > episode->chain->wait_ns)) {
		struct stall_chain *spare = episode->chain;

		episode->chain = from->chain;
		from->chain = spare;
	}
	from->is_open = false;
}

/*
 * A call or a fault that sleeps or reclaims does much else on the way. The wait says more about it,
 * so that leads from a quarter of the time.
 */
static uint64_t weight_of(const struct episode *episode, enum stall_reason reason)
{
	bool is_work = reason == STALL_SYSCALL || reason == STALL_PAGE_FAULT;
	uint64_t total_ns = episode->rest_ns[reason];

	FOR_EACH(part, episode->parts, episode->part_count)
		if (part->reason == reason)
			total_ns += part->duration_ns;
	return is_work || stall_reason_is_runnable(reason) ? total_ns : 3 * total_ns;
}

const struct stall_part *episode_leader(const struct episode *episode)
{
	const struct stall_part *leader = NULL;
	uint64_t leader_weight = 0;

	FOR_EACH(part, episode->parts, episode->part_count) {
		uint64_t weight = weight_of(episode, part->reason);

		if (!leader || weight > leader_weight ||
		    (weight == leader_weight && part->duration_ns > leader->duration_ns)) {
			leader = part;
			leader_weight = weight;
		}
	}
	return leader;
}

static struct stall_link link_of(const struct stall_part *part)
{
	struct stall_link link = {
		.reason = part->reason,
		.duration_ns = part->duration_ns,
		.address = part->address,
		.other = part->other,
		.is_inversion = part->is_inversion,
		.stack = part->stack,
		.other_stack = part->other_stack,
	};

	STR_COPY(link.name, part->name ?: "");
	STR_COPY(link.device, part->device);
	return link;
}

static int longest_first(const void *left, const void *right)
{
	const struct stall_link *a = left, *b = right;

	return COMPARE(b->duration_ns, a->duration_ns);
}

/* The time that has no details joins a link of its reason that has none either. */
static void add_rest(struct stall *stall, enum stall_reason reason, uint64_t rest_ns)
{
	FOR_EACH(link, stall->chain, stall->chain_count)
		if (link->reason == reason && !link->name[0] &&
		    !stall_party_is_known(&link->other)) {
			link->duration_ns += rest_ns;
			return;
		}
	stall->chain[stall->chain_count++] = (struct stall_link){ reason, .duration_ns = rest_ns };
}

struct stall episode_to_stall(const struct episode *episode, struct stall_link *links)
{
	const struct stall_part *leader = episode_leader(episode);
	const struct stall_chain *chain = episode->chain;
	struct stall stall = {
		.at_ns = episode->start_ns,
		.duration_ns = episode->end_ns - episode->start_ns,
		.reason = leader->reason,
		/* A preemption within a short call has an exact length. */
		.is_sampled =
			episode->is_sampled && (!stall_reason_is_runnable(leader->reason) ||
						weight_of(episode, STALL_SYSCALL) >= SHORT_CALL_NS),
		.is_unfinished = episode->is_unfinished,
		.chain = links,
	};

	links[stall.chain_count++] = link_of(leader);
	FOR_EACH(part, episode->parts, episode->part_count)
		if (part != leader)
			links[stall.chain_count++] = link_of(part);
	for (int reason = 0; reason < STALL_REASONS; reason++)
		if (episode->rest_ns[reason])
			add_rest(&stall, reason, episode->rest_ns[reason]);
	ARRAY_SORT(links + 1, stall.chain_count - 1, longest_first);
	if (!chain || stall_reason_is_runnable(leader->reason) ||
	    chain->first_tid != leader->other.id.task.host_tid)
		return stall;
	for (size_t i = 0; i < chain->count; i++) {
		struct stall_link *link = &links[stall.chain_count++];

		*link = link_of(&chain->parts[i]);
		link->depth = i + 1;
		link->thread = i ? chain->parts[i - 1].other : leader->other;
	}
	return stall;
}

void episode_free(struct episode *episode)
{
	free(MOVE(episode->chain));
}
