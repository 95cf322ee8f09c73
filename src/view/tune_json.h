/* The JSON of the command `tune`. A lack of memory is kept in `out`. */
#pragma once

#include "tune/trial.h"

/* `plan` and `trial` may be NULL. A plan adds its boot options, its notes and its refusal. */
void tune_write_json(struct buf *out, const struct cpuset *cpus, const struct tune_changes *changes,
		     const struct tune_plan *plan, const struct tune_trial *trial);
