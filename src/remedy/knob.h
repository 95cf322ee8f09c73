/*
 * The knobs: every setting of the machine that a remedy can change, as one row of a table. An
 * action (struct result_action) names a knob, one of its targets, and the value to give it. The
 * findings, the audit and `tune` all work from this table.
 *
 * To add a knob, add an id here and a row in knob_table.c. Its name is stored in results, so a
 * released name never changes.
 */
#pragma once

#include "host/host.h"

/* Files that the rules also read for themselves. */
#define KNOB_CPU_FOLDER "/sys/devices/system/cpu"
#define KNOB_HUGE_PAGES_FILE "/sys/kernel/mm/transparent_hugepage/enabled"
#define KNOB_WORKQUEUE_FILE "/sys/devices/virtual/workqueue/cpumask"
#define KNOB_NET_FOLDER "/sys/class/net/"

/* The longest time to leave an idle state that we accept on an isolated CPU. */
#define KNOB_IDLE_LATENCY_US 10
#define KNOB_STAT_INTERVAL_S 10

/*
 * A comment gives the knob's target. A knob without one exists once, and its target is "". `tune`
 * sets knobs in this order.
 */
enum knob_id {
	/* A CPU's number. Linux 6.12 refuses to change it once the CPU is in a partition. */
	KNOB_FAIR_SERVER,
	KNOB_CPUSET_CONTROLLER,
	KNOB_CPUSET,	     /* of CGROUP_QUIET; the value "" means that there is no such cgroup */
	KNOB_PROCESS_CGROUP, /* a process's id */
	KNOB_PARTITION,
	KNOB_THREAD_AFFINITY,  /* a thread's id */
	KNOB_PROCESS_AFFINITY, /* a process's id; all of its threads move */
	KNOB_UNIT_CPUS,	       /* a systemd unit's name; its AllowedCPUs= */
	KNOB_USER_UNIT_CPUS,   /* "USER/UNIT" */
	KNOB_UNIT_AFFINITY,    /* either of those; its CPUAffinity= */
	KNOB_DOCKER_CPUS,      /* a container's id */
	KNOB_PODMAN_CPUS,      /* a container's id */
	KNOB_VCPU_PIN,	       /* "DOMAIN/VCPU", both by number */
	KNOB_EMULATOR_PIN,     /* a libvirt domain's number */
	KNOB_IRQBALANCE_BAN,
	KNOB_DEFAULT_IRQ_AFFINITY,
	KNOB_IRQ_AFFINITY, /* an IRQ's number */
	KNOB_WORKQUEUE_MASK,
	KNOB_RPS_MASK, /* a receive queue, like "eth0/queues/rx-0" */
	KNOB_WATCHDOG_MASK,
	KNOB_WATCHDOG,
	KNOB_NMI_WATCHDOG,
	KNOB_STAT_INTERVAL,
	KNOB_TIMER_MIGRATION,
	KNOB_NUMA_BALANCING,
	KNOB_COMPACTION,
	KNOB_KSM,
	KNOB_HUGE_PAGES,
	KNOB_MACHINE_CHECK_POLL,
	KNOB_MACHINE_CHECK_IGNORE,
	KNOB_CLOCK_SOURCE,
	KNOB_IDLE_LATENCY, /* a CPU's number */
	KNOB_GOVERNOR,	   /* a CPU's number */
	KNOB_RT_THROTTLING,
	KNOB_CPU_ONLINE,  /* a CPU's number */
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

/* When `tune` sets a knob. */
enum knob_use {
	KNOB_NEVER_TUNED,
	KNOB_TUNED_BY_DEFAULT,
	KNOB_TUNED_BY_NAME,
	KNOB_TUNED_AS_STEP, /* as a step towards the knob that it `goes_with` */
};

/* Which targets `tune` gives a knob. */
enum knob_targets {
	KNOB_ONCE,
	KNOB_EACH_CPU,
	KNOB_EACH_SIBLING, /* the other SMT threads of the quiet CPUs' cores */
	KNOB_EACH_IRQ,
	KNOB_EACH_QUEUE,
	KNOB_EACH_TASK,
};

/* How a knob that is not a plain file is read and set. They work as knob_read and knob_write. */
struct knob_access {
	int (*read)(const struct host *host, const char *target, struct buf *out);
	int (*write)(const struct host *host, const char *target, const char *value,
		     struct error *err);
	/*
	 * NULL if writing the old value is enough. Otherwise this takes back whatever is left of a
	 * write, and may be repeated. It returns -EBUSY if someone else now depends on the change.
	 */
	int (*restore)(const struct host *host, const char *old_value, const char *new_value,
		       struct error *err);
};

struct knob {
	const char *name;
	enum knob_method method;
	/* A file or a sysctl: the path is `path`, then the target, then `path_end` if any. */
	const char *path, *path_end;
	/* If this file exists, it has what was last written, and `path` has other effects too. */
	const char *requested_path;
	const struct knob_access *access; /* NULL for a plain file */
	const char *taskset_flags;
	/*
	 * A manager's command, as blank-separated words. "%v" stands for the value, "%t" for the
	 * target, and "%o" for what comes before a slash in the target, which "%t" then lacks.
	 */
	const char *command;
	bool takes_list;    /* its value is a list of CPUs */
	bool takes_mask;    /* its value is a hexadecimal mask of CPUs */
	bool lists_choices; /* its file lists all values, with the present one in brackets */
	bool needs_reboot;
	/* What the change costs or risks, in sentences for the user. NULL if it is harmless. */
	const char *danger;

	enum knob_use use;
	enum knob_targets targets;
	/* The value for quiet CPUs. A knob that takes CPUs has none, and loses the quiet ones. */
	const char *quiet_value;
	/* Whether a value is at least as quiet as that. NULL if no other value is. */
	bool (*is_quiet_enough)(const char *value);
	/* The ids of the audit's checks that it mends. The first says which noise it removes. */
	const char *checks;
	const char *goes_with; /* the name of a knob with which a trial applies it, or NULL */
};

const struct knob *knob_get(enum knob_id id);
/* NULL if this release has no knob of that name. */
const struct knob *knob_find(const char *name);

enum knob_id knob_id_of(const struct knob *knob);

/* What its targets are called: "thread", "IRQ", "CPU". */
const char *knob_target_noun(const struct knob *knob);

/* Appends the path of a knob that is a file or a sysctl. */
void knob_add_path(const struct knob *knob, const char *target, struct buf *out);
/*
 * Replaces `out` with the present value of a boot option, or of a knob that has a path or an
 * access, in the form in which the knob is set. Returns -ENOENT if the target does not exist.
 */
int knob_read(const struct knob *knob, const struct host *host, const char *target,
	      struct buf *out);
int knob_write(const struct knob *knob, const struct host *host, const char *target,
	       const char *value, struct error *err);
/* Appends a sysctl's dotted name. */
void knob_add_sysctl_name(const struct knob *knob, struct buf *out);

bool knob_takes_cpus(const struct knob *knob);
bool knob_parse_cpus(const struct knob *knob, const char *value, struct cpuset *out);
void knob_format_cpus(const struct knob *knob, const struct cpuset *cpus, struct buf *out);
/* CPUs are compared as sets, and only those that are online, as the kernel may drop the others. */
bool knob_values_equal(const struct knob *knob, const struct host *host, const char *a,
		       const char *b);
/* Whether `value` is the knob's quiet value, or a quieter one. */
bool knob_is_quiet(const struct knob *knob, const char *value);
