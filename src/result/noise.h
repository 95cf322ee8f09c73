/* What a noise measurement found: each CPU's gaps, their causes, and the watched threads. */
#pragma once

#include "host/cgroup.h"
#include "result/latency.h"
#include "result/stall.h"

#define NOISE_WORST_LIMIT 10
#define NOISE_CHAIN_LIMIT 8
#define NOISE_THREAD_LIMIT 256
/* A result's engine, when its CPUs were not all measured by the same one. */
#define NOISE_MIXED_ENGINES "mixed"

/* One cause's time within one gap, without the time of the interrupts nested in it. */
struct noise_link {
	struct cause_id id;
	uint64_t duration_ns;
	/*
	 * Of the first function that the cause ran, until that has a name. In a wake-up, whose own
	 * timer would mostly be first, it is the one that took most of the time, and leads by this.
	 */
	uint64_t address, address_lead_ns;
	char function[CAUSE_NAME_SIZE];
	/* Who woke, sent or raised the cause, or else who armed or queued that function. */
	char origin[CAUSE_NAME_SIZE];
	enum cause_relation relation;	   /* which of those; see noise_link_relation */
	const char *unrecognised_relation; /* as in struct cause_detail */
	/*
	 * The stacks of the cause and of its origin, or 0. Each is an id in the run's stack table
	 * while measuring, and then a position in the result's `gap_stacks` that counts from 1.
	 */
	uint64_t stack, origin_stack;
	bool is_at_sleep;    /* of `stack`, as in struct cause_stack */
	uint32_t stack_lead; /* while measuring: by how many samples `stack` is ahead */
};

/* A stretch of time in which something else had the CPU, or a wake-up (result/latency.h). */
struct noise_gap {
	uint64_t at_ns; /* from the start of the run */
	uint64_t duration_ns;
	struct noise_link *chain; /* in order of appearance; adds up to the duration */
	size_t chain_count;
	uint64_t unix_ns;  /* the start by the wall clock of that moment; 0 if not known */
	uint64_t steal_ns; /* the part of it that was steal time, as far as is known */
	struct latency_split wakeup;
	/* While measuring: the cgroup of the thread that lost the time, as in struct cause_id. */
	uint64_t victim_cgroup_id;
};

/* Gaps of at least `from_ns` and less than `to_ns`. */
struct noise_bucket {
	uint64_t from_ns, to_ns, count;
};

/* The wake-ups of a sleeping probe, or of a watched thread. Start from `{ 0 }`. */
struct noise_latency {
	uint64_t period_ns; /* 0 if the deadlines were not regular */
	uint64_t missed;    /* periods that had no wake-up of their own */
	uint64_t overruns;  /* see struct latency_split */
	uint64_t split;	    /* the wake-ups without any unknown time */
	struct latency_part_sums *parts;
	size_t part_count;
	bool ends_at_switch; /* a thread's return to user space was not seen, and is left out */

	/* A probe's wake-ups are its CPU's gaps, so there noise_cpu_latency has the rest. */
	uint64_t count, total_ns, min_ns, avg_ns, p50_ns, p99_ns, p999_ns, max_ns;
	struct cause_table causes;
	struct noise_gap *worst; /* longest first */
	size_t worst_count;
	struct noise_bucket *histogram;
	size_t histogram_count;
};

/* One step of the timeline. */
struct noise_step {
	uint64_t runtime_ns, noise_ns;
	uint64_t max_ns; /* the longest gap that began in this step */
	/* The cause that took the largest part of that gap. Its name is "" if the cause is not
	 * known. */
	struct cause_id leader;
};

/* A part of a CPU's unexplained time that comes at regular intervals. */
struct noise_train {
	uint64_t period_ns, count, total_ns;
};

/* An interrupt's count from /proc, for a run without tracing. */
struct noise_count {
	char name[CAUSE_NAME_SIZE];
	char label[16];
	bool is_soft;
	uint64_t count;
};

/* Why a value of a CPU is missing. `key` is the value's name in JSON. */
struct noise_absent {
	char key[32];
	char reason[256];
};

/* A kernel event around a recorded gap. */
struct noise_recorded_event {
	uint64_t at_ns;
	char type[32];
	struct cause_id id;
};

/* A thread that passive mode watched. */
struct noise_thread {
	struct task_ids ids;
	char name[CAUSE_NAME_SIZE];
	bool has_ended;
	bool is_unwatched; /* the thread stayed on unmeasured CPUs, so its sums mean nothing */
	int cpu;	   /* where the thread ran last */
	char policy[16];   /* "other", "fifo", "rr", "batch", "idle" or "deadline"; or "" */
	int priority;	   /* the real-time priority, or else the nice value */
	uint64_t run_ns;
	uint64_t noise_ns, count, max_ns; /* of the thread's own gaps */
	uint64_t wakeups, wakeup_ns, wakeup_max_ns;
	uint64_t migrations;
	uint64_t minor_faults, major_faults, fault_ns;
	char cgroup[OWNER_CGROUP_SIZE]; /* "" if it is not known */
	struct owner owner;
	struct stall_summary stalls;
	struct noise_latency latency; /* of its sleeps on timers */
};

/* A pinned or real-time thread that waited for its CPU while a measuring thread ran there. */
struct noise_delayed_thread {
	struct task_ids ids;
	char name[CAUSE_NAME_SIZE];
	int cpu;
	bool is_realtime, is_pinned, is_kernel;
	uint64_t count, total_ns, max_ns; /* of the measuring thread's time within those waits */
};

/* A value that may not be known. */
struct result_optional_double {
	double value;
	bool is_known;
};
#define OPTIONAL_DOUBLE(x) ((struct result_optional_double){ (x), true })

/* What may have slowed a CPU without taking its time: heat, power, its sibling and its cache. */
struct noise_contention {
	struct result_optional_double ipc, misses_per_kilo_instruction, frequency_hz, nominal_hz;
	struct result_optional_double thermal_throttles, thermal_throttle_ns, power_throttles;
	struct result_optional_double package_watts, package_limit_watts;
	/* From 0 to 1: the load of the busiest other SMT thread of the core. */
	struct result_optional_double sibling_busy;
	struct result_optional_double llc_bytes, memory_bytes_per_s;
	struct result_optional_double neighbours_llc_bytes, neighbours_memory_bytes_per_s;
	struct result_optional_double top_neighbour; /* the CPU with the most memory traffic */
};

/* What only an engine with a measuring thread knows of a CPU. */
struct noise_cpu_loop {
	double iteration_ns; /* the time from one clock read to the next */
	uint64_t blind_ns;   /* the thread's longest wait for the CPU between two periods */
};

/* What only passive mode knows of a CPU. */
struct noise_cpu_passive {
	char occupied[160];	 /* why the occupancy check chose passive mode for the CPU */
	uint64_t busy_ns;	 /* a watched thread was running or waiting */
	uint64_t thread_changes; /* how often another thread became the busiest, and was watched */
};

struct noise_cpu {
	int cpu;
	char engine[32];
	char not_measured[256]; /* the reason; if it is set, no value below is valid */
	uint64_t runtime_ns, noise_ns, count;
	uint64_t min_ns, p50_ns, p99_ns, p999_ns, max_ns;
	struct noise_cpu_loop loop;
	struct noise_cpu_passive passive;
	struct noise_latency latency;
	uint64_t lost_events; /* trace events; the time that they explain is CAUSE_UNKNOWN */
	uint64_t lost_gaps;   /* the stretch that held them is left out of the runtime */
	uint64_t smi_count, steal_ns;
	uint64_t unexplained_steal_ns; /* the part of the unexplained time that was steal time */
	char caveat[256];	       /* why a part of the run went unmeasured here */

	struct cause_table causes;
	struct noise_train *trains; /* largest first */
	size_t train_count;
	struct noise_gap *worst; /* longest first */
	size_t worst_count;
	struct noise_gap *gaps; /* in time order; only for a timeline or a recorded spike */
	size_t gap_count;
	struct noise_recorded_event *events;
	size_t event_count;
	struct noise_contention contention;
	struct noise_bucket *histogram; /* ascending, without the empty ones */
	size_t histogram_count;
	uint64_t step_ns;
	struct noise_step *timeline;
	size_t timeline_count;
	struct noise_count *interrupts; /* largest first */
	size_t interrupt_count;
	struct noise_absent *absent;
	size_t absent_count;
};

/* The measuring threads of a run. */
struct noise_loop {
	char priority[48];   /* as -P writes it */
	char preemption[16]; /* for sleeping probes: the kernel's model (host/preemption.h), or ""
			      */
	uint64_t period_ns;  /* of sleeping probes, even if every CPU was occupied; else 0 */
	/* The threads that had to wait for them: user threads first, and then by total time. */
	struct noise_delayed_thread *delayed;
	size_t delayed_count;
};

#define NOISE_CALLS_EXACT "exact"
#define NOISE_CALLS_SAMPLED "sampled"

/* Which stalls a run could see. */
struct noise_stall_sight {
	bool are_followed;
	bool has_sleeps; /* a wait for a lock could be told from a wait for work */
	char calls[16];	 /* how long system calls were seen: NOISE_CALLS_*, or "" for not at all */
	bool lacks_first_sleeps;	  /* those that began before the run */
	uint64_t longest_unclassified_ns; /* of a watched thread's sleeps whose reason is not known
					   */
};

/* The workload that passive mode watched. */
struct noise_workload {
	pid_t pid;			/* 0 for a cgroup, or for each CPU's busiest thread */
	char cgroup[OWNER_CGROUP_SIZE]; /* that was watched in place of a process, or "" */
	struct owner owner;		/* of that cgroup */
	bool has_ended;
	struct noise_thread *threads; /* most noise first */
	size_t thread_count;
	uint64_t threads_left_out;		 /* beyond NOISE_THREAD_LIMIT */
	uint64_t faults, major_faults, fault_ns; /* of all threads, including those left out */
	/* This can exceed every CPU's longest gap, which ends when any watched thread runs. */
	uint64_t longest_wait_ns;
	/* Wake-ups whose events are missing or on an untraced CPU, or those of too many threads. */
	uint64_t untimed_wakeups;
	uint64_t longest_wakeup_ns; /* of all threads, including those left out */
	char picked[128];   /* the names that --thread gave, with commas between them; or "" */
	char not_found[64]; /* while measuring: one of them that no thread had, or "" */
	struct noise_stall_sight sight;
	/* Only in a spike's file: the thread that it hit, if that is known, and the stall. */
	struct stall_party victim;
	struct stall spike;
};

/* Whether the user chose the workload, as a process or a cgroup. */
static inline bool noise_workload_is_named(const struct noise_workload *workload)
{
	return workload->pid || workload->cgroup[0];
}

struct noise_result {
	char engine[32];
	char clock[16]; /* the clock that the engine read */
	uint64_t threshold_ns;
	uint64_t gap_limit_ns,
		stall_limit_ns;	   /* for the counts of `over_limit`; 0 if there is none */
	uint64_t latency_limit_ns; /* while measuring: the same for the watched threads' wake-ups */
	uint64_t start_unix_ns, duration_ns;
	uint64_t throttled_ns;	   /* how long CPU quotas held the measuring threads back */
	struct cgroup_limit quota; /* the one that did so to a workload; "" if it is not known */
	bool was_interrupted;
	char abort_reason[200];	   /* why the run ended early; its end cannot be trusted */
	char not_traced[256];	   /* why causes are unknown, and how to get them; "" if traced */
	char trace_limit[320];	   /* what a limit on descriptors or locked memory has cost */
	char source[16];	   /* of the kernel's events: "bpf", "perf" or "tracefs"; or "" */
	char fallback_reason[256]; /* why the source is not BPF, unless the user chose it */
	char no_stacks[256];	  /* while measuring: which stacks cannot be taken and why, or "" */
	uint64_t stacks_above_ns; /* 0 if no stacks were asked for */
	uint64_t stacks_skipped;  /* stacks that were due, but exceeded the budget or the room */
	struct frames *gap_stacks; /* see struct noise_link */
	size_t gap_stack_count;
	struct noise_cpu *cpus; /* ascending */
	size_t cpu_count;
	struct noise_loop loop;
	struct noise_workload workload;
	struct owner_table *owner_table; /* until the run is closed; may be NULL */
};

/*
 * How to read the numbers of an engine. This is part of the file format, since a result names its
 * engines. An engine from a later release has none of these properties.
 */
struct noise_method {
	const char *engine;
	bool is_recognised;
	bool is_passive;	    /* the gaps are those of a real workload */
	bool skips_between_periods; /* the wait for the CPU before a period is not in the runtime */
	bool times_wakeups;	    /* each gap is a wake-up of a sleeping thread */
};

const struct noise_method *noise_method_of(const char *engine);

void noise_latency_free(struct noise_latency *latency);
/* Frees what the thread owns, and leaves that empty. */
void noise_thread_free(struct noise_thread *thread);
void noise_cpu_free(struct noise_cpu *cpu);
void noise_result_free(struct noise_result *result);
/* Sets the result's engine to that of its CPUs, or to NOISE_MIXED_ENGINES if theirs differ. */
void noise_result_name_engine(struct noise_result *result);
struct cpuset noise_result_cpus(const struct noise_result *result);
/* Frees each CPU's list of all gaps, and the stacks that only those gaps had. */
void noise_result_drop_gaps(struct noise_result *result);
/* The frames of a link's `stack` or `origin_stack` in a finished result; NULL if it has none. */
const struct frames *noise_result_gap_stack(const struct noise_result *result, uint64_t position);
/* NULL if the CPU was not part of the run. */
struct noise_cpu *noise_result_cpu(const struct noise_result *result, int cpu);

static inline bool noise_cpu_measured(const struct noise_cpu *cpu)
{
	return !cpu->not_measured[0];
}

/* Whether a part of the run is missing from a measured CPU's numbers. */
static inline bool noise_cpu_is_partial(const struct noise_cpu *cpu)
{
	return cpu->caveat[0] || cpu->lost_gaps;
}

static inline bool noise_cpu_is_passive(const struct noise_cpu *cpu)
{
	return noise_method_of(cpu->engine)->is_passive;
}

static inline bool noise_cpu_times_wakeups(const struct noise_cpu *cpu)
{
	return noise_method_of(cpu->engine)->times_wakeups;
}

/* The wake-ups of such a CPU. The lists still belong to the CPU. */
struct noise_latency noise_cpu_latency(const struct noise_cpu *cpu);
/* The watched thread with the longest wake-up, or NULL if none has slept on a timer. */
const struct noise_thread *noise_workload_latest_woken(const struct noise_workload *workload);
/* For qsort: the thread that has lost most comes first. */
int noise_thread_compare(const void *left, const void *right);
/* The watched thread with the longest stall, or NULL if none has had one. */
const struct noise_thread *noise_workload_most_stalled(const struct noise_workload *workload);
/* The highest position in `gap_stacks` that a stall of a finished result refers to, or 0. */
uint64_t noise_workload_last_stack(const struct noise_workload *workload);
/* The thread as a party to a stall. */
struct stall_party noise_thread_as_party(const struct noise_thread *thread);
/* Keeps the longest links in their order, and sums the rest in a last one. */
void noise_chain_shorten(struct noise_link *chain, size_t *count, size_t limit);
/* The thread that took most of the gap, or NULL if no thread took any. */
const struct noise_link *noise_gap_longest_thread(const struct noise_gap *gap);
/* Adds a copy of the gap to a list, longest first, if it is among the longest. 0 or -ENOMEM. */
int noise_gaps_keep_if_worst(struct noise_gap **worst, size_t *count, const struct noise_gap *gap);
void noise_gaps_free(struct noise_gap *gaps, size_t count);
/* The copy owns its chain, which is shortened to NOISE_CHAIN_LIMIT links. Returns -ENOMEM or 0. */
int noise_gap_duplicate(struct noise_gap *copy, const struct noise_gap *gap);
/* What the link's origin did. Older files do not say, and then the kind of cause does. */
enum cause_relation noise_link_relation(const struct noise_link *link);
/* The longest link of the chain, or NULL. */
const struct noise_link *noise_gap_leader(const struct noise_gap *gap);
/* The part of its runtime that a measured CPU lost, from 0 to 1. */
double noise_cpu_share(const struct noise_cpu *cpu);
/* Records why a value is missing. The first reason for a key stays. */
int noise_cpu_set_absent(struct noise_cpu *cpu, const char *key, const char *reason);
/* The reason that a value is missing, or NULL if it is there. */
const char *noise_cpu_absent(const struct noise_cpu *cpu, const char *key);
