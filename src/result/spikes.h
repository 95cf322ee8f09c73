/* The spikes that the flight recorder has saved on one host, as one list. */
#pragma once

#include "result/many.h"

#define SPIKES_FORMAT "quietcore-spikes"
#define SPIKES_VERSION 1

struct spikes_entry {
	char file[256]; /* as result/many.h names it */
	char host[80];
	uint64_t unix_ns, duration_ns;
	int utc_offset_s;
	char kind[8]; /* "gap", "stall" or "wakeup" */
	int cpu;
	char victim[CAUSE_NAME_SIZE]; /* the thread's name; "" for a probe */
	int victim_tid;
	char cause[160]; /* the leading one, without ids, so that a night's spikes can be counted by
			    it */
	char ended_by[CAUSE_NAME_SIZE];
};

struct spikes_cause {
	char cause[160];
	uint64_t count, total_ns, max_ns;
};

struct spikes {
	struct spikes_entry *entries; /* in time order */
	size_t count;
	struct spikes_cause *causes; /* the most frequent first */
	size_t cause_count;
	struct many_unread_list unread; /* the files that are damaged, or hold no spike */
	char host[80];
	bool has_other_hosts;
};

#define AUTO_SPIKES __attribute__((cleanup(spikes_free)))
void spikes_free(struct spikes *spikes);

/* These return 0 or -ENOMEM. Start from `{ 0 }`, add every result, and then finish the list. */
int spikes_add(struct spikes *spikes, const char *file, const struct result *result);
int spikes_finish(struct spikes *spikes);
int spikes_to_json(const struct spikes *spikes, struct buf *out);

/* Whether the results were one host's, and some of them spikes. If not, the list is incomplete. */
static inline bool spikes_are_a_recording(const struct spikes *spikes)
{
	return spikes->count && !spikes->has_other_hosts;
}
