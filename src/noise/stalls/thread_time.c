/* The rules that join parts into stalls. */

#include "noise/stalls/thread_time.h"

#include <string.h>

#include "base/duration.h"

/* The time in the thread's own code across which a stall goes on, in each of these cases: */
#define FOLLOW_UP_PAUSE_NS (10 * NS_PER_US) /* a softirq or a switch follows an interrupt */
#define RETRY_PAUSE_NS (30 * NS_PER_US)	    /* it wakes, and finds its lock taken again */
#define FAULT_PAUSE_NS (5 * NS_PER_US)	    /* the next fault comes */
/* A hypervisor can hold up a long burst of faults between two of them, unseen. */
#define LONG_FAULT_PAUSE_NS (200 * NS_PER_US)
#define LONG_PAUSES_IN_BURST 16 /* they may take one such part of it */
/* Entering and leaving a fault is not traced, and can take more than the rest. */
#define SHORT_PAUSES_PER_FAULT 3
/* The same holds for an interrupt. This much may lie beside the interrupts between two faults. */
#define ENTRY_PAUSES_NS (60 * NS_PER_US)

/* Ticks are at most 10 ms apart. After this long, none is coming. */
#define TICK_TIMEOUT_NS (25 * NS_PER_MS)

static struct stall_times *times_of(const struct thread_time *time)
{
	return &time->book.thread->stalls.times;
}

static void commit(struct thread_time *time, struct episode *episode)
{
	if (!episode->is_open)
		return;
	episode->is_open = false;

	const struct stall_part *leader = episode_leader(episode);
	if (episode == &time->inner && leader) {
		time->inside_ns[leader->reason] += episode->end_ns - episode->start_ns;
		if (leader->duration_ns > time->inside_leader.duration_ns)
			time->inside_leader = *leader;
	}

	int rc = book_add(&time->book, time->rules, episode, time->cpu);
	if (rc < 0)
		time->error = rc;
}

/* Moves some of the thread's own time into a stall. Returns how much there was to move. */
static uint64_t take_own(struct thread_time *time, struct episode *episode,
			 const struct stall_part *like, uint64_t ns)
{
	struct stall_part part = *like;

	part.duration_ns = MIN(ns, times_of(time)->own_ns);
	times_of(time)->own_ns -= part.duration_ns;
	episode_add(episode, &part);
	return part.duration_ns;
}

void thread_time_add_own(struct thread_time *time, uint64_t ns)
{
	time->ran_ns += ns;
	times_of(time)->own_ns += ns;
}

void thread_time_take_back(struct thread_time *time, uint64_t ns)
{
	time->ran_ns -= ns;
	times_of(time)->own_ns -= ns;
	times_of(time)->lifetime_ns -= ns;
}

/* Whether a pause beside an interrupt is part of a burst of faults, which then counts it. */
static bool bridges_interrupt(struct episode *episode, uint64_t pause_ns)
{
	if (episode->pauses_since_fault_ns + pause_ns > ENTRY_PAUSES_NS ||
	    episode->entry_pauses_ns + pause_ns > episode->fault_ns + episode->short_pauses_ns)
		return false;
	episode->entry_pauses_ns += pause_ns;
	return true;
}

/* Whether a burst of faults goes on after any other pause, which it then counts. */
static bool bridges_faults(struct episode *episode, uint64_t pause_ns)
{
	uint64_t length_ns = episode->end_ns - episode->start_ns;

	if (!episode->fault_ns || episode->pauses_since_fault_ns + pause_ns > LONG_FAULT_PAUSE_NS)
		return false;
	if (pause_ns > FAULT_PAUSE_NS) {
		episode->long_pauses_ns += pause_ns;
		return episode->long_pauses_ns <= length_ns / LONG_PAUSES_IN_BURST;
	}
	episode->short_pauses_ns += pause_ns;
	return episode->short_pauses_ns <=
	       SHORT_PAUSES_PER_FAULT * episode->fault_ns + FAULT_PAUSE_NS;
}

static const struct stall_part *find_fault(const struct episode *episode)
{
	FOR_EACH(part, episode->parts, episode->part_count)
		if (part->reason == STALL_PAGE_FAULT)
			return part;
	return NULL;
}

/* Extends an episode to `from_ns`, if `next` continues it. The pause becomes part of the stall. */
static bool try_join(struct thread_time *time, struct episode *episode, uint64_t from_ns,
		     enum thread_time_start start, const struct stall_part *next)
{
	uint64_t pause_ns = time->ran_ns - episode->ran_ns;

	/* Another stall lies between them. */
	if (!episode->is_open || episode->end_ns + pause_ns != from_ns)
		return false;
	if (!pause_ns)
		return true;

	bool follows_up = episode->ends_in_interrupt && pause_ns <= FOLLOW_UP_PAUSE_NS &&
			  (start == START_SOFTIRQ || start == START_PREEMPTION);
	bool retries = next->reason == STALL_LOCK && next->address &&
		       next->address == episode->lock_address && pause_ns <= RETRY_PAUSE_NS;
	bool is_beside_interrupt = episode->ends_in_interrupt || start == START_INTERRUPT;
	const struct stall_part *fault = find_fault(episode);

	if (pause_ns > times_of(time)->own_ns)
		return false;
	if (follows_up || retries)
		take_own(time, episode, next, pause_ns);
	else if (fault && ((is_beside_interrupt && bridges_interrupt(episode, pause_ns)) ||
			   bridges_faults(episode, pause_ns)))
		take_own(time, episode, fault, pause_ns);
	else
		return false;
	episode->pauses_since_fault_ns += pause_ns;
	episode->end_ns = from_ns;
	episode->ran_ns = time->ran_ns;
	return true;
}

/* The episode to which a part that begins at `from_ns` belongs. */
static struct episode *episode_for(struct thread_time *time, uint64_t from_ns,
				   enum thread_time_start start, const struct stall_part *next)
{
	struct episode *episode = time->stay ? &time->inner : &time->outer;

	if (time->stay && !time->inner.is_open &&
	    try_join(time, &time->outer, from_ns, start, next))
		return &time->outer;
	if (try_join(time, episode, from_ns, start, next))
		return episode;
	commit(time, episode);
	episode_open(episode, from_ns, time->ran_ns);
	return episode;
}

static void keep_chain(struct thread_time *time, struct episode *episode,
		       const struct stall_chain *chain)
{
	if (!episode->chain)
		episode->chain = calloc(1, sizeof(*episode->chain));
	if (!episode->chain)
		time->error = -ENOMEM;
	else if (chain->wait_ns > episode->chain->wait_ns)
		*episode->chain = *chain;
}

void thread_time_add_stall(struct thread_time *time, uint64_t from_ns, enum thread_time_start start,
			   const struct stall_part *parts, size_t count,
			   const struct stall_chain *chain)
{
	struct episode *episode = episode_for(time, from_ns, start, parts);

	FOR_EACH(part, parts, count) {
		episode_add(episode, part);
		episode->end_ns += part->duration_ns;
	}
	episode->ends_in_interrupt = start == START_INTERRUPT || start == START_SOFTIRQ;
	if (parts->reason == STALL_LOCK)
		episode->lock_address = parts->address;
	if (chain)
		keep_chain(time, episode, chain);
}

void thread_time_note_progress(struct thread_time *time)
{
	time->outer.lock_address = time->inner.lock_address = 0;
}

uint64_t thread_time_unconfirmed_ns(const struct thread_time *time)
{
	return time->ran_ns - time->outer.ran_ns;
}

uint64_t thread_time_open_ns(const struct thread_time *time)
{
	return time->outer.is_open ? time->outer.end_ns - time->outer.start_ns : 0;
}

void thread_time_note_look(struct thread_time *time)
{
	time->looked_ran_ns = time->ran_ns;
}

/*
 * A sampled call began and ended between two ticks, so halfway is the best guess for each end. That
 * holds only for a call that is known to be long: one that a single tick meets is mostly short.
 */
static void end_stay(struct thread_time *time, bool guesses_end)
{
	struct episode *outer = &time->outer;
	uint64_t tail_ns = thread_time_unconfirmed_ns(time) / 2;

	if (!time->stay)
		return;
	if (guesses_end && time->was_confirmed_by_tick && time->stay == STAY_SAMPLED_CALL &&
	    time->confirmed_ns >= tail_ns) {
		tail_ns = take_own(time, outer, &time->stay_part, tail_ns);
		outer->end_ns += tail_ns;
		outer->guessed_ns += tail_ns;
		/* Nothing can follow directly on an end that is only a guess. */
		commit(time, outer);
	}
	time->stay = STAY_NONE;
	if (time->inner.is_open) {
		struct episode earlier = *outer;

		*outer = time->inner;
		time->inner = earlier;
		commit(time, &time->inner);
	}
}

void thread_time_close_stay(struct thread_time *time)
{
	end_stay(time, true);
}

void thread_time_open_stay(struct thread_time *time, enum thread_time_stay stay,
			   const struct stall_part *part, uint64_t now_ns, bool is_at_tick)
{
	thread_time_close_stay(time);

	const struct episode *episode = episode_for(time, now_ns, START_FRESH, part);
	time->stay = stay;
	time->stay_part = *part;
	time->was_confirmed_by_tick = false;
	time->confirmed_ns = 0;
	time->lead_ns =
		is_at_tick ? MIN((time->ran_ns - time->looked_ran_ns) / 2, episode->start_ns) : 0;
	memset(time->inside_ns, 0, sizeof(time->inside_ns));
	time->inside_leader.duration_ns = 0;
}

void thread_time_confirm_stay(struct thread_time *time, uint64_t now_ns, bool is_at_tick)
{
	struct episode *outer = &time->outer, *inner = &time->inner;
	uint64_t left_ns = now_ns - outer->end_ns;

	if (inner->is_open) {
		left_ns -= inner->end_ns - inner->start_ns;
		episode_merge(outer, inner);
	}
	for (int reason = 0; reason < STALL_REASONS; reason++) {
		outer->rest_ns[reason] += time->inside_ns[reason];
		outer->inside_ns += time->inside_ns[reason];
		left_ns -= time->inside_ns[reason];
		time->inside_ns[reason] = 0;
	}
	outer->rest_ns[time->inside_leader.reason] -= time->inside_leader.duration_ns;
	episode_add(outer, &time->inside_leader);
	time->inside_leader.duration_ns = 0;
	take_own(time, outer, &time->stay_part, left_ns);
	if (time->stay == STAY_FAULT) {
		outer->fault_ns += left_ns;
		outer->pauses_since_fault_ns = 0;
	}
	time->confirmed_ns += left_ns;
	if (time->confirmed_ns >= time->lead_ns) {
		uint64_t lead_ns = take_own(time, outer, &time->stay_part, time->lead_ns);

		outer->start_ns -= lead_ns;
		outer->guessed_ns += lead_ns;
		time->lead_ns = 0;
	}
	outer->is_sampled |= time->stay == STAY_SAMPLED_CALL;
	outer->end_ns = now_ns;
	outer->ran_ns = time->ran_ns;
	outer->ends_in_interrupt = false;
	time->was_confirmed_by_tick = is_at_tick;
}

void thread_time_rest(struct thread_time *time, bool is_unfinished)
{
	thread_time_close_stay(time);
	time->outer.is_unfinished = is_unfinished;
	commit(time, &time->outer);
}

void thread_time_expire(struct thread_time *time)
{
	if (time->stay == STAY_SAMPLED_CALL && thread_time_unconfirmed_ns(time) > TICK_TIMEOUT_NS)
		end_stay(time, false);
	if (time->inner.is_open && time->ran_ns - time->inner.ran_ns > TICK_TIMEOUT_NS)
		commit(time, &time->inner);
	if (!time->stay && time->outer.is_open &&
	    time->ran_ns - time->outer.ran_ns > LONG_FAULT_PAUSE_NS)
		commit(time, &time->outer);
}

void thread_time_free(struct thread_time *time)
{
	book_free(&time->book);
	episode_free(&time->outer);
	episode_free(&time->inner);
}
