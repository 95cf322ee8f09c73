/*
 * Threads, as /proc shows them. A thread has up to two ids. Trace events carry its id on the host.
 * Its id in our PID namespace may differ, and a thread outside that namespace has none.
 */
#pragma once

#include "base/cpuset.h"

#define TASK_NAME_SIZE 16

struct task_ids {
	pid_t host_tid;
	pid_t pid, tid; /* in our PID namespace; 0 if the thread has none there */
};

/* The id that a report gives a thread: the one in our PID namespace, or else the host's. */
static inline pid_t task_shown_tid(const struct task_ids *ids)
{
	return ids->tid ?: ids->host_tid;
}

/* Which of the two kinds of id the /proc under a root uses. It may use neither, or both. */
struct task_view {
	const char *root;
	bool has_our_ids;
	bool has_host_ids;
	bool in_pid_namespace;
	pid_t our_id; /* of this process in that /proc; 0 if it is not there */
};

struct task {
	char name[TASK_NAME_SIZE];
	char state;
	pid_t parent;
	int cpu;	   /* the one it last ran on */
	uint64_t start_ns; /* on CLOCK_BOOTTIME */
	bool is_kernel;
	bool is_realtime; /* SCHED_FIFO or SCHED_RR */
	bool is_deadline;
	bool is_exiting;
	bool is_bound;	 /* the kernel refuses to change its affinity */
	uint64_t run_ns; /* in steps of 10 ms */

	/* Only task_read fills these in. */
	struct cpuset affinity;
	pid_t process;
	uid_t uid;
	uint64_t sleeps, preemptions;
};

/* Whether a thread runs the handler of an IRQ. The kernel keeps it on the CPU of that IRQ. */
static inline bool task_is_irq_thread(const char *name, bool is_kernel)
{
	return is_kernel && str_after(name, "irq/");
}

struct task_view task_view_read(const char *root);
/* The id under which the view's /proc knows a thread, or 0. */
pid_t task_view_id(const struct task_view *view, const struct task_ids *ids);

/* `id` comes from task_view_id. False if the thread is gone. */
bool task_read_name(const struct task_view *view, pid_t id, char name[TASK_NAME_SIZE],
		    bool *is_kernel);
/* Whether the thread has begun to exit, or is gone. */
bool task_is_exiting(const struct task_view *view, pid_t id);
/* The process of a thread, or 0. */
pid_t task_read_process(const struct task_view *view, pid_t id);
bool task_read(const struct task_view *view, pid_t id, struct task *out);

/* The thread's exact run time from schedstat, or `task->run_ns` if the kernel lacks that file. */
uint64_t task_read_run_ns(const struct task_view *view, pid_t id, const struct task *task);
/* Appends the command line, with blanks between its arguments. Any user can choose this text. */
void task_read_command(const struct task_view *view, pid_t id, struct buf *out);

typedef void task_visitor(void *context, pid_t id, const struct task *task);
/* Visit every thread that /proc shows, or only each process, which is faster. */
void task_for_each(const struct task_view *view, task_visitor *visit, void *context);
void task_for_each_process(const struct task_view *view, task_visitor *visit, void *context);
/* A process of root that has this name, or 0. Any user can give a process any name. */
pid_t task_find_daemon(const struct task_view *view, const char *name);
/* Visits every thread of a process and of its descendants. */
void task_for_each_in_tree(const struct task_view *view, pid_t pid,
			   void (*visit)(void *context, pid_t pid, pid_t id,
					 const struct task *task),
			   void *context);
