/*
 * Gives a sink the paths of the cgroups whose ids are in perf's samples. perf has a record for each
 * cgroup that is made during the run. One that existed before is looked up when it is first seen,
 * which needs CAP_DAC_READ_SEARCH; without that, the sink gets no path for it.
 */
#pragma once

#include "trace/source.h"

struct perf_cgroups;

/* Whether samples can have the ids of cgroup v2: from Linux 5.7, unless perf_event is on v1. */
bool perf_cgroups_are_sampled(void);

/* The request's sink must have on_cgroup. NULL if memory ran out. */
struct perf_cgroups *perf_cgroups_new(const struct trace_request *request);
/* Accepts NULL. */
void perf_cgroups_free(struct perf_cgroups *cgroups);

/* A sample has this id. */
void perf_cgroups_announce(struct perf_cgroups *cgroups, uint64_t id);
/* The kernel has made a cgroup. The sink hears of it only once a sample has its id. */
void perf_cgroups_note_path(struct perf_cgroups *cgroups, uint64_t id, const char *path);
