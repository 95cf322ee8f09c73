/* Words a cause's details and stacks of one relation as evidence. */

#include "diagnose/origin.h"

#include "result/key_frames.h"

/* Each origin has its own limit of stacks a second, so only the counts of one origin compare. */
bool origin_state_code(struct draft *draft, enum cause_relation relation, const char *origin,
		       const char *function)
{
	AUTO_BUF struct buf code = { 0 };
	struct key_frames_group group;
	uint64_t count =
		key_frames_of_origin(draft->candidate->cause, relation, origin, function, &group);

	if (!count || group.frames.is_plumbing)
		return false;
	key_frames_add(&code, &group.frames);
	draft_evidence(draft, "The stacks of %s show %s (%ju of %ju).", group.origin,
		       draft_text(draft, &code), (uintmax_t)group.count, (uintmax_t)count);
	return true;
}

const struct cause_detail *origin_state(struct draft *draft, enum cause_relation relation,
					const char *function)
{
	const struct cause_detail *origin =
		cause_top_request(draft->candidate->cause, relation, function);

	if (!origin)
		return NULL;
	draft_evidence(draft, "%s was %s %s at least %ju time%s, which cost %s.",
		       origin->function[0] ? origin->function : "It",
		       key_frames_relation_words(relation), origin->name, (uintmax_t)origin->count,
		       origin->count == 1 ? "" : "s", duration_label(origin->total_ns).text);
	origin_state_code(draft, relation, origin->name,
			  origin->function[0] ? origin->function : NULL);
	return origin;
}

bool origin_was_traced(const struct draft *draft)
{
	return str_equal(draft->context->noise->source, "bpf");
}

bool origin_needs_other_tool(struct draft *draft, const char *goal)
{
	const struct noise_result *noise = draft->context->noise;

	if (origin_was_traced(draft)) {
		if (!noise->stacks_above_ns)
			draft_remedy(draft, "To %s, run quietcore why with stacks.", goal);
		return false;
	}
	if (noise->source[0] && !noise->fallback_reason[0]) {
		draft_remedy(draft, "To %s, run quietcore why with --source bpf%s.", goal,
			     str_equal(noise->source, "perf") ? "" : " and the default engine");
		return false;
	}
	draft_remedy(draft, "To %s, run:", goal);
	return true;
}
