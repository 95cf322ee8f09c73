/* Chooses the key frames of a stack, and groups a cause's stacks by them. */
#include "result/key_frames.h"

#include <string.h>

#include "result/frame_kind.h"
#include "result/short_name.h"

/* A file may hold any number of stacks. The largest come first, and only these are grouped. */
#define GROUPED_STACKS 256
/* A group names one more frame if its stacks with that frame have this part of its time. */
#define NARROWING_SHARE 0.8
/* A second caller is named only if the text then has about this length at most. */
#define USUAL_LENGTH 52

static const char *name_at(const struct frames *frames, size_t index)
{
	return frames->entries[index].name;
}

/* The outermost system call or fault is the one that the program made. */
static void choose_action(struct key_frames *key, const struct frames *frames, size_t kernel_count)
{
	for (size_t i = kernel_count; i-- > 0;) {
		const char *name = name_at(frames, i), *call = frame_system_call(name);

		if (call || frame_kind_in_kernel(name) == FRAME_PAGE_FAULT) {
			key->names[KEY_FRAME_ACTION] = call ? call : "page fault";
			key->is_system_call = call != NULL;
			return;
		}
	}
}

static void choose_in_kernel(struct key_frames *key, const struct frames *frames,
			     size_t kernel_count)
{
	const char *innermost = NULL, *outermost = NULL;

	choose_action(key, frames, kernel_count);
	if (key->names[KEY_FRAME_ACTION])
		return;
	FOR_EACH(entry, frames->entries, kernel_count) {
		if (frame_kind_in_kernel(entry->name) != FRAME_TELLING)
			continue;
		outermost = entry->name;
		if (!innermost)
			innermost = entry->name;
	}
	if (key->is_of_kernel)
		key->names[KEY_FRAME_FUNCTION] = outermost;
	if (!key->is_of_kernel || innermost != outermost)
		key->names[KEY_FRAME_ACTION] = innermost;
}

static enum frame_kind user_kind(const struct key_frames *key, const char *name)
{
	if (key->is_system_call && str_equal(name, key->names[KEY_FRAME_ACTION]))
		return FRAME_LIBRARY;
	return frame_kind_in_user_space(name);
}

/* The index of the first user frame of that kind, from `first` on, or the number of frames. */
static size_t find_kind(const struct key_frames *key, const struct frames *frames, size_t first,
			enum frame_kind kind)
{
	while (first < frames->count && user_kind(key, name_at(frames, first)) != kind)
		first++;
	return first;
}

/* Such a frame adds nothing to the name of the system call. */
static bool is_wrapper(const struct key_frames *key, const char *name)
{
	const char *call = key->names[KEY_FRAME_ACTION];

	return call && key->is_system_call &&
	       (strstr(name, call) || strstr(call, name) || strstr(name, "syscall") ||
		strstr(name, "+0x"));
}

static void choose_in_user_space(struct key_frames *key, const struct frames *frames, size_t first)
{
	size_t own = find_kind(key, frames, first, FRAME_TELLING);

	/* A stripped program has only offsets, and without its frames there is only the library. */
	if (own == frames->count)
		own = find_kind(key, frames, first, FRAME_UNNAMED);
	if (own == frames->count)
		own = find_kind(key, frames, first, FRAME_LIBRARY);
	if (own == frames->count)
		return;
	key->names[KEY_FRAME_FUNCTION] = name_at(frames, own);
	if (own > first && !is_wrapper(key, name_at(frames, own - 1)))
		key->names[KEY_FRAME_LIBRARY] = name_at(frames, own - 1);

	size_t role = KEY_FRAME_CALLER;
	for (size_t i = own + 1; i < frames->count && role < KEY_FRAME_ROLES; i++) {
		const char *name = name_at(frames, i);

		/* A function that calls itself is named once. */
		if (!str_equal(name, key->names[role - 1]) && user_kind(key, name) == FRAME_TELLING)
			key->names[role++] = name;
	}
}

struct key_frames key_frames_of(const struct frames *frames)
{
	size_t kernel_count = MIN(frames->kernel_count, frames->count);
	struct key_frames key = { .is_of_kernel = kernel_count == frames->count };

	if (!frames->count)
		return key;
	choose_in_kernel(&key, frames, kernel_count);
	choose_in_user_space(&key, frames, kernel_count);
	if (!key.names[KEY_FRAME_ACTION] && !key.names[KEY_FRAME_FUNCTION]) {
		key.names[KEY_FRAME_FUNCTION] = name_at(frames, 0);
		key.is_plumbing = key.is_of_kernel;
	}
	return key;
}

void key_frames_add(struct buf *out, const struct key_frames *frames)
{
	size_t start = out->length;

	for (size_t role = 0; role < KEY_FRAME_ROLES; role++) {
		if (!frames->names[role])
			continue;

		struct short_name name = short_name_of(frames->names[role]);
		size_t length = out->length - start;
		if (role == KEY_FRAME_OUTER_CALLER && length + strlen(name.text) > USUAL_LENGTH)
			return;
		buf_printf(out, "%s%s", length ? " <- " : "", name.text);
	}
}

/* A stack that is in no group yet. */
struct candidate {
	const struct cause_stack *stack;
	struct key_frames key;
	uint64_t total_ns;
};

struct candidates {
	struct candidate all[GROUPED_STACKS];
	size_t count;
};

/* The stacks that have the origin and function of `model`, and its frames in the roles that are
 * `fixed`. */
struct pattern {
	struct candidate model;
	bool fixed[KEY_FRAME_ROLES];
	uint64_t count, total_ns;
};

static bool fits(const struct pattern *pattern, const struct candidate *candidate)
{
	for (size_t role = 0; role < KEY_FRAME_ROLES; role++) {
		const char *wanted = pattern->model.key.names[role];
		const char *name = candidate->key.names[role];

		if (pattern->fixed[role] &&
		    (wanted && name ? !str_equal(wanted, name) : wanted != name))
			return false;
	}
	return str_equal(pattern->model.stack->origin, candidate->stack->origin) &&
	       str_equal(pattern->model.stack->function, candidate->stack->function);
}

static void weigh(struct pattern *pattern, const struct candidates *candidates)
{
	pattern->count = pattern->total_ns = 0;
	FOR_EACH(candidate, candidates->all, candidates->count) {
		if (!fits(pattern, candidate))
			continue;
		pattern->count += candidate->stack->count;
		pattern->total_ns += MIN(candidate->total_ns, UINT64_MAX - pattern->total_ns);
	}
}

/* The largest part of `pattern` whose stacks also agree in `role`. */
static struct pattern narrow(const struct pattern *pattern, enum key_frames_role role,
			     const struct candidates *candidates)
{
	struct pattern best = { 0 };

	FOR_EACH(candidate, candidates->all, candidates->count) {
		struct pattern narrower = *pattern;

		if (!fits(pattern, candidate))
			continue;
		narrower.model = *candidate;
		narrower.fixed[role] = true;
		weigh(&narrower, candidates);
		if (!best.model.stack || narrower.total_ns > best.total_ns)
			best = narrower;
	}
	return best;
}

/* Samples of one piece of work catch it in many kernel functions, so those set no stack apart. */
static struct pattern widest_pattern(const struct candidate *candidate)
{
	const struct key_frames *key = &candidate->key;

	return (struct pattern){
		.model = *candidate,
		.fixed = { [KEY_FRAME_FUNCTION] = true,
			   [KEY_FRAME_ACTION] =
				   !key->is_of_kernel || !key->names[KEY_FRAME_FUNCTION] },
	};
}

static struct pattern largest_pattern(const struct candidates *candidates)
{
	static const enum key_frames_role roles[] = { KEY_FRAME_ACTION, KEY_FRAME_CALLER,
						      KEY_FRAME_LIBRARY, KEY_FRAME_OUTER_CALLER };
	struct pattern best = { 0 };

	FOR_EACH(candidate, candidates->all, candidates->count) {
		struct pattern pattern = widest_pattern(candidate);

		weigh(&pattern, candidates);
		if (!best.model.stack || pattern.total_ns > best.total_ns)
			best = pattern;
	}

	double least_ns = NARROWING_SHARE * (double)best.total_ns;
	FOR_EACH(role, roles, ARRAY_SIZE(roles)) {
		if (*role == KEY_FRAME_OUTER_CALLER && !best.fixed[KEY_FRAME_CALLER])
			continue;

		struct pattern narrower = narrow(&best, *role, candidates);
		if ((double)narrower.total_ns >= least_ns)
			best = narrower;
	}
	return best;
}

static struct key_frames_group take_group(struct candidates *candidates, const struct cause *cause)
{
	struct pattern pattern = largest_pattern(candidates);
	struct key_frames_group group = {
		.frames = pattern.model.key,
		.relation = pattern.model.stack->relation,
		.origin = pattern.model.stack->origin,
		.function = pattern.model.stack->function,
		.count = pattern.count,
		.total_ns = MIN(pattern.total_ns, cause->total_ns),
	};
	size_t kept = 0;

	group.share = (double)group.total_ns / (double)MAX(cause->total_ns, 1);
	for (size_t role = 0; role < KEY_FRAME_ROLES; role++)
		if (!pattern.fixed[role])
			group.frames.names[role] = NULL;
	FOR_EACH(candidate, candidates->all, candidates->count)
		if (!fits(&pattern, candidate))
			candidates->all[kept++] = *candidate;
	candidates->count = kept;
	return group;
}

static int largest_first(const void *left, const void *right)
{
	const struct key_frames_group *a = left, *b = right;

	return COMPARE(b->total_ns, a->total_ns);
}

/* Which of a cause's stacks to group. A name that is NULL matches any. */
struct selection {
	enum cause_relation relation;
	const char *origin, *function;
	bool is_at_sleep;
};

static bool is_selected(const struct selection *selection, const struct cause_stack *stack)
{
	return stack->frames.count && stack->relation == selection->relation &&
	       stack->is_at_sleep == selection->is_at_sleep &&
	       (!selection->origin || str_equal(stack->origin, selection->origin)) &&
	       /* Some kernels do not tell which function an IPI was sent for. */
	       (!selection->function || !stack->function[0] ||
		str_equal(stack->function, selection->function));
}

static size_t make_groups(const struct cause *cause, struct selection selection,
			  struct key_frames_group *out, size_t limit)
{
	struct candidates candidates;
	size_t count = 0;

	candidates.count = 0;
	FOR_EACH(stack, cause->stacks, cause->stack_count)
		if (is_selected(&selection, stack) && candidates.count < GROUPED_STACKS)
			candidates.all[candidates.count++] =
				(struct candidate){ stack, key_frames_of(&stack->frames),
						    cause_stack_estimate_ns(cause, stack) };
	while (candidates.count && count < limit)
		out[count++] = take_group(&candidates, cause);
	ARRAY_SORT(out, count, largest_first);
	return count;
}

size_t key_frames_groups(const struct cause *cause, enum cause_relation relation,
			 struct key_frames_group *out, size_t limit)
{
	return make_groups(cause, (struct selection){ relation }, out, limit);
}

uint64_t key_frames_of_origin(const struct cause *cause, enum cause_relation relation,
			      const char *origin, const char *function,
			      struct key_frames_group *out)
{
	struct selection selection = { relation, origin, function };
	uint64_t count = 0;

	if (!make_groups(cause, selection, out, 1))
		return 0;
	selection.origin = out->origin;
	FOR_EACH(stack, cause->stacks, cause->stack_count)
		if (is_selected(&selection, stack))
			count += stack->count;
	return count;
}

size_t key_frames_groups_at_sleep(const struct cause *cause, struct key_frames_group *out,
				  size_t limit)
{
	return make_groups(cause, (struct selection){ RELATION_FUNCTION, .is_at_sleep = true }, out,
			   limit);
}

enum cause_relation key_frames_main_relation(const struct cause *cause)
{
	enum cause_relation chosen = RELATION_FUNCTION;
	double covered_ns[RELATIONS] = { 0 };
	bool has_own = false;

	FOR_EACH(stack, cause->stacks, cause->stack_count) {
		if (stack->relation >= RELATIONS || !stack->frames.count)
			continue;
		has_own |= stack->relation == RELATION_FUNCTION;
		if (!stack->is_at_sleep)
			covered_ns[stack->relation] +=
				(double)cause_stack_estimate_ns(cause, stack);
	}
	/* A waker is not to blame for how long a thread then ran. */
	if (has_own)
		covered_ns[RELATION_WOKEN_BY] = 0;
	for (enum cause_relation relation = 0; relation < RELATIONS; relation++)
		if (covered_ns[relation] > covered_ns[chosen])
			chosen = relation;
	return chosen;
}

const char *key_frames_relation_words(enum cause_relation relation)
{
	static const char *const words[RELATIONS + 1] = {
		[RELATION_WOKEN_BY] = "woken by",   [RELATION_SENT_BY] = "sent by",
		[RELATION_RAISED_BY] = "raised by", [RELATION_ARMED_BY] = "armed by",
		[RELATION_QUEUED_BY] = "queued by", [RELATION_KEPT_BY] = "kept by",
		[RELATION_DURING] = "during",
	};

	return words[relation];
}
