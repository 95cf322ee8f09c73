/* A finding: the evidence for one cause of noise, and its remedy. */
#pragma once

#include "result/schema.h"

/* An owned string in a growing array. */
struct result_line {
	char *text;
};

enum result_basis {
	BASIS_MEASURED,	  /* the time was seen to go to it */
	BASIS_CORRELATED, /* it was only there at the same time */
	BASIS_SETTING,	  /* it may cause noise */
};
extern const char *const basis_names[]; /* ends with NULL */

struct result_finding {
	char id[32];
	char *cpus; /* a CPU list */
	char *evidence, *remedy;
	struct result_line *command; /* its words; none where no command can do it */
	size_t command_count;
	uint64_t total_ns; /* the loss that it accounts for */
	enum result_basis basis;
};

/* The JSON keys of a finding, and of a line. */
extern const struct schema_field finding_fields[], line_fields[];

void finding_free(struct result_finding *finding);
void findings_free(struct result_finding *findings, size_t count);

PRINTF_LIKE(3, 4) int lines_add(struct result_line **lines, size_t *count, const char *format, ...);
void lines_free(struct result_line *lines, size_t count);
