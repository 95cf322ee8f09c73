/*
 * A *wake-up* runs from a timer's deadline until the thread that slept on the timer is back in its
 * own code. Its length is its *latency*. These are the parts into which every wake-up is split.
 */
#pragma once

#include "trace/cause_id.h"

/* The parts' names are released. They are listed in the order in which they come. */
enum latency_part {
	LATENCY_SLACK,	     /* the kernel was allowed to fire the timer this much later */
	LATENCY_IRQ_DELAY,   /* until the timer's interrupt began */
	LATENCY_IRQ_HANDLER, /* that interrupt, and the softirq that expired the timer, if any */
	LATENCY_IDLE_EXIT,   /* from then on, while the CPU was still in its idle thread */
	LATENCY_BLOCKING_THREAD, /* or in any other thread */
	LATENCY_INTERFERENCE,	 /* other interrupts and softirqs */
	LATENCY_RETURN_TO_USER,	 /* from the switch to the sleeper until it left the kernel */
	LATENCY_UNKNOWN,	 /* it was not traced, or its events were lost */
	LATENCY_PARTS,
	LATENCY_UNRECOGNISED = LATENCY_PARTS, /* only in a file from a later release */
};
extern const char *const latency_part_names[LATENCY_PARTS + 1]; /* ends with NULL */
/* The same in words, such as "IRQ delay". */
extern const char *const latency_part_words[LATENCY_PARTS];

/* The steps of a wake-up in which no thread or handler is to blame. Each is a CAUSE_WAKEUP. */
enum latency_step {
	LATENCY_STEP_SLACK,
	LATENCY_STEP_LATE_IRQ, /* on a busy CPU */
	LATENCY_STEP_LATE_IRQ_IN_IDLE,
	LATENCY_STEP_IDLE_EXIT,
	/* The first of a blocking thread's time, which goes to leaving the interrupt, and to the
	 * scheduler. */
	LATENCY_STEP_SWITCH,
	LATENCY_STEP_RETURN,
	LATENCY_STEPS,
};

struct cause_id latency_step_cause(enum latency_step step);
bool latency_step_is(enum latency_step step, const struct cause_id *id);

/* One wake-up. It is all zero for a gap that is no wake-up. */
struct latency_split {
	uint64_t part_ns[LATENCY_PARTS]; /* they add up to its length */
	/* From the deadline to the timer's callback, and to the switch. Each is 0 if not seen. */
	uint64_t irq_ns, thread_ns;
	/* The part of `blocking_thread` in which a less urgent thread kept a real-time one waiting.
	 */
	uint64_t unpreempted_ns;
	/* Only while measuring: the first other thread that ran. Its id is 0 if none did. */
	pid_t interrupted_tid;
	char interrupted_name[TASK_NAME_SIZE];
	bool is_from_idle;
	bool is_overrun; /* the deadline passed before the thread had fallen asleep */
};

bool latency_split_is_set(const struct latency_split *split);

/* One part over all wake-ups, including those in which it was 0. */
struct latency_part_sums {
	enum latency_part part;
	const char *unrecognised_name; /* the file's word for it, which the result owns */
	uint64_t total_ns, p50_ns, p99_ns, p999_ns, max_ns;
};

/* The name may come from a file, so it is no safer to print than a thread's. */
const char *latency_part_label(const struct latency_part_sums *sums);
