/*
 * What each process had mapped at each moment. An address space lasts from a fork or an exec to the
 * next one under the same pid. Its mappings come from side-band records, from the space that it was
 * forked from, or, if it is older than the records, from a listing of /proc/PID/maps.
 *
 * This module reads no file and no clock. All times are on NOISE_CLOCK.
 */
#pragma once

#include "base/hash.h"
#include "trace/stacks/side_band.h"

#define ADDRESS_SPACE_LASTS UINT64_MAX

enum address_space_origin {
	ADDRESS_SPACE_UNSEEN, /* it was there before the records */
	ADDRESS_SPACE_FORKED,
	ADDRESS_SPACE_EXECUTED,
};

struct address_space {
	pid_t pid, parent;
	uint64_t serial; /* no other space has it */
	enum address_space_origin origin;
	uint64_t from_ns, until_ns;
	uint64_t tried_ns;  /* when a listing of this pid was last asked for, or 0 */
	uint64_t listed_ns; /* when its listing was complete; 0 if it has none */
	/* Only for a process without records: see process_files_read_signature. */
	uint64_t signature, checked_ns;

	/* The rest is the table's own. */
	struct mapping *records, *listing;
	size_t record_count, listing_count, bytes;
	uint64_t changed_ns;
	struct address_space *older, *prev, *next;
	UT_hash_handle hh;
};

/* It is bounded. Set `known_from_ns` to when the records begin, and zero the rest. */
struct address_spaces {
	uint64_t known_from_ns; /* since then, nothing has happened to a pid that is not here */
	struct address_space *newest; /* by pid */
	uint64_t last_serial;
	/* Those with a listing are apart, so that a fork storm does not make us list them again. */
	struct address_space_group {
		struct address_space *by_age;
		size_t bytes;
	} groups[2];
};

/* Only these three free spaces, so a pointer to a space lasts until one of them is called. */
void address_spaces_apply(struct address_spaces *spaces, struct side_band_record *record);
/* Forgets the least recently used spaces that exceed the limits. */
void address_spaces_trim(struct address_spaces *spaces);
void address_spaces_free(struct address_spaces *spaces);

/* The space that a pid had at a moment. NULL if that cannot be known. */
struct address_space *address_spaces_at(struct address_spaces *spaces, pid_t pid, uint64_t time_ns);
/* The space, this one or an ancestor, whose listing would complete it. NULL if none is missing. */
struct address_space *address_spaces_unlisted(struct address_spaces *spaces,
					      struct address_space *space);
/* Takes over a listing. The records up to `listed_ns` must have been applied, with no end to it. */
void address_spaces_set_listing(struct address_spaces *spaces, struct address_space *space,
				struct mapping *listing, size_t count, uint64_t listed_ns);
/* What was mapped at an address at a moment, or NULL if that is not known. */
struct mapping *address_spaces_find(struct address_spaces *spaces, struct address_space *space,
				    uint64_t time_ns, uint64_t address);
/* Writes the pids of the parent, its parent and so on, and 0 for those that are not known. */
void address_spaces_ancestors(struct address_spaces *spaces, const struct address_space *space,
			      pid_t *out, size_t count);
