/*
 * Finds the cgroup that says most about a thread's owner. Each cgroup's path is sent once, from
 * here, because the cgroup may be gone by the time the reader sees its id.
 */
#pragma once

#include "trace/bpf/ring.bpf.h"

struct {
	__uint(type, BPF_MAP_TYPE_RINGBUF);
	__uint(max_entries, RECORD_CGROUP_RING_BYTES);
} cgroup_paths SEC(".maps");

/* The ids whose paths were sent lately. It needs no lock, since a race only sends a path again. */
#define SENT_SET_BITS 11
__u64 sent_cgroups[1 << SENT_SET_BITS][4];

static __always_inline bool send_path(const struct cgroup *cgroup, __u64 id)
{
	struct record_cgroup *record = bpf_ringbuf_reserve(&cgroup_paths, sizeof(*record), 0);
	__u32 depth = cgroup->level;

	if (!record)
		return false;
	record->id = id;
	record->depth = depth;
#pragma nounroll
	for (__u32 i = 0; i < RECORD_CGROUP_DEPTH && i < depth; i++) {
		bpf_probe_read_kernel_str(record->names[i], RECORD_CGROUP_NAME_SIZE,
					  BPF_CORE_READ(cgroup, kn, name));
		cgroup = BPF_CORE_READ(cgroup, self.parent, cgroup);
	}
	bpf_ringbuf_submit(record, BPF_RB_NO_WAKEUP);
	return true;
}

/* The thread's cgroup for a controller, if that is on cgroup v1 and is not the root. */
#define V1_CGROUP(set, controller)                                                             \
	(bpf_core_enum_value_exists(enum cgroup_subsys_id, controller##_cgrp_id)               \
		 ? v1_cgroup(set,                                                              \
			     bpf_core_enum_value(enum cgroup_subsys_id, controller##_cgrp_id)) \
		 : NULL)

static __always_inline const struct cgroup *v1_cgroup(const struct css_set *set, __u64 controller)
{
	const struct cgroup_subsys_state *state = set->subsys[controller];
	const struct cgroup *cgroup = state ? state->cgroup : NULL;

	return cgroup && cgroup->level && cgroup->root->hierarchy_id ? cgroup : NULL;
}

/*
 * Where both versions are mounted, systemd keeps its units in v2, and leaves v1's cpuset and
 * freezer to Slurm and the container runtimes. Those know more than the unit of their daemon does.
 */
static __always_inline const struct cgroup *telling_cgroup(const struct css_set *set)
{
	const struct cgroup *v2 = set->dfl_cgrp;
	const struct cgroup *v1 = V1_CGROUP(set, cpuset) ?: V1_CGROUP(set, freezer);

	if (v1 || v2->level)
		return v1 ?: v2;
	return V1_CGROUP(set, pids) ?: V1_CGROUP(set, memory) ?: V1_CGROUP(set, cpu) ?: V1_CGROUP(set, devices) ?: v2;
}

/* Returns the id of the thread's cgroup, or 0 if the reader could not be told its path. */
static __noinline __u64 look_up_cgroup(const struct task_struct *task)
{
	const struct cgroup *cgroup = telling_cgroup(task->cgroups);
	__u64 id = cgroup->kn->id | (__u64)cgroup->root->hierarchy_id
					    << RECORD_CGROUP_HIERARCHY_SHIFT;
	__u64 *sent = sent_cgroups[id * 0x9e3779b97f4a7c15 >> (64 - SENT_SET_BITS)];

	if (sent[0] == id || sent[1] == id || sent[2] == id || sent[3] == id)
		return id;
	if (!send_path(cgroup, id))
		return 0;
	sent[3] = sent[2];
	sent[2] = sent[1];
	sent[1] = sent[0];
	sent[0] = id;
	return id;
}

/*
 * The id that cgroup_remember last found on this CPU, if that was for this thread, and else 0. The
 * cache keeps an interrupt from touching cold memory.
 */
static __always_inline __u64 cgroup_remembered(const volatile struct record_cpu *cpu,
					       const struct task_struct *task)
{
	bool is_current =
		cpu->cgroup_set == (__u64)task->cgroups && cpu->cgroup_tid == (__u32)task->pid;

	return is_current ? cpu->cgroup_id : 0;
}

/*
 * Call it before a record describes the thread. The verifier takes over a millisecond for this in
 * each program, so programs that are rare, or that follow an entry or a switch, go without it.
 */
static __always_inline void cgroup_remember(volatile struct record_cpu *cpu,
					    const struct task_struct *task)
{
	if (cgroup_remembered(cpu, task))
		return;
	cpu->cgroup_id = look_up_cgroup(task);
	cpu->cgroup_set = (__u64)task->cgroups;
	cpu->cgroup_tid = task->pid;
}

/* The same at a switch. The leaving thread holds its css_set, so an equal address is the same set.
 */
static __always_inline void cgroup_remember_next(volatile struct record_cpu *cpu,
						 const struct task_struct *previous,
						 const struct task_struct *next)
{
	if (next->cgroups == previous->cgroups && cgroup_remembered(cpu, previous))
		cpu->cgroup_tid = next->pid;
	else
		cgroup_remember(cpu, next);
}
