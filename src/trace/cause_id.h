/* The identity of whatever can take a CPU: a thread, an interrupt, a softirq and so on. */
#pragma once

#include "host/tasks.h"

enum cause_kind {
	CAUSE_THREAD,
	CAUSE_IRQ,
	CAUSE_IPI,
	CAUSE_SOFTIRQ,
	CAUSE_NMI,
	CAUSE_THROTTLE,	   /* runnable while the CPU idled */
	CAUSE_UNEXPLAINED, /* nothing in the kernel accounts for it */
	CAUSE_UNKNOWN,	   /* not traced, or the events were lost */
	CAUSE_OTHER,	   /* the smallest causes, past CAUSE_LIMIT */
	CAUSE_KINDS,
};
extern const char *const cause_kind_names[CAUSE_KINDS + 1]; /* ends with NULL */

#define CAUSE_NAME_SIZE 64 /* holds a thread's name with every byte escaped */

/* A thread is identified by its host tid, as its name may change; all else by name. */
struct cause_id {
	enum cause_kind kind;
	bool is_quietcore; /* a thread of ours */
	bool is_workload;  /* one of the watched workload */
	bool is_device;	   /* `irq` is its number */
	int irq;
	struct task_ids task;
	char name[CAUSE_NAME_SIZE];
};

/* Marks a sender as one of the kernel's. It makes the name too long for any user to copy. */
#define KERNEL_SENDER_PREFIX "kernel thread "

/* Stands for the function of a TLB shootdown, on kernels that do not trace IPI functions. */
#define FUNCTION_TLB_FLUSH 1

struct cause_id cause_id_of_kind(enum cause_kind kind);
bool cause_id_equal(const struct cause_id *a, const struct cause_id *b);
