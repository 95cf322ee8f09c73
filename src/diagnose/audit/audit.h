/* Checks how well CPUs are isolated, from the machine's settings alone. It changes nothing. */
#pragma once

#include "diagnose/cpu_choice.h"
#include "result/run.h"

enum audit_outcome {
	OUTCOME_GOOD,
	OUTCOME_FINDING,
	OUTCOME_UNKNOWN,
};
extern const char *const outcome_names[]; /* ends with NULL */

struct audit_check {
	char id[32];
	enum audit_outcome outcome;
	char reason[512]; /* why it is unknown, or what is still pending */
};

struct audit {
	struct cpuset cpus;
	struct audit_check *checks; /* one for each rule */
	size_t check_count;
	struct result_finding *findings;
	size_t finding_count;
};

#define AUTO_AUDIT __attribute__((cleanup(audit_free)))
/* `out` starts zeroed but for its CPUs. Only a lack of memory fails. */
int audit_run(struct audit *out, const struct host *host, const struct task_view *tasks,
	      enum cpu_choice choice);
void audit_free(struct audit *audit);
/*
 * Adds the audit of its CPUs to the result, each setting with the noise that it let through. It
 * draws the findings too, so that their boot options agree with those of the settings.
 */
int audit_rank(struct result *result, const struct host *host, const struct task_view *tasks,
	       enum cpu_choice choice);
