/*
 * The functions that a JIT has listed in /tmp/perf-PID.map, as lines of "START SIZE NAME". The file
 * only grows, and a later line replaces earlier ones at its addresses. Start from `{ 0 }`.
 */
#pragma once

#include "trace/stacks/symbols.h"

struct perf_map {
	struct symbols symbols;
	size_t sorted_count; /* the entries after these are in the file's order */
	uint32_t largest;    /* of the sizes */
};

/* Adds whole lines, and returns how many bytes they had. A full map drops its older half. */
size_t perf_map_add(struct perf_map *map, const char *text, size_t length);
/* NULL if no function holds the address. The name lasts until the map changes. */
const char *perf_map_find(const struct perf_map *map, uint64_t address);
/* Leaves the map empty. */
void perf_map_free(struct perf_map *map);
