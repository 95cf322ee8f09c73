/* What the user asks `tune` for: the quiet CPUs, the workload, and the knobs. */
#pragma once

#include "remedy/knob.h"

/* A boot option that has a price, and is therefore given only by name. */
struct tune_boot_extra {
	const char *name, *option, *value; /* `value` is "" for an option that takes none */
	const char *danger;
	const char *check; /* the id of the audit's check that it mends, or "" */
};
#define TUNE_BOOT_EXTRAS 7
extern const struct tune_boot_extra tune_boot_extras[TUNE_BOOT_EXTRAS];

/* Start from `{ 0 }`, which is the default knobs. */
struct tune_choice {
	bool with[KNOBS], without[KNOBS];
	bool extras[TUNE_BOOT_EXTRAS];
};

struct tune_request {
	struct cpuset cpus;
	pid_t workload; /* 0 if there is none */
	struct tune_choice choice;
	bool balances; /* the scheduler is to go on spreading threads over the quiet CPUs */
};

/* Notes a name that was given to --with, or to --without. */
int tune_choice_add(struct tune_choice *choice, const char *name, bool is_wanted,
		    struct error *err);
bool tune_choice_has(const struct tune_choice *choice, enum knob_id knob);
/* Whether one of the chosen knobs or boot options mends that check of the audit. */
bool tune_choice_mends(const struct tune_choice *choice, const char *check);
