/* The lost time of one interval, by the owner that lost it and the owner that took it. */
#pragma once

#include "base/hash.h"
#include "result/noise.h"

/* With more pairs of cgroups in one interval, the time of the later ones has no owners. */
#define OWNER_TIMES_LIMIT 4096

/*
 * An owner such as "job 211", or a word for what has none, such as "kernel". The texts are fit for
 * tags, and are padded with zeroes, so that two parties can be compared as bytes.
 */
struct owner_times_party {
	char name[128], user[40];
};

struct owner_times_pair {
	struct owner_times_party victim, culprit;
};

/* Several entries may have the same pair, as an owner can have many cgroups. */
struct owner_times_entry {
	struct owner_times_key {
		uint64_t victim_cgroup_id, culprit_cgroup_id;
		const char *victim_word, *culprit_word; /* for a party without an owner */
	} key;
	struct owner_times_pair pair;
	uint64_t ns;
	UT_hash_handle hh;
};

/* Start from `{ 0 }`. */
struct owner_times {
	struct owner_times_entry *entries;
	uint64_t other_ns; /* for which there was no room */
};

void owner_times_clear(struct owner_times *times);
/* Call these two from the observer of the gap. */
void owner_times_add_gap(struct owner_times *times, const struct noise_result *noise, int cpu,
			 const struct noise_gap *gap);
struct owner_times_pair owner_times_pair_of(const struct noise_result *noise, int cpu,
					    const struct noise_gap *gap,
					    const struct cause_id *cause);

/* Appends a name in printable characters. A backslash, which line protocol mangles, becomes %. */
void owner_times_add_tag_text(struct buf *out, const char *name);
