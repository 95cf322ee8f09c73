/* The identity of whatever can take a CPU: a thread, an interrupt, a softirq and so on. */
#pragma once

#include "host/tasks.h"

/* The kinds' names are released, in result files and in metrics. Their order means nothing. */
enum cause_kind {
	CAUSE_THREAD,
	CAUSE_IRQ,
	CAUSE_IPI,
	CAUSE_SOFTIRQ,
	CAUSE_NMI,
	CAUSE_THROTTLE,	   /* the thread was runnable while the CPU idled */
	CAUSE_UNEXPLAINED, /* no kernel event accounts for the time */
	CAUSE_UNKNOWN,	   /* the time was not traced, or its events were lost */
	CAUSE_OTHER,	   /* the sum of the smallest causes, when a table or a chain is full */
	CAUSE_WAKEUP,	   /* a step of a wake-up itself; see enum latency_step */
	CAUSE_KINDS,
	/* Only a result file from a later release has such a cause. It is no index of any array. */
	CAUSE_UNRECOGNISED = CAUSE_KINDS,
};
extern const char *const cause_kind_names[CAUSE_KINDS + 1]; /* ends with NULL */

#define CAUSE_NAME_SIZE 64 /* holds a thread's name with every byte escaped */

/* A thread is identified by its host tid, since its name may change. Other causes go by name. */
struct cause_id {
	enum cause_kind kind;
	bool is_quietcore; /* one of quietcore's own threads */
	bool is_workload;  /* a thread of the watched workload */
	bool is_device;	   /* a device interrupt, whose number is `irq` */
	int irq;
	struct task_ids task;
	char name[CAUSE_NAME_SIZE];
	/* While measuring: a thread's cgroup, as trace_sink's on_cgroup numbers it; 0 if not known.
	 */
	uint64_t cgroup_id;
	/* For CAUSE_UNRECOGNISED, the kind as the file writes it. The result owns the text. */
	const char *unrecognised_kind;
};

/* Marks an IPI's sender as a kernel thread. It makes the name too long for a user to imitate. */
#define KERNEL_SENDER_PREFIX "kernel thread "

/* Replaces the function address of a TLB shootdown, on kernels that do not trace IPI functions. */
#define FUNCTION_TLB_FLUSH 1

/* The id of a cause that is named after its kind, such as "unexplained". */
struct cause_id cause_id_of_kind(enum cause_kind kind);
/* The name of the id's kind. It may come from a file, so it is no safer to print than a name. */
const char *cause_id_kind_name(const struct cause_id *id);
/* Whether the id names one thread or handler, rather than a whole class of lost time. */
bool cause_id_is_specific(const struct cause_id *id);
bool cause_id_equal(const struct cause_id *a, const struct cause_id *b);
/* An order for sorting and searching. Groups of threads have no tid, and are ordered by name. */
int cause_id_compare(const struct cause_id *a, const struct cause_id *b);
/* Only the parts that survive a restart: no pid, no IRQ number, and no number of a kworker. */
struct cause_id cause_id_lasting(const struct cause_id *id);
/* The same, and without the number of the CPU in a name like "ksoftirqd/3". */
struct cause_id cause_id_on_any_cpu(const struct cause_id *id);
