/*
 * The one expression language, for derived metrics and for conditions; docs/expressions.md has its
 * rules. An expression is compiled once, and any thread may then evaluate it.
 */
#pragma once

#include "agent/metric/value.h"
#include "base/error.h"

#define EXPR_LENGTH_LIMIT 65536
#define EXPR_ARGUMENT_LIMIT 16

/* One evaluation. */
struct expr_run {
	const void *subject; /* what the caller passed */
	const char *fault;   /* set by whatever fails first; a constant, or lasting text */
	size_t used;
	_Alignas(struct value) char scratch[8192];
};

/* Records the fault, and returns nil. */
struct value expr_fail(struct expr_run *run, const char *fault);
/* Memory that lasts for the run. NULL, with the fault set, if there is none left. */
void *expr_allocate(struct expr_run *run, size_t size);

/* What a name refers to: a variable, or a function. */
struct expr_binding {
	struct value (*get)(struct expr_run *run, const struct expr_binding *self,
			    const struct value *arguments, size_t count);
	size_t least, most; /* of a function's arguments */
	size_t number;	    /* these two are for `get` */
	const void *data;
	const char *name; /* filled in by the compiler */
};

struct expr_names {
	/*
	 * A name may hold dots and dashes. The longest is offered first; what is left over becomes
	 * a member or a subtraction.
	 */
	bool (*bind)(void *context, const char *name, bool is_call, struct expr_binding *out);
	void *context;
};

struct expr;

/* An error names the column. */
int expr_compile(const char *text, const struct expr_names *names, struct expr **out,
		 struct error *err);
void expr_free(struct expr *expr);
DEFINE_AUTO(struct expr *, expr_free)

/* These return NULL, or why there is no result. */
const char *expr_test(const struct expr *expr, const void *subject, bool *out);
/* `out` is an int or a float. */
const char *expr_value(const struct expr *expr, const void *subject, struct value *out);
const char *expr_number(const struct expr *expr, const void *subject, double *out);
