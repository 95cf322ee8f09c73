/* A compiled expression, as the files of the language share it. */
#pragma once

#include "agent/metric/expr.h"
#include "agent/metric/pattern.h"

enum expr_operation {
	OP_CONSTANT,
	OP_NAME, /* its operands are the arguments */
	OP_LIST,
	OP_INDEX,
	OP_NOT,
	OP_NEGATE,
	OP_MATCHES,
	/* These evaluate only the operands that they need. */
	OP_AND,
	OP_OR,
	OP_DEFAULT,
	OP_CHOICE,

	OP_EQUAL,
	OP_UNEQUAL,
	OP_LESS,
	OP_AT_MOST,
	OP_MORE,
	OP_AT_LEAST,
	OP_IN,
	OP_CONTAINS,
	OP_STARTS_WITH,
	OP_ENDS_WITH,
	OP_ADD,
	OP_SUBTRACT,
	OP_MULTIPLY,
	OP_DIVIDE,
	OP_REMAINDER,
	OP_POWER,
};

struct expr {
	enum expr_operation operation;
	struct expr **operands;
	size_t count;
	unsigned height;
	struct value constant;
	void *owned; /* a constant's text or items, or a name */
	struct expr_binding binding;
	struct pattern *pattern;
};

/* For the operations from OP_EQUAL on. */
struct value expr_apply(struct expr_run *run, enum expr_operation operation, struct value a,
			struct value b);
bool expr_find_function(const char *name, struct expr_binding *out);
