/*
 * What this machine is, and how its CPUs are isolated.
 *
 * A CPU is "quiet" if quietcore must not disturb it. By default those are the CPUs that are
 * isolated or nohz_full; the agent's configuration can name others instead. The remaining online
 * CPUs are the housekeeping CPUs.
 */
#pragma once

#include "base/cpuset.h"

struct host_identity {
	char name[72];
	char kernel[72];
	char cpu_model[128];
	char cmdline[4096];
};

/* x86 only: the model of the CPU, as CPUID gives it. Elsewhere it is all zero. */
struct host_processor {
	char vendor[16];
	unsigned family, model;
};

struct host {
	const char *root; /* /sys and /proc are read under it; "" for this machine's own */
	struct host_identity identity;
	struct host_processor processor;
	struct cpuset present, online;
	struct cpuset isolated; /* from load balancing, by isolcpus= or a cpuset partition */
	struct cpuset isolated_at_boot, nohz_full;
	struct cpuset quiet;		   /* the online CPUs that must not be disturbed */
	const struct cpuset *chosen_quiet; /* replaces the default, unless NULL */
	bool has_nohz_full;		   /* the kernel is built with it */
	bool is_virtual;
	bool may_be_virtual; /* only x86 has a flag that settles this */
	bool has_steady_tsc; /* x86: it ticks at one rate in every power state */
};

int host_read(const char *root, struct host *out, struct error *err);
/* Makes `quiet` the quiet CPUs, in place of the default. It must outlive `host`, or be NULL. */
void host_choose_quiet(struct host *host, const struct cpuset *quiet);
/* Rereads which CPUs are online and which are quiet. True if either has changed. */
bool host_refresh(struct host *host);
struct cpuset host_online_now(const struct host *host);
bool host_is_online_now(const struct host *host, int cpu);
/*
 * A number that changes each time the CPU comes online. It is 0 while the CPU is offline. For a
 * moment after it changes, perf may still refuse the CPU with ENODEV. `known` is the caller's last
 * answer, or 0; while that still holds, the answer costs less.
 */
uint64_t host_cpu_generation(const struct host *host, int cpu, uint64_t known);

/* Fails with the reason if any of `cpus` is not online. */
int host_check_online(const struct host *host, const struct cpuset *cpus, struct error *err);
/* The hardware threads of `cpu`'s core, itself included. */
struct cpuset host_core_of(const struct host *host, int cpu);
/* Whether reading /proc/cpuinfo interrupts each CPU that is not nohz_full, for its frequency. */
bool host_cpuinfo_interrupts(const struct host *host);
/* Compare the kernel's version with major.minor. Both are false if the version is not known. */
bool host_kernel_is_before(const struct host *host, unsigned major, unsigned minor);
bool host_kernel_is_from(const struct host *host, unsigned major, unsigned minor);
