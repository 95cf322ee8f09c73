/* The perf maps of the few processes that needed one lately. */
#pragma once

#include "trace/stacks/address_space.h"
#include "trace/stacks/errand.h"
#include "trace/stacks/perf_map.h"

/* How far a perf map has been read. */
struct jit_cache_position {
	uint64_t inode, offset;
};

/* Set `root` and `errands`, and zero the rest. */
struct jit_cache {
	const char *root;
	struct errands *errands;
	struct jit_cache_entry {
		uint64_t serial; /* of the address space */
		uint64_t used_ns;
		uint64_t
			good_until_ns; /* a sample from after this needs another look at the file */
		struct jit_cache_position position;
		struct perf_map map;
	} entries[8];
};

/* Names code of the process `id` of /proc at `time_ns`, or NULL. It lasts until the next call. */
const char *jit_cache_find(struct jit_cache *cache, const struct address_space *space, pid_t id,
			   uint64_t time_ns, uint64_t address);
void jit_cache_free(struct jit_cache *cache);
