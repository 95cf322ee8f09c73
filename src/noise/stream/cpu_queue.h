/*
 * A queue for each CPU that an engine measures. The engine's marks and the kernel's events wait in
 * it until they can be attributed in time order.
 */
#pragma once

#include "noise/attribution/attribution.h"
#include "trace/reorder_queue.h"
#include "trace/targets.h"

struct cpu_queue {
	int cpu;
	struct noise_cpu *result;
	struct attribution *attribution;
	/* The engine sets this, and so promises to add no older event. */
	uint64_t watermark_ns;
	uint64_t flushed_ns;	   /* the events up to this time have been attributed */
	struct task_ids *measurer; /* the measuring thread, as in struct trace_target */
	/* Passive mode: the thread to watch while it is active. Either of its numbers may be 0. */
	struct task_ids preferred;
	/* It gets the events too, unless it is NULL. The engine owns it. */
	struct delayed_threads *delayed;

	struct reorder_queue waiting;
	bool is_dropping;
};

struct cpu_queues {
	struct cpu_queue *queues; /* in the order of `targets.list` */
	size_t count;
	struct trace_targets targets;
	struct fork_table *fork_table;
	struct owner_table *owner_table; /* the result's; may be NULL */
	size_t peak_count;		 /* the most events that one queue held at the last flush */
	int error;			 /* private: the first, for cpu_queues_flush to return */
};

/* Makes a queue for each CPU of `result` that the named engine is to measure. 0 or -ENOMEM. */
int cpu_queues_init(struct cpu_queues *out, struct noise_result *result, const char *engine,
		    const struct noise_observer *observer);
/* Accepts a zeroed one. */
void cpu_queues_free(struct cpu_queues *queues);

/* NULL if the CPU has no queue. */
static inline struct cpu_queue *cpu_queues_find(const struct cpu_queues *queues, int64_t cpu)
{
	const struct trace_target *target = trace_targets_find(&queues->targets, cpu);

	return target ? &queues->queues[target - queues->targets.list] : NULL;
}

/*
 * A full queue drops the kernel's events, and counts them as lost. If memory runs out, the next
 * flush fails.
 */
void cpu_queues_push(struct cpu_queues *queues, struct cpu_queue *queue,
		     const struct trace_event *event);
/* Pushes an event that has only a type and a time. */
void cpu_queues_mark(struct cpu_queues *queues, struct cpu_queue *queue, enum trace_event_type type,
		     uint64_t time_ns);
/* Adds to a CPU's count of lost events. A CPU without a queue is ignored. */
void cpu_queues_count_loss(struct cpu_queues *queues, int cpu, uint64_t count);
/* Remembers the parent of the new thread in a TRACE_FORK. */
void cpu_queues_note_fork(struct cpu_queues *queues, const struct trace_event *event);
/* Makes the cause of every gap unknown, and puts the reason in the result. 0 or -ENOMEM. */
int cpu_queues_go_untraced(struct cpu_queues *queues, struct noise_result *result,
			   const char *reason);
/*
 * Attributes the events up to each queue's watermark, but none after `end_ns`. Returns -ENOMEM if
 * any event so far could not be queued.
 */
int cpu_queues_flush(struct cpu_queues *queues, uint64_t end_ns);
