/*
 * A finding: the evidence for one cause of noise, and its remedy. The remedy is always given in
 * sentences. It may also come with one of these, never with both:
 *
 * - Actions, which are the changes that fix the problem. `command` carries them out, if a command
 *   can do that safely.
 * - A hint, which is a `command` that changes nothing and shows where to look next.
 *
 * A file from an older release has neither, so its commands may be of either sort.
 */
#pragma once

#include "result/schema.h"

/* An owned string in a growing array. */
struct result_line {
	char *text;
};

enum result_basis {
	BASIS_MEASURED,	    /* the lost time was traced to this cause */
	BASIS_CORRELATED,   /* the cause was only present at the same time */
	BASIS_SETTING,	    /* the audit found a setting that can cause noise */
	BASIS_UNRECOGNISED, /* a later release wrote a word that this one does not know */
};
extern const char *const basis_names[]; /* ends with NULL */

/* One change to one setting of the machine. It owns its strings. */
struct result_action {
	char *knob; /* a name from remedy/knob_table.c, or one that a later release wrote to a file
		     */
	char *target;	 /* which IRQ, CPU, thread or boot option; "" if the machine has only one */
	char *old_value; /* NULL if it could not be read */
	char *new_value;
	bool needs_reboot;
};

struct result_finding {
	char id[32];
	char *cpus; /* a CPU list */
	char *evidence, *remedy;
	struct result_action *actions; /* in the order in which to apply them */
	size_t action_count;
	struct result_line *command; /* one word in each element */
	size_t command_count;
	bool is_hint;		/* the command fixes nothing, but shows where to look */
	uint64_t total_ns;	/* the lost time that the finding accounts for */
	uint64_t over_limit_ns; /* by how much its gaps or stalls passed the run's limit, in all */
	enum result_basis basis;
	const char *unrecognised_basis; /* the word for BASIS_UNRECOGNISED; the result owns it */
};

/* The JSON keys of a finding, of an action, and of a line. */
extern const struct schema_field finding_fields[], action_fields[], line_fields[];

void finding_free(struct result_finding *finding);
void findings_free(struct result_finding *findings, size_t count);
void result_action_free(struct result_action *action);

/* Appends a line. Returns 0 or -ENOMEM. */
PRINTF_LIKE(3, 4) int lines_add(struct result_line **lines, size_t *count, const char *format, ...);
void lines_free(struct result_line *lines, size_t count);
