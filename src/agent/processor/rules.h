/* A processor's compiled rules, shared by processor.c, which reads them, and apply.c. */
#pragma once

#include "agent/metric/units.h"
#include "agent/processor/processor.h"

#define STAGES 19

enum rule_place {
	IN_TAGS,
	IN_META,
	IN_FIELDS
};

enum rule_action {
	DROP_NAMED,
	DROP_TYPED,
	DROP_IF,
	ADD,
	DELETE,
	MOVE_KEY,
	RENAME_NAMED,
	RENAME_IF,
	CHANGE_PREFIX,
	NORMALIZE
};

struct rule {
	struct condition condition;
	const char *name; /* unless NULL, the rule applies only to messages of this name */
	const char *key, *value;
	const struct unit_prefix *prefix;
	size_t order; /* in its stage */
};

struct rule_stage {
	const char *name, *key;
	enum rule_action action;
	enum rule_place from, to;
};
extern const struct rule_stage stages[STAGES];

struct processor {
	struct processor_constant constants;
	struct rules {
		struct rule *items; /* sorted by name, in the stages that match by name */
		size_t count;
	} rules[STAGES];
	const struct rule_stage *
		*order; /* the stages that have rules, in the order in which they run */
	size_t order_count;
};
