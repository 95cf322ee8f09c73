/*
 * The few frames of a stack that tell a reader what happened and in whose code. The report, the
 * page and the findings all take them from here, so they quote the same frames.
 *
 * The choice goes by names alone, so a saved result gives the same frames on any machine. Nothing
 * here allocates. The names point into the stack, and are not yet printable.
 */
#pragma once

#include "base/buf.h"
#include "result/cause.h"

/* The roles of the chosen frames, from the innermost outwards. */
enum key_frames_role {
	/*
	 * The system call, such as "munmap", or "page fault", or else the innermost kernel function
	 * that is not plumbing.
	 */
	KEY_FRAME_ACTION,
	KEY_FRAME_LIBRARY, /* what the program called in libc or another runtime, such as "free" */
	/* The program's own function. In a stack of the kernel alone, its handler or work item. */
	KEY_FRAME_FUNCTION,
	KEY_FRAME_CALLER,
	KEY_FRAME_OUTER_CALLER,
	KEY_FRAME_ROLES,
};

struct key_frames {
	const char *names[KEY_FRAME_ROLES]; /* NULL where no frame has the role */
	bool is_system_call;		    /* the action is one */
	bool is_of_kernel;		    /* the stack has no user part */
	bool is_plumbing; /* it is of the kernel, and has only such frames as try_to_wake_up */
};

/* A stack that is empty has no key frames. Every other has at least KEY_FRAME_FUNCTION or ACTION.
 */
struct key_frames key_frames_of(const struct frames *frames);
/* Appends "munmap <- free <- drop_cache <- main", with short names. A long text has one caller. */
void key_frames_add(struct buf *out, const struct key_frames *frames);

/* The stacks of one cause that have an origin, its function and these key frames in common. */
struct key_frames_group {
	struct key_frames frames;
	enum cause_relation relation;
	const char *origin, *function; /* as in struct cause_stack */
	uint64_t count;
	uint64_t total_ns; /* by cause_stack_estimate_ns */
	double share;	   /* of the cause's time, from 0 to 1. Always show it beside the frames. */
};

/*
 * Writes up to `limit` groups of one relation, largest first, and returns their number. No stack
 * is in two groups. Stacks that show only where a thread went to sleep are left out.
 */
size_t key_frames_groups(const struct cause *cause, enum cause_relation relation,
			 struct key_frames_group *out, size_t limit);
/* The same for the stacks that show only where a thread went to sleep. */
size_t key_frames_groups_at_sleep(const struct cause *cause, struct key_frames_group *out,
				  size_t limit);
/*
 * Writes the largest group among the stacks in which `origin` armed, queued or sent for `function`.
 * A name that is NULL matches any. Returns how many such stacks were taken of the group's origin,
 * or 0 if there is no group.
 */
uint64_t key_frames_of_origin(const struct cause *cause, enum cause_relation relation,
			      const char *origin, const char *function,
			      struct key_frames_group *out);

/*
 * The one relation whose stacks say most about a cause's time. Stacks of different relations may
 * stand for the same time, so whoever adds up stacks must take only this one.
 */
enum cause_relation key_frames_main_relation(const struct cause *cause);

/* "woken by", "armed by" and so on. It is NULL for the cause's own code and unknown relations. */
const char *key_frames_relation_words(enum cause_relation relation);
