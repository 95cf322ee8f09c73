/* The binaries that were needed lately, shared by all processes that map them. It is bounded. */
#pragma once

#include "trace/stacks/binary.h"
#include "trace/stacks/errand.h"
#include "trace/stacks/mapped_file.h"

/* Set `root` and `errands`, and zero the rest. */
struct binary_cache {
	const char *root;
	struct errands *errands;
	unsigned limits; /* those of enum stack_limit that it has met */

	struct cached_binary *binaries; /* the most recently used first */
	size_t count, bytes;
	struct binary vdso;
	bool has_read_vdso;
	struct binary_cache_slow_device {
		dev_t device;
		uint64_t retry_ns;
	} slow_devices[8];
};

/* NULL if the mapping's file cannot be had. The binary lasts until the next call. */
const struct binary *binary_cache_get(struct binary_cache *cache, struct mapping *mapping,
				      const struct mapped_file_users *users);
void binary_cache_free(struct binary_cache *cache);
