/* One run, whole: the machine, the measurement, and what follows from it. */
#pragma once

#include "host/host.h"
#include "result/finding.h"
#include "result/noise.h"

enum result_verdict {
	VERDICT_NONE, /* no limit was given */
	VERDICT_PASS,
	VERDICT_FAIL,
	VERDICT_INCONCLUSIVE,
};
extern const char *const verdict_names[]; /* ends with NULL */

/* What the flight recorder had seen when the result was made. */
struct result_recording {
	uint64_t above_ns;
	uint64_t spikes, saved; /* gaps longer than that, and those of them that have a file */
	uint64_t unwritten;	/* those that should have a file, but it could not be written */
	uint64_t trigger_at_ns, trigger_ns; /* in a spike's file, its start and its length */
};

struct result {
	struct host_identity host;
	char version[32]; /* of quietcore */
	int utc_offset_s; /* of the machine's local time at the start */
	struct noise_result noise;
	enum result_verdict verdict;
	uint64_t max_gap_ns;
	char verdict_reason[400];	 /* why it is inconclusive */
	struct result_finding *findings; /* most noise first */
	size_t finding_count;
	struct result_finding *settings; /* from the audit, most noise first */
	size_t setting_count;
	struct noise_absent *missing; /* sources, and why */
	size_t missing_count;
	struct result_recording recording;
	struct result_line *notes; /* what the reader should know about this run */
	size_t note_count;
};

#define AUTO_RESULT __attribute__((cleanup(result_free)))
void result_free(struct result *result);
#define result_add_note(result, ...) lines_add(&(result)->notes, &(result)->note_count, __VA_ARGS__)

int result_add_missing(struct result *result, const char *source, const char *why);

/* Judges the run against a longest allowed gap. Only a run that saw everything can pass. */
void result_judge(struct result *result, uint64_t max_gap_ns, bool must_workload_last);
