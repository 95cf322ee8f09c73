/*
 * Says in a finding who brought its cause about, and from which code: who sent an IPI, raised a
 * softirq, armed a timer or queued work. If the run did not see that, it says how to.
 */
#pragma once

#include "diagnose/draft.h"

/*
 * Adds the evidence for the largest origin with that relation, and returns it, or NULL if there is
 * none. `function` is the timer's or the work's function, or NULL for any.
 */
const struct cause_detail *origin_state(struct draft *draft, enum cause_relation relation,
					const char *function);
/*
 * Adds only the evidence for an origin's code. Returns false if no stack shows it. If `origin` is
 * NULL, it is the one whose code cost most.
 */
bool origin_state_code(struct draft *draft, enum cause_relation relation, const char *origin,
		       const char *function);

/* Whether the run's source reports origins, so that a missing one was not there to be seen. */
bool origin_was_traced(const struct draft *draft);
/*
 * For a `goal` such as "find the source", which this run has not reached: advises another run
 * of quietcore if that would. Where BPF is not available, it returns true and leaves the remedy at
 * "run:", and the caller adds a hint.
 */
bool origin_needs_other_tool(struct draft *draft, const char *goal);
