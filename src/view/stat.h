/* What `stat` shows: a table for people, and JSON lines for programs. */
#pragma once

#include "perf/series.h"
#include "view/page.h"

void stat_write_time(struct page *page, uint64_t elapsed_ns);
void stat_write_cgroup(struct page *page, const struct followed_cgroup *cgroup);
void stat_write_table(struct page *page, const struct topology *topology,
		      const struct series *series, size_t count);
/* `cgroup` is NULL for whole CPUs. */
void stat_write_json(struct buf *out, const struct topology *topology, const struct series *series,
		     const struct followed_cgroup *cgroup, uint64_t unix_ns);
/* A line for each attribute that would be opened on the `wanted` CPUs. */
void stat_write_dry_run(struct buf *out, const struct topology *topology, const struct event *event,
			const struct cpuset *wanted);
