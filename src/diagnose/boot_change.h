/*
 * Works out the boot options that add one kind of isolation. They keep the isolation that is in
 * force or saved for the next boot, and this kernel accepts them together. If no such options
 * exist, the change has an obstacle instead.
 */
#pragma once

#include "host/cmdline.h"

enum boot_obstacle {
	OBSTACLE_NONE,
	OBSTACLE_UNREADABLE, /* a present value is not understood, so it cannot be kept */
	OBSTACLE_VARIABLE,   /* a saved value comes from a variable that we cannot follow */
	OBSTACLE_OLD_KERNEL, /* isolcpus= would have a flag that the kernel may not know */
	OBSTACLE_OTHER_CPUS, /* the change would reach CPUs that nobody picked */
	OBSTACLE_PARTITION,  /* it would make a cpuset partition invalid */
	OBSTACLE_TOO_MANY,   /* it would leave too few CPUs for the rest of the machine */
	OBSTACLE_TOO_LONG,   /* the kernel would cut the command line short */
};

struct boot_request {
	enum cmdline_isolation isolation;
	const struct cpuset *cpus;
	unsigned flags;	   /* those that other findings add to isolcpus=, as ISOLATION_BIT */
	const char *saved; /* the options that the boot loader holds for the next boot */
	bool is_picked;	   /* the user named the CPUs */
	bool replaces_our_partition; /* the one that `tune` has made ends at the next boot */
	bool offloads_all;	     /* RCU offloads every CPU, as no option names any */
};

struct boot_change {
	enum cmdline_option_name own; /* the option that gives the isolation */
	bool is_tied;		      /* isolcpus= and nohz_full= must have the same list */
	struct boot_step {
		struct cmdline_option running;
		struct cmdline_option next;   /* at the next boot, if nothing more is done */
		struct cmdline_option wanted; /* not set if the change leaves this option alone */
		bool is_ignored;	      /* the kernel has dropped the running one */
	} steps[BOOT_NAMES];
	struct cpuset gained[ISOLATIONS];   /* beyond what is in force */
	struct cpuset restored[ISOLATIONS]; /* in force, but the saved options would end it */

	enum boot_obstacle obstacle;
	enum cmdline_isolation side_effect; /* what the other CPUs would get */
	struct cpuset affected;		    /* those other CPUs, or the partition's */
};

void boot_change_plan(struct boot_change *out, const struct host *host,
		      const struct boot_request *request);
/* Whether isolcpus= can safely be given the flag managed_irq. */
bool boot_takes_managed_irq(const struct host *host);
/* The CPUs that isolcpus=managed_irq is known to hold for. */
struct cpuset boot_managed_irq_cpus(const struct host *host);
/* Whether enough housekeeping CPUs are left if `cpus` are isolated too. */
bool boot_can_isolate(const struct host *host, const struct cpuset *cpus);
