/*
 * A result's lost time as a tree of frames, from which the folded stacks and the page's flame graph
 * are written. The tree is kept as its paths, which are sorted so that equal beginnings are
 * adjacent. Their weights add up to the noise of all measured CPUs.
 *
 * A thread's path starts with "thread", its cgroup if that is known, and its name. Another path
 * starts with the cause. A stack of an origin follows a frame such as "sent by backup".
 */
#pragma once

#include "view/page.h"

enum flame_frame_type {
	FLAME_ROOT, /* a cause, cgroup, thread or origin */
	FLAME_USER,
	FLAME_KERNEL,
};

struct flame_frame {
	const char *name; /* not yet printable; NULL beyond the end of a path */
	enum flame_frame_type type;
};

struct flame_path {
	const struct cause *cause;
	uint64_t weight_ns;

	/* Private. */
	struct page_label name, origin;
	const char *function;	    /* the one frame of a cause that has no stacks, or NULL */
	const struct frames *stack; /* or NULL */
	size_t shown;		    /* how many of the stack's innermost frames are in the path */
};

struct flame {
	struct flame_path *paths;
	size_t count;
	bool has_stacks;
};

#define AUTO_FLAME __attribute__((cleanup(flame_free)))
/*
 * The tree points into the result. A stack with more than `depth_limit` frames has one frame in
 * place of its outer ones.
 */
int flame_make(const struct noise_result *noise, size_t depth_limit, struct flame *out,
	       struct error *err);
void flame_free(struct flame *flame);

/* The root is at depth 0. */
struct flame_frame flame_frame_at(const struct flame_path *path, size_t depth);
int flame_compare_frames(struct flame_frame a, struct flame_frame b);
int flame_compare_paths(const struct flame_path *a, const struct flame_path *b);
