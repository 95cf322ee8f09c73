/*
 * Parses the records of a perf ring by the `sample_type` that their events were opened with, as
 * perf_event_open(2) describes. A field that was not asked for reads as 0, or as empty.
 */
#pragma once

#include <linux/perf_event.h>

#include "trace/format.h"

/* Its pointers lead into the record. */
struct perf_record {
	uint64_t id; /* of the event, from PERF_SAMPLE_ID or PERF_SAMPLE_IDENTIFIER */
	pid_t pid, tid;
	uint64_t time_ns;
	const uint64_t *callchain; /* innermost first, with the kernel's PERF_CONTEXT_* markers */
	size_t callchain_length;
	struct trace_data raw;
	uint64_t user_abi;		/* PERF_SAMPLE_REGS_ABI_* */
	const uint64_t *user_registers; /* in the order of their bits; NULL for a kernel thread */
	struct trace_data user_stack;	/* as much as the kernel could copy */
	uint64_t cgroup_id;
	uint64_t lost;		 /* only in a PERF_RECORD_LOST */
	const char *cgroup_path; /* only in a PERF_RECORD_CGROUP */
};

/*
 * All return false if the record is too short for its layout. `header` must be aligned to 8 bytes,
 * as it is in a ring. Of the fields after the raw data, only the user's registers and stack and the
 * cgroup are supported, and PERF_SAMPLE_READ is not. `register_mask` is `sample_regs_user`.
 */
bool perf_record_parse_sample(const struct perf_event_header *header, uint64_t sample_type,
			      uint64_t register_mask, struct perf_record *out);
/* The event must have been opened with `sample_id_all`. */
bool perf_record_parse_lost(const struct perf_event_header *header, uint64_t sample_type,
			    struct perf_record *out);
bool perf_record_parse_cgroup(const struct perf_event_header *header, struct perf_record *out);
