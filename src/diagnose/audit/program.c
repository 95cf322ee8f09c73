/* The audit's rules for how a program has set itself up. */

#include <string.h>

#include "base/kfile.h"
#include "diagnose/audit/rules.h"
#include "host/cgroup.h"

#define NODE_FOLDER "/sys/devices/system/node"
#define NODE_LIMIT 1024
/* A smaller slack is lost in the time that a wake-up takes anyway. */
#define SLACK_LIMIT_NS 1000
/* Memory counts as locked, or as local, if at most one part in so many is not. */
#define STRAY_ONE_IN 10

struct program_listing {
	struct audit_program *program;
	const struct host *host;
	const struct task_view *tasks;
	const struct cpuset *audited;
	size_t critical_count;
	int rc;
};

/* A thread that may use every ordinary CPU, and no other, has only inherited that. */
static bool is_pinned(const struct host *host, const struct task *task)
{
	struct cpuset usable = cpuset_common(&task->affinity, &host->online);
	struct cpuset ordinary = cpuset_minus(&host->online, &host->quiet);

	return !cpuset_overlaps(&usable, &ordinary) ||
	       isolation_plan_is_pinned(host, &task->affinity);
}

static bool is_within(const struct task *task, const struct host *host, const struct cpuset *cpus)
{
	struct cpuset outside = cpuset_minus(&host->online, cpus);

	return !cpuset_overlaps(&task->affinity, &outside);
}

static void list_thread(void *context, pid_t pid, pid_t id, UNUSED const struct task *listed)
{
	struct program_listing *listing = context;
	struct audit_program *program = listing->program;
	const struct host *host = listing->host;
	const struct cpuset *audited =
		cpuset_is_empty(listing->audited) ? &host->quiet : listing->audited;
	struct task task;

	if (pid == listing->tasks->our_id || !task_read(listing->tasks, id, &task))
		return;

	struct audit_program_thread *thread = ARRAY_PUSH(program->threads, program->count);
	if (!thread) {
		listing->rc = -ENOMEM;
		return;
	}
	thread->id = id;
	thread->process = pid;
	thread->is_critical = task.is_realtime || task.is_deadline ||
			      (cpuset_is_empty(audited) ? is_pinned(host, &task)
							: is_within(&task, host, audited));
	listing->critical_count += thread->is_critical;
	if (thread->is_critical && is_pinned(host, &task))
		program->pinned = cpuset_union(&program->pinned, &task.affinity);
}

static int compare_threads(const void *left, const void *right)
{
	const struct audit_program_thread *a = left, *b = right;

	return COMPARE(a->id, b->id);
}

int audit_program_read(struct audit_program *out, const struct host *host,
		       const struct task_view *tasks, pid_t pid, const struct cpuset *audited)
{
	struct program_listing listing = { out, host, tasks, audited };

	out->pid = pid;
	task_for_each_in_tree(tasks, pid, list_thread, &listing);
	ARRAY_SORT(out->threads, out->count, compare_threads);
	out->pinned = cpuset_common(&out->pinned, &host->online);
	FOR_EACH(thread, out->threads, out->count)
		thread->is_critical |= !listing.critical_count;
	return listing.rc;
}

void audit_program_free(struct audit_program *program)
{
	free(program->threads);
	*program = (struct audit_program){ 0 };
}

bool audit_program_has(const struct audit_program *program, pid_t id)
{
	const struct audit_program_thread key = { id };

	return program && program->count &&
	       bsearch(&key, program->threads, program->count, sizeof(key), compare_threads);
}

/* Whether a critical thread fails a rule. */
typedef bool thread_test(struct audit_inspection *inspection, pid_t id, const struct task *task,
			 void *context);

static void find_threads(struct audit_inspection *inspection, thread_test *fails, void *context,
			 struct audit_offenders *out)
{
	const struct audit_program *program = inspection->program;
	size_t seen = 0;
	struct task task;
	char label[64];

	FOR_EACH(thread, program->threads, program->count) {
		if (!thread->is_critical ||
		    !task_read(inspection->draft.context->tasks, thread->id, &task))
			continue;
		seen++;
		STR_FORMAT(label, "\"%s\" (%d)", task.name, thread->id);
		if (fails(inspection, thread->id, &task, context))
			audit_offenders_add(out, &task.affinity, label);
	}
	if (!seen)
		audit_cannot_read(inspection, "the program, which has ended,");
}

/* Adds "LEAD: NAMES." to the evidence, if there are any. */
static bool state(struct draft *draft, const char *lead, const struct audit_offenders *offenders)
{
	if (offenders->count)
		draft_evidence(draft, "%s: %s.", lead, draft_text(draft, &offenders->names));
	return offenders->count;
}

/* The kernel refuses to pin a deadline thread. */
static bool roams(struct audit_inspection *inspection, UNUSED pid_t id, const struct task *task,
		  UNUSED void *context)
{
	const struct host *host = inspection->draft.host;
	const struct cpuset *audited = &inspection->candidate.cpus;

	if (task->is_deadline)
		return false;
	return cpuset_is_empty(audited) ? !is_pinned(host, task) : !is_within(task, host, audited);
}

static bool is_unbalanced(struct audit_inspection *inspection, UNUSED pid_t id,
			  const struct task *task, UNUSED void *context)
{
	const struct host *host = inspection->draft.host;
	struct cpuset usable = cpuset_common(&task->affinity, &host->online);

	return cpuset_count(&usable) > 1 && is_within(task, host, &host->isolated);
}

/* `context` has the CPUs on which a thread of the program has been seen runnable. */
static bool shares_its_cpu(struct audit_inspection *inspection, UNUSED pid_t id,
			   const struct task *task, void *context)
{
	struct cpuset *taken = context, only = cpuset_of(task->cpu);

	if (task->state != 'R' || !is_within(task, inspection->draft.host, &only))
		return false;

	bool is_taken = cpuset_has(taken, task->cpu);
	cpuset_add(taken, task->cpu);
	return is_taken;
}

void audit_program_pins(struct audit_inspection *inspection)
{
	AUTO_OFFENDERS struct audit_offenders roaming = { 0 }, unbalanced = { 0 }, sharing = { 0 };
	struct draft *draft = &inspection->draft;
	struct cpuset taken = { 0 };
	char lead[160];

	find_threads(inspection, roams, NULL, &roaming);
	find_threads(inspection, is_unbalanced, NULL, &unbalanced);
	find_threads(inspection, shares_its_cpu, &taken, &sharing);
	STR_FORMAT(lead, "These threads of the program are not pinned to %s",
		   cpuset_is_empty(&draft->candidate->cpus) ? "any CPU" : draft->where.text);

	bool has_failed = state(draft, lead, &roaming);
	has_failed |=
		state(draft,
		      "These threads may use several isolated CPUs, but the scheduler will not "
		      "spread them there",
		      &unbalanced);
	has_failed |= state(draft,
			    "These threads are pinned to a CPU on which another of the program's "
			    "threads is runnable too",
			    &sharing);
	if (has_failed)
		draft_remedy(draft,
			     "Pin each latency-critical thread to a quiet CPU of its own, with "
			     "pthread_setaffinity_np or taskset -pc.");
}

/* Nothing competes with a thread on an isolated CPU, so its policy does not matter there. */
static bool can_be_outranked(struct audit_inspection *inspection, UNUSED pid_t id,
			     const struct task *task, UNUSED void *context)
{
	const struct host *host = inspection->draft.host;

	return !task->is_realtime && !task->is_deadline && !is_within(task, host, &host->isolated);
}

void audit_program_policy(struct audit_inspection *inspection)
{
	AUTO_OFFENDERS struct audit_offenders threads = { 0 };
	struct draft *draft = &inspection->draft;

	find_threads(inspection, can_be_outranked, NULL, &threads);
	if (state(draft,
		  "These threads have no real-time policy and their CPUs are not isolated, so any "
		  "other thread can make them wait",
		  &threads))
		draft_remedy(draft,
			     "Isolate their CPUs. A thread that sleeps between short bursts of "
			     "work can have SCHED_FIFO instead. Do not give that to a thread "
			     "that never sleeps, as it would starve the kernel's own threads.");
}

/* Whether it is the first of its process to come here. `context` has the one before. */
static bool starts_process(const struct task *task, void *context)
{
	pid_t *previous = context;
	bool is_first = *previous != task->process;

	*previous = task->process;
	return is_first;
}

static uint64_t number_at(const char *text)
{
	uint64_t number;

	return text && scan_u64(&text, &number) ? number : 0;
}

/*
 * VmLck also counts the pages that locked mappings have not touched, so it can only prove that
 * memory is not locked. smaps_rollup is exact, but the kernel walks the page tables for it.
 */
static bool has_unlocked_memory(struct audit_inspection *inspection, pid_t id,
				const struct task *task, void *context)
{
	static const struct {
		const char *file, *resident, *locked;
	} sources[] = { { "status", "VmRSS", "VmLck" }, { "smaps_rollup", "Pss", "Locked" } };
	AUTO_BUF struct buf text = { 0 };

	if (!starts_process(task, context))
		return false;
	FOR_EACH(source, sources, ARRAY_SIZE(sources)) {
		kfile_read(inspection->draft.host->root, &text, "/proc/%d/task/%d/%s", id, id,
			   source->file);

		const char *resident = kfile_find_key(buf_str(&text), source->resident);
		uint64_t resident_kb = number_at(resident);
		if (!resident)
			audit_cannot_read(inspection, "the program's memory");
		if (number_at(kfile_find_key(buf_str(&text), source->locked)) <
		    resident_kb - resident_kb / STRAY_ONE_IN)
			return true;
	}
	return false;
}

void audit_program_memory_lock(struct audit_inspection *inspection)
{
	AUTO_OFFENDERS struct audit_offenders threads = { 0 };
	struct draft *draft = &inspection->draft;
	pid_t previous = 0;

	find_threads(inspection, has_unlocked_memory, &previous, &threads);
	if (state(draft,
		  "The memory of these threads is not locked, so the kernel may take pages away, "
		  "and they then wait for a page fault",
		  &threads))
		draft_remedy(draft,
			     "Call mlockall(MCL_CURRENT | MCL_FUTURE) at the start. That needs "
			     "RLIMIT_MEMLOCK (LimitMEMLOCK= in a unit), and memory for all "
			     "that the program maps.");
}

/* The kernel gives a real-time thread no slack. `context` gets the largest. */
static bool has_slack(struct audit_inspection *inspection, pid_t id, const struct task *task,
		      void *context)
{
	int64_t *largest_ns = context, slack_ns;

	if (task->is_realtime || task->is_deadline)
		return false;
	if (kfile_number(inspection->draft.host->root, &slack_ns, "/proc/%d/timerslack_ns", id) <
	    0) {
		audit_cannot_read(inspection, "timerslack_ns, which needs CAP_SYS_NICE,");
		return false;
	}
	*largest_ns = MAX(*largest_ns, slack_ns);
	return slack_ns > SLACK_LIMIT_NS;
}

void audit_program_timer_slack(struct audit_inspection *inspection)
{
	AUTO_OFFENDERS struct audit_offenders threads = { 0 };
	struct draft *draft = &inspection->draft;
	int64_t largest_ns = 0;
	char lead[120];

	find_threads(inspection, has_slack, &largest_ns, &threads);
	STR_FORMAT(lead, "The timer slack lets the kernel wake these threads up to %s late",
		   duration_label_exact(largest_ns).text);
	if (state(draft, lead, &threads))
		draft_remedy(draft,
			     "If they sleep on timers, call prctl(PR_SET_TIMERSLACK, 1) in them, "
			     "or set TimerSlackNSec=1 in the unit.");
}

/* The lines of numa_maps have words like "N1=512", and end with the size of those pages. */
static void count_memory(char *maps, const struct cpuset *nodes, uint64_t *all_kb,
			 uint64_t *remote_kb)
{
	for (char *line; (line = strsep(&maps, "\n"));) {
		const char *size = strstr(line, " kernelpagesize_kB=");
		uint64_t page_kb = number_at(size ? strchr(size, '=') + 1 : NULL), node, pages;

		/* The pages of a shared library are wherever its first user has read them. */
		if (strstr(line, " file=") && !strstr(line, " anon=") && !strstr(line, " dirty=") &&
		    !strstr(line, " huge"))
			continue;
		for (const char *at = line; (at = strstr(at, " N"));) {
			at += strlen(" N");
			if (!scan_u64(&at, &node) || *at != '=' || node >= NODE_LIMIT)
				continue;
			pages = number_at(at + 1);
			*all_kb += pages * page_kb;
			*remote_kb += cpuset_has(nodes, (int)node) ? 0 : pages * page_kb;
		}
	}
}

struct node_search {
	pid_t previous;
	struct cpuset with_memory;
	int wanted_node; /* of the last process that has failed */
	uint64_t all_kb, remote_kb;
};

/* The nodes with memory on whose CPUs the critical threads of a process may run. */
static struct cpuset find_nodes(const struct audit_inspection *inspection,
				const struct node_search *search, pid_t process)
{
	const struct audit_program *program = inspection->program;
	struct cpuset allowed = { 0 }, nodes = { 0 }, cpus;
	struct task task;

	FOR_EACH(thread, program->threads, program->count)
		if (thread->is_critical && thread->process == process &&
		    task_read(inspection->draft.context->tasks, thread->id, &task) &&
		    is_pinned(inspection->draft.host, &task))
			allowed = cpuset_union(&allowed, &task.affinity);
	CPUSET_FOR_EACH(node, &search->with_memory)
		if (kfile_mask(inspection->draft.host->root, &cpus, NODE_FOLDER "/node%d/cpumap",
			       node) == 0 &&
		    cpuset_overlaps(&cpus, &allowed))
			cpuset_add(&nodes, node);
	return nodes;
}

static bool has_remote_memory(struct audit_inspection *inspection, pid_t id,
			      const struct task *task, void *context)
{
	struct node_search *search = context;
	AUTO_BUF struct buf maps = { 0 };
	uint64_t all_kb = 0, remote_kb = 0;

	if (!starts_process(task, &search->previous))
		return false;

	struct cpuset nodes = find_nodes(inspection, search, task->process);
	if (cpuset_is_empty(&nodes)) {
		inspection->check->outcome = OUTCOME_UNKNOWN;
		STR_COPY(inspection->check->reason, "the program is pinned to no node with memory");
		return false;
	}
	/* Reading numa_maps holds up the program's calls of mmap, so it is read only if need be. */
	if (cpuset_equal(&nodes, &search->with_memory))
		return false;
	if (kfile_read(inspection->draft.host->root, &maps, "/proc/%d/numa_maps", id) < 0)
		audit_cannot_read(inspection, "the program's numa_maps");
	count_memory(maps.data, &nodes, &all_kb, &remote_kb);
	if (remote_kb * STRAY_ONE_IN <= all_kb)
		return false;
	search->wanted_node = cpuset_next(&nodes, 0);
	search->all_kb += all_kb;
	search->remote_kb += remote_kb;
	return true;
}

void audit_program_memory_node(struct audit_inspection *inspection)
{
	AUTO_OFFENDERS struct audit_offenders threads = { 0 };
	struct draft *draft = &inspection->draft;
	struct node_search search = { 0 };
	char lead[160];

	kfile_cpus(draft->host->root, &search.with_memory, NODE_FOLDER "/has_memory");
	if (cpuset_count(&search.with_memory) <= 1)
		return;
	find_threads(inspection, has_remote_memory, &search, &threads);
	if (!threads.count)
		return;
	STR_FORMAT(lead,
		   "%ju%% of the memory of these threads is on another NUMA node than their CPUs",
		   (uintmax_t)(100 * search.remote_kb / search.all_kb));
	state(draft, lead, &threads);
	draft_remedy(draft,
		     "Pin the threads before they first touch their memory, or start the program "
		     "with numactl --preferred=%d.",
		     search.wanted_node);
}

static bool has_quota(struct audit_inspection *inspection, pid_t id, UNUSED const struct task *task,
		      void *context)
{
	const char *root = inspection->draft.host->root;
	AUTO_BUF struct buf folder = { 0 };

	if (cgroup_of(root, id, "cpu", &folder) < 0) {
		audit_cannot_read(inspection, "the program's cgroup");
		return false;
	}
	return cgroup_find_any_quota(root, folder.data, context);
}

void audit_program_quota(struct audit_inspection *inspection)
{
	AUTO_OFFENDERS struct audit_offenders threads = { 0 };
	struct draft *draft = &inspection->draft;
	struct cgroup_limit quota;

	find_threads(inspection, has_quota, &quota, &threads);
	if (!state(draft, "A CPU quota stops these threads whenever their cgroup has used it up",
		   &threads))
		return;
	draft_evidence(draft, "%s is %s.", quota.file, quota.value);
	draft_remedy(draft, "Remove the quota where it is set, such as CPUQuota= in a unit, or a "
			    "container's CPU limit. Limit the program by its CPUs instead.");
}
