/*
 * The kernel's types, with only the members that are read. libbpf finds each member's real place
 * when it loads the programs. A type with a suffix after three underscores is another view of the
 * same type, for members that only some kernels have.
 */
#pragma once

#include <linux/bpf.h>
#include <stdbool.h>

#include <bpf/bpf_core_read.h>
#include <bpf/bpf_helpers.h>

#define PF_KTHREAD 0x00200000

#pragma clang attribute push(__attribute__((preserve_access_index)), apply_to = record)

struct kernfs_node {
	const char *name;
	__u64 id;
};

struct cgroup_root {
	int hierarchy_id;
};

struct cgroup_subsys_state {
	struct cgroup *cgroup;
	struct cgroup_subsys_state *parent;
};

struct cgroup {
	struct cgroup_subsys_state self;
	int level;
	struct kernfs_node *kn;
	struct cgroup_root *root;
};

struct css_set {
	struct cgroup_subsys_state *subsys[1];
	struct cgroup *dfl_cgrp;
};

struct upid {
	int nr;
	struct pid_namespace *ns;
};

struct pid {
	unsigned int level;
	struct upid numbers[1];
};

struct rq {
	int cpu;
};

struct cfs_rq {
	struct rq *rq;
};

struct sched_entity {
	struct cfs_rq *cfs_rq;
};

struct thread_info {
	__u32 cpu;	     /* from Linux 5.16 */
	__u64 preempt_count; /* on arm64 */
};

struct task_struct {
	struct thread_info thread_info;
	unsigned int __state; /* from Linux 5.14 */
	unsigned int flags;
	int prio;
	struct sched_entity se;
	int pid, tgid;
	struct task_struct *group_leader;
	struct pid *thread_pid;
	char comm[16];
	struct css_set *cgroups;
	int softirq_disable_cnt; /* with PREEMPT_RT */
};

struct task_struct___old {
	long state;
	unsigned int cpu;
};

struct irqaction {
	const char *name;
};

#pragma clang attribute pop

enum cgroup_subsys_id {
	cpuset_cgrp_id,
	cpu_cgrp_id,
	memory_cgrp_id,
	devices_cgrp_id,
	freezer_cgrp_id,
	pids_cgrp_id,
};

/* A tracepoint's argument that is a pointer to a struct. */
#define POINTER_ARGUMENT(arguments, index) (((void **)(arguments))[index])

/* A tracepoint's argument that points to a function or to text. The verifier refuses a plain load.
 */
static __always_inline const void *untyped_argument(const __u64 *arguments, int index)
{
	const void *value = NULL;

	bpf_probe_read_kernel(&value, sizeof(value), arguments + index);
	return value;
}
