/* The whole result of one run: the machine, the measurement, the verdict and the findings. */
#pragma once

#include "host/host.h"
#include "result/finding.h"
#include "result/noise.h"

enum result_verdict {
	VERDICT_NONE, /* no limit was given */
	VERDICT_PASS,
	VERDICT_FAIL,
	VERDICT_INCONCLUSIVE,
	VERDICT_UNRECOGNISED, /* only in a file from a later release */
};
extern const char *const verdict_names[]; /* ends with NULL */

/* What the flight recorder had seen when the result was made. */
struct result_recording {
	uint64_t above_ns;
	uint64_t spikes;		    /* gaps longer than `above_ns` */
	uint64_t saved;			    /* spikes that have a file */
	uint64_t unwritten;		    /* spikes whose file could not be written */
	uint64_t trigger_at_ns, trigger_ns; /* in a spike's file, that spike's start and length */
	bool takes_stalls; /* the watched threads' stalls are spikes, in place of their gaps */
	bool is_of_stall;  /* the file's spike is such a stall */
};

struct result {
	struct host_identity host;
	char version[32]; /* of quietcore */
	int utc_offset_s; /* of the machine's local time at the start */
	struct noise_result noise;
	enum result_verdict verdict;
	const char *unrecognised_verdict; /* for VERDICT_UNRECOGNISED, the file's word */
	/* The verdict's limits; 0 if one was not given. */
	uint64_t max_gap_ns, max_stall_ns, max_latency_ns;
	char verdict_reason[400];	 /* why the verdict is inconclusive */
	struct result_finding *findings; /* most noise first */
	size_t finding_count;
	struct result_finding *settings; /* failed isolation checks, most noise first */
	size_t setting_count;
	struct noise_absent *missing; /* what this machine cannot measure, and why */
	size_t missing_count;
	struct result_recording recording;
	struct result_line *notes; /* what the reader should know about this run */
	size_t note_count;
	struct schema_words
		unrecognised; /* the words in the file that this release does not know */
};

#define AUTO_RESULT __attribute__((cleanup(result_free)))
void result_free(struct result *result);
#define result_add_note(result, ...) lines_add(&(result)->notes, &(result)->note_count, __VA_ARGS__)

/* The name may come from a file, so it is no safer to print than a thread's. */
const char *result_verdict_name(const struct result *result);
int result_add_missing(struct result *result, const char *source, const char *why);
