/* A range of a process's memory, as the kernel has reported it. */
#pragma once

#include <sys/types.h>

#include "base/util.h"

enum mapping_kind {
	MAPPING_FILE,
	MAPPING_VDSO,
	MAPPING_ANONYMOUS, /* code that a JIT has written */
	MAPPING_DATA,	   /* no code, but perhaps a stack */
};

struct mapping {
	uint64_t start, end;
	uint64_t since_ns; /* on NOISE_CLOCK; 0 if it is from a listing */
	enum mapping_kind kind;

	/* Only for a file. */
	char *path; /* malloc'd; NULL for the other kinds */
	uint64_t offset;
	dev_t device;
	uint64_t inode;
	int64_t seen_ns;   /* on CLOCK_REALTIME: a moment at which the file was mapped */
	uint64_t retry_ns; /* on CLOCK_MONOTONIC: the file was not found, and is not sought until
			      then */
};

static inline bool mapping_holds(const struct mapping *mapping, uint64_t address)
{
	return address >= mapping->start && address < mapping->end;
}

/* Sets the kind and the path from the kernel's name for code. False if memory ran out. */
bool mapping_set_name(struct mapping *mapping, const char *name);
/*
 * Parses the text of /proc/PID/maps, and changes it. The array holds the mappings with code in
 * order of address, and the writable ones too if `keeps_data` is set. It has a limit.
 */
void mappings_parse(char *text, bool keeps_data, int64_t seen_ns, struct mapping **out,
		    size_t *count);
size_t mappings_bytes(const struct mapping *mappings, size_t count);
void mappings_free(struct mapping *mappings, size_t count);
