/* The irqbalance daemon, and the CPUs to which it must not move IRQs. */
#pragma once

#include "host/host.h"
#include "host/tasks.h"

/* The mask wins whenever it is not empty. Either one replaces the default ban. */
#define IRQBALANCE_MASK "IRQBALANCE_BANNED_CPUS"
#define IRQBALANCE_LIST "IRQBALANCE_BANNED_CPULIST"

struct irqbalance_ban {
	bool is_set;	  /* by a variable; the default is the CPUs of isolcpus and nohz_full */
	bool is_mask;	  /* that variable is the mask */
	bool is_doubtful; /* its value is empty or malformed */
	struct cpuset certain;	/* banned by every version of irqbalance */
	struct cpuset possible; /* banned by some version, or meant to be */
};

struct irqbalance {
	pid_t id; /* in the /proc under the root */
	bool is_running;
	bool has_socket; /* it has answered there, so `running.certain` is its own word */
	bool is_hidden;	 /* its environment cannot be read, so `running` is not known */
	bool has_list;	 /* before version 1.8, there is only the mask */
	struct irqbalance_ban running;
	const char *file;	     /* that sets its environment, or NULL */
	struct irqbalance_ban saved; /* what that file holds for the next start */
};

/* Whether a ban must be given as the mask, because the list would be unknown or overridden. */
static inline bool irqbalance_needs_mask(const struct irqbalance *daemon)
{
	return !daemon->has_list || daemon->running.is_mask || daemon->saved.is_mask;
}

/* Only a lack of memory fails. */
int irqbalance_read(const struct host *host, const struct task_view *tasks, struct irqbalance *out);
