/* The spikes in a folder of the flight recorder, as one list. */
#pragma once

#include "result/run.h"

#define SPIKES_FORMAT "quietcore-spikes"
#define SPIKES_VERSION 1
#define SPIKES_FILE_LIMIT 10000

struct spikes_entry {
	char file[256]; /* its name in the folder */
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

struct spikes_unread {
	char file[256];
	char reason[400];
};

struct spikes {
	struct spikes_entry *entries; /* in time order */
	size_t count;
	struct spikes_cause *causes; /* the most frequent first */
	size_t cause_count;
	struct spikes_unread *unread; /* the JSON files that are damaged, or hold no spike */
	size_t unread_count;
};

#define AUTO_SPIKES __attribute__((cleanup(spikes_free)))
/* Fails if the folder holds no spike. */
int spikes_load(const char *folder, struct spikes *out, struct error *err);
void spikes_free(struct spikes *spikes);
int spikes_to_json(const struct spikes *spikes, struct buf *out);
