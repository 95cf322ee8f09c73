/* Counters on one CPU that run together and are read together, in one of two ways. */
#pragma once

#include "host/followed.h"
#include "perf/events.h"

#define GROUP_LIMIT 64

enum group_read_mode {
	READ_AUTO,	/* by the tick on quiet CPUs, and by interrupt on the others */
	READ_INTERRUPT, /* a read() interrupts the CPU once */
	READ_TICK,	/* at its own tick, the CPU writes its counts to a ring that we read */
};

/* Totals since the group was enabled. */
struct group_totals {
	uint64_t enabled_ns, running_ns;
	uint64_t values[GROUP_LIMIT];
};

/* What the leader of a group that is read by the tick samples. */
struct group_tick_source {
	uint64_t tracepoint;
	uint64_t every; /* so many ticks */
};

struct group {
	int cpu; /* -1 to follow a thread */
	pid_t tid;
	const struct followed_cgroup *cgroup; /* on a CPU, count only for this one; may be NULL */
	int *fds;			      /* the first leads */
	size_t fd_count;
	bool has_extra_leader; /* the leader is no member, and its count is left out */
	bool has_tick_leader;  /* that extra leader samples the tick */
	void *ring;
	uint64_t ring_head; /* at the last read or peek */
	/* For a cgroup with a tick leader: a page that changes when the cgroup comes on the CPU. */
	void *arrival_page;
	uint32_t arrival_lock; /* the page's `lock` at first */
};

int tick_source_find(const char *root, struct group_tick_source *out, struct error *err);

/* `group` starts zeroed but for its CPU. These return a negated errno, and leave it as it was. */
int group_add_tick_leader(struct group *group, const struct group_tick_source *source,
			  const struct event_part *first);
int group_add_extra_leader(struct group *group, const struct event_part *leader);
int group_add(struct group *group, const struct event_part *part);
void group_remove_last(struct group *group);
int group_enable(const struct group *group);
void group_disable(const struct group *group);
void group_close(struct group *group);

/*
 * Reads the totals, which interrupts the CPU. -EBUSY if a pinned group has lost its counters, and
 * -ESTALE if the kernel has dissolved the group.
 */
int group_read(struct group *group, struct group_totals *out);
/*
 * Reads the newest totals from the tick leader's ring, without an interrupt. -EAGAIN if the CPU has
 * written nothing since the last read or peek.
 */
int group_peek(struct group *group, struct group_totals *out);
/*
 * Reads only the two times, without an interrupt, as they were when the kernel last tried to
 * schedule the group. This reveals a group that never runs. -EAGAIN without a tick leader.
 */
int group_peek_times(const struct group *group, struct group_totals *out);
/*
 * Whether the group's cgroup has certainly not come on the CPU since the tick leader was added. It
 * may have been there already. This causes no interrupt.
 */
bool group_has_seen_no_arrival(const struct group *group);
