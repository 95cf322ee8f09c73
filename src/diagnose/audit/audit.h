/*
 * Checks how well CPUs are isolated, from the machine's settings alone. It changes nothing. The
 * functions return 0 or -ENOMEM.
 */
#pragma once

#include "diagnose/audit/program.h"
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
	bool is_accepted; /* the user lets its finding pass */
	char reason[512]; /* why the outcome is unknown, or which change is still pending */
};

struct audit {
	struct cpuset cpus;
	const struct audit_program *program; /* that is audited too, or NULL */
	struct audit_check *checks;	     /* one for each rule */
	size_t check_count;
	struct result_finding *findings;
	size_t finding_count;
};

#define AUTO_AUDIT __attribute__((cleanup(audit_free)))
/*
 * `out` starts zeroed except for its CPUs and its program, and is left so after a failure. Without
 * CPUs, only the program is audited.
 */
int audit_run(struct audit *out, const struct host *host, const struct task_view *tasks,
	      enum cpu_choice choice);
void audit_free(struct audit *audit);

/* The checks that have a finding, and are not accepted. */
size_t audit_count_failures(const struct audit *audit);
bool audit_has_check(const char *id);
/* The part of a run's noise that the setting of a check can cause, whether it passes or not. */
int audit_measure(const char *id, const struct noise_result *noise, const struct host *host,
		  const struct task_view *tasks, uint64_t *out_ns);

/*
 * Audits the CPUs of a result, and adds the failed checks to it, ranked by the measured noise that
 * each setting allowed. It also does the work of diagnose_run, so that the findings and the audit
 * advise the same boot options.
 */
int audit_rank(struct result *result, const struct host *host, const struct task_view *tasks,
	       enum cpu_choice choice);
