/*
 * The knobs: every setting of the machine that a remedy can change, as one row of a table. An
 * action (struct result_action) names a knob, one of its targets, and the value to give it.
 *
 * To add a knob, add an id here and a row in knob.c. Its name is stored in results, so a released
 * name never changes.
 */
#pragma once

#include "host/host.h"

/* Files that the rules also read for themselves. */
#define KNOB_CPU_FOLDER "/sys/devices/system/cpu"
#define KNOB_HUGE_PAGES_FILE "/sys/kernel/mm/transparent_hugepage/enabled"
#define KNOB_WORKQUEUE_FILE "/sys/devices/virtual/workqueue/cpumask"
#define KNOB_NET_FOLDER "/sys/class/net/"

/* A comment gives the knob's target. A knob without one exists once, and its target is "". */
enum knob_id {
	KNOB_THREAD_AFFINITY,  /* a thread's id */
	KNOB_PROCESS_AFFINITY, /* a process's id; all of its threads move */
	KNOB_UNIT_CPUS,	       /* a systemd unit's name; its AllowedCPUs= */
	KNOB_USER_UNIT_CPUS,   /* "USER/UNIT" */
	KNOB_UNIT_AFFINITY,    /* either of those; its CPUAffinity= */
	KNOB_DOCKER_CPUS,      /* a container's id */
	KNOB_PODMAN_CPUS,      /* a container's id */
	KNOB_VCPU_PIN,	       /* "DOMAIN/VCPU", both by number */
	KNOB_EMULATOR_PIN,     /* a libvirt domain's number */
	KNOB_IRQ_AFFINITY,     /* an IRQ's number */
	KNOB_IRQBALANCE_BAN,
	KNOB_WORKQUEUE_MASK,
	KNOB_RPS_MASK, /* a receive queue, like "eth0/queues/rx-0" */
	KNOB_WATCHDOG_MASK,
	KNOB_WATCHDOG,
	KNOB_NMI_WATCHDOG,
	KNOB_STAT_INTERVAL,
	KNOB_TIMER_MIGRATION,
	KNOB_NUMA_BALANCING,
	KNOB_COMPACTION,
	KNOB_HUGE_PAGES,
	KNOB_CLOCK_SOURCE,
	KNOB_IDLE_LATENCY, /* a CPU's number */
	KNOB_GOVERNOR,	   /* a CPU's number */
	KNOB_CPU_ONLINE,   /* a CPU's number */
	KNOB_RT_THROTTLING,
	KNOB_FAIR_SERVER, /* a CPU's number */
	KNOB_BOOT_OPTION, /* an option's name; the value "" means that the option is not given */
	KNOBS,
};

/* How a knob is set, and so how an action on it is shown as a command. */
enum knob_method {
	KNOB_BY_FILE,
	KNOB_BY_SYSCTL,
	KNOB_BY_TASKSET,
	KNOB_BY_MANAGER, /* through the tool that manages a unit, container or virtual machine */
	KNOB_BY_BOOT_LOADER,
	KNOB_BY_HAND, /* no command does it, so the remedy's sentences say how */
};

struct knob {
	const char *name;
	enum knob_method method;
	/* A file or a sysctl: the path is `path`, then the target, then `path_end` if any. */
	const char *path, *path_end;
	const char *taskset_flags;
	/*
	 * A manager's command, as blank-separated words. "%v" stands for the value, "%t" for the
	 * target, and "%o" for what comes before a slash in the target, which "%t" then lacks.
	 */
	const char *command;
	bool takes_mask;    /* it takes CPUs as a hexadecimal mask, and not as a list */
	bool lists_choices; /* its file lists all values, with the present one in brackets */
	bool needs_reboot;
	/* What the change costs or risks, in sentences for the user. NULL if it is harmless. */
	const char *danger;
};

const struct knob *knob_get(enum knob_id id);
/* NULL if this release has no knob of that name. */
const struct knob *knob_find(const char *name);

/* Appends the path of a knob that is a file or a sysctl. */
void knob_add_path(const struct knob *knob, const char *target, struct buf *out);
/*
 * Replaces `out` with the present value of a file, a sysctl or a boot option, in the form in which
 * the knob is set. Returns 0 or a negated errno.
 */
int knob_read(const struct knob *knob, const struct host *host, const char *target,
	      struct buf *out);
