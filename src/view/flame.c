/* Divides each cause's time among its stacks, so that no nanosecond is in two paths. */
#include "view/flame.h"

#include <string.h>

#include "result/key_frames.h"

struct flame_frame flame_frame_at(const struct flame_path *path, size_t depth)
{
	const struct cause *cause = path->cause;
	const struct frames *stack = path->stack;
	const char *const roots[] = {
		cause->id.kind == CAUSE_THREAD ? cause_id_kind_name(&cause->id) : "",
		cause->id.kind == CAUSE_THREAD ? cause->cgroup : "",
		path->name.text,
		path->origin.text,
		stack && path->shown < stack->count ? "[outer frames]" : "",
	};

	FOR_EACH(root, roots, ARRAY_SIZE(roots))
		if (**root && depth-- == 0)
			return (struct flame_frame){ *root, FLAME_ROOT };
	if (path->function && depth == 0)
		return (struct flame_frame){ path->function, FLAME_KERNEL };
	if (!stack || depth >= path->shown)
		return (struct flame_frame){ 0 };

	size_t index = path->shown - 1 - depth;
	return (struct flame_frame){ stack->entries[index].name,
				     index < stack->kernel_count ? FLAME_KERNEL : FLAME_USER };
}

int flame_compare_frames(struct flame_frame a, struct flame_frame b)
{
	if (!a.name || !b.name)
		return COMPARE(a.name != NULL, b.name != NULL);
	if (a.type != b.type)
		return COMPARE(a.type, b.type);
	return strcmp(a.name, b.name);
}

int flame_compare_paths(const struct flame_path *a, const struct flame_path *b)
{
	for (size_t depth = 0;; depth++) {
		struct flame_frame frame = flame_frame_at(a, depth);
		int order = flame_compare_frames(frame, flame_frame_at(b, depth));

		if (order || !frame.name)
			return order;
	}
}

static int by_frames(const void *left, const void *right)
{
	return flame_compare_paths(left, right);
}

/* `rest` is the cause's time that is in no path yet. A damaged file may claim more than that. */
static int add_path(struct flame *flame, struct flame_path path, struct flame_path *rest)
{
	path.weight_ns = MIN(path.weight_ns, rest->weight_ns);
	if (!path.weight_ns)
		return 0;

	struct flame_path *slot = ARRAY_PUSH(flame->paths, flame->count);
	if (!slot)
		return -ENOMEM;
	*slot = path;
	rest->weight_ns -= path.weight_ns;
	flame->has_stacks |= path.stack != NULL;
	return 0;
}

static int add_stacks(struct flame *flame, struct flame_path *rest, size_t depth_limit)
{
	const struct cause *cause = rest->cause;
	enum cause_relation relation = key_frames_main_relation(cause);

	FOR_EACH(stack, cause->stacks, cause->stack_count) {
		struct flame_path path = *rest;

		if (stack->relation != relation || !stack->frames.count)
			continue;
		path.weight_ns = cause_stack_estimate_ns(cause, stack);
		path.stack = &stack->frames;
		path.shown = MIN(stack->frames.count, depth_limit);
		if (stack->is_at_sleep)
			STR_COPY(path.origin.text, "[ran, then went to sleep in]");
		else
			path.origin = label_origin(relation, NULL, stack->origin, stack->function);
		if (add_path(flame, path, rest) < 0)
			return -ENOMEM;
	}
	return 0;
}

/* The stacks of those who armed a timer or queued work each stand for one function's time. */
static bool has_stacks_by_function(const struct cause *cause)
{
	enum cause_relation relation = key_frames_main_relation(cause);

	return relation == RELATION_ARMED_BY || relation == RELATION_QUEUED_BY;
}

static uint64_t time_without_stack(const struct cause *cause, const struct cause_detail *function)
{
	enum cause_relation relation = key_frames_main_relation(cause);
	uint64_t left_ns = function->total_ns;

	FOR_EACH(stack, cause->stacks, cause->stack_count)
		if (stack->relation == relation && stack->frames.count &&
		    str_equal(stack->function, function->name))
			left_ns -= MIN(left_ns, cause_stack_estimate_ns(cause, stack));
	return left_ns;
}

static int add_functions(struct flame *flame, struct flame_path *rest)
{
	FOR_EACH(detail, rest->cause->details, rest->cause->detail_count) {
		struct flame_path path = *rest;

		if (detail->relation != RELATION_FUNCTION)
			continue;
		path.weight_ns = time_without_stack(rest->cause, detail);
		path.function = detail->name;
		if (add_path(flame, path, rest) < 0)
			return -ENOMEM;
	}
	return 0;
}

static int add_cause(struct flame *flame, const struct cause *cause, size_t depth_limit)
{
	struct flame_path rest = { .cause = cause, .weight_ns = cause->total_ns };

	rest.name =
		cause->id.kind == CAUSE_THREAD ? label_thread(&cause->id) : label_cause(&cause->id);
	if (add_stacks(flame, &rest, depth_limit) < 0)
		return -ENOMEM;
	/* How other stacks overlap with the functions' times is not recorded. */
	if ((rest.weight_ns == cause->total_ns || has_stacks_by_function(cause)) &&
	    add_functions(flame, &rest) < 0)
		return -ENOMEM;
	return add_path(flame, rest, &rest);
}

int flame_make(const struct noise_result *noise, size_t depth_limit, struct flame *out,
	       struct error *err)
{
	AUTO_FLAME struct flame flame = { 0 };

	FOR_EACH(cpu, noise->cpus, noise->cpu_count) {
		if (!noise_cpu_measured(cpu))
			continue;
		FOR_EACH(cause, cpu->causes.causes, cpu->causes.count)
			if (add_cause(&flame, cause, depth_limit) < 0)
				return error_no_memory(err);
	}
	ARRAY_SORT(flame.paths, flame.count, by_frames);
	*out = flame;
	flame = (struct flame){ 0 };
	return 0;
}

void flame_free(struct flame *flame)
{
	free(flame->paths);
	*flame = (struct flame){ 0 };
}
