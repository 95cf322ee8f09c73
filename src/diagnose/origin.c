/* Words a cause's details and stacks of one relation as evidence. */

#include "diagnose/origin.h"

#include "result/key_frames.h"

static bool is_wanted(const struct cause_stack *stack, enum cause_relation relation,
		      const char *function)
{
	/* Some kernels do not tell which function an IPI was sent for. */
	return stack->relation == relation &&
	       (!function || !stack->function[0] || str_equal(stack->function, function));
}

static const char *code_of(struct draft *draft, const struct cause_stack *stack, struct buf *out)
{
	struct key_frames frames = key_frames_of(&stack->frames);

	buf_clear(out);
	key_frames_add(out, &frames);
	return draft_text(draft, out);
}

bool origin_state_code(struct draft *draft, enum cause_relation relation, const char *function)
{
	const struct cause *cause = draft->candidate->cause;
	const struct cause_stack *largest = NULL;
	AUTO_BUF struct buf code = { 0 }, other = { 0 };
	uint64_t count = 0, all_count = 0;

	FOR_EACH(stack, cause->stacks, cause->stack_count) {
		if (!is_wanted(stack, relation, function))
			continue;
		if (!largest) {
			largest = stack;
			code_of(draft, stack, &code);
		}
		all_count += stack->count;
		if (str_equal(stack->origin, largest->origin) &&
		    str_equal(code_of(draft, stack, &other), buf_str(&code)))
			count += stack->count;
	}
	if (!code.length)
		return false;
	if (all_count == 1)
		draft_evidence(draft, "The one stack that was taken shows %s in %s.",
			       largest->origin, buf_str(&code));
	else
		draft_evidence(draft, "%ju of the %ju stacks that were taken show%s %s in %s.",
			       (uintmax_t)count, (uintmax_t)all_count, count == 1 ? "s" : "",
			       largest->origin, buf_str(&code));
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
	origin_state_code(draft, relation, function);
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
