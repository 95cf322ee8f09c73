/* Rules for the stalls that a watched thread meets in its own program and in the kernel. */

#include <assert.h>

#include "diagnose/rules/rules.h"
#include "host/cgroup.h"
#include "result/key_frames.h"
#include "result/stall_words.h"

/* Without a limit, a stall gets a finding from this length, or from this part of the longest. */
#define ALWAYS_MATTERS_NS NS_PER_MS
#define LEAST_MATTERING_NS (100 * NS_PER_US)
#define MATTERS_OF_WORST 4

static const enum rule_id rules_by_reason[STALL_REASONS] = {
	[STALL_LOCK] = RULE_LOCK,
	[STALL_FUTEX] = RULE_LOCK,
	[STALL_IO] = RULE_IO,
	[STALL_RECLAIM] = RULE_RECLAIM,
	[STALL_KERNEL_LOCK] = RULE_KERNEL_LOCK,
	[STALL_SYSCALL] = RULE_LONG_CALL,
	[STALL_UNKNOWN] = RULE_DEEP_SLEEP,
	[STALL_PAGE_FAULT] = RULE_PAGE_FAULTS,
	[STALL_THROTTLED] = RULE_THROTTLE,
};

/* Stalls of one kind in one thread. */
struct stalls {
	struct stall_party victim;
	int cpu;
	const struct stall_link *longest;
	const struct stall *worst;	 /* the same stall with its chain, or NULL */
	const struct stall_group *group; /* NULL for a spike's file */
	uint64_t count, total_ns, max_ns, over_limit_ns;
};

static struct candidate_key key_of(const struct stalls *stalls)
{
	const struct stall_link *link = stalls->longest;
	struct candidate_key key = { rules_by_reason[link->reason] };

	if (key.rule == RULE_LOCK && link->is_inversion)
		key.rule = RULE_INVERSION;
	if (key.rule != RULE_PAGE_FAULTS && key.rule != RULE_THROTTLE)
		STR_COPY(key.name, link->name);
	return key;
}

static int add_stalls(struct candidate_list *list, const struct stalls *stalls, uint64_t longest_ns)
{
	struct candidate_key key = key_of(stalls);
	bool matters = stalls->over_limit_ns || stalls->max_ns >= ALWAYS_MATTERS_NS ||
		       (stalls->max_ns >= LEAST_MATTERING_NS &&
			stalls->max_ns >= longest_ns / MATTERS_OF_WORST);

	if (!matters || stalls->cpu < 0 || stalls->cpu >= CPUSET_LIMIT)
		return 0;

	struct candidate *candidate = candidate_list_get(list, key);
	if (!candidate)
		return -ENOMEM;
	if (stalls->max_ns > candidate->stall.max_ns)
		candidate->stall =
			(struct candidate_stall){ stalls->victim, stalls->longest, stalls->worst,
						  stalls->group, stalls->max_ns };
	candidate->matters = true;
	candidate->stall_over_limit_ns += stalls->over_limit_ns;
	/* These two rules have their sums from the CPUs' gaps and the threads' faults. */
	if ((key.rule == RULE_PAGE_FAULTS || key.rule == RULE_THROTTLE) &&
	    !cpuset_is_empty(&candidate->cpus))
		return 0;
	cpuset_add(&candidate->cpus, stalls->cpu);
	if (key.rule == RULE_THROTTLE) {
		candidate->weight_ns += (double)stalls->total_ns;
		return 0;
	}
	candidate->count += stalls->count;
	candidate->total_ns += stalls->total_ns;
	candidate->weight_ns += (double)stalls->total_ns;
	candidate->max_ns = candidate->stall.max_ns;
	return 0;
}

/* One wait can pass the limit although none of the CPU's gaps in it does. */
static void credit_preemptor(struct candidate_list *list, const struct noise_result *noise,
			     const struct stall *stall)
{
	const struct cause_id *id = &stall->chain->other.id;

	if (stall->reason != STALL_PREEMPTED || !noise->stall_limit_ns ||
	    stall->duration_ns <= noise->stall_limit_ns)
		return;
	FOR_EACH(candidate, list->candidates, list->count)
		if (candidate->cause && candidate->cause->id.kind == id->kind &&
		    str_equal(candidate->cause->id.name, id->name)) {
			candidate->stall_over_limit_ns +=
				stall->duration_ns - noise->stall_limit_ns;
			candidate->matters = true;
			return;
		}
}

static const struct stall *find_worst(const struct noise_thread *thread,
				      const struct stall_group *group)
{
	FOR_EACH(stall, thread->stalls.worst, thread->stalls.worst_count)
		if (stall->duration_ns == group->max_ns && stall->reason == group->longest.reason)
			return stall;
	return NULL;
}

static bool has_rule(enum stall_reason reason)
{
	return reason < STALL_REASONS && reason != STALL_PREEMPTED && reason != STALL_SLEEP;
}

static int add_thread(struct candidate_list *list, const struct noise_result *noise,
		      const struct noise_thread *thread, uint64_t longest_ns)
{
	FOR_EACH(stall, thread->stalls.worst, thread->stalls.worst_count)
		credit_preemptor(list, noise, stall);
	FOR_EACH(group, thread->stalls.groups, thread->stalls.group_count) {
		struct stalls stalls = {
			noise_thread_as_party(thread),
			thread->cpu,
			&group->longest,
			find_worst(thread, group),
			group,
			group->count,
			group->total_ns,
			group->max_ns,
			group->over_limit_ns,
		};

		if (stalls.worst)
			stalls.cpu = stalls.worst->cpu;
		if (has_rule(group->longest.reason) && !group->is_unjudged &&
		    add_stalls(list, &stalls, longest_ns) < 0)
			return -ENOMEM;
	}
	return 0;
}

static int add_spike(struct candidate_list *list, const struct noise_result *noise)
{
	const struct stall *stall = &noise->workload.spike;
	uint64_t length_ns = stall->duration_ns;
	struct stalls stalls = {
		noise->workload.victim,
		stall->cpu,
		stall->chain,
		stall,
		NULL,
		1,
		length_ns,
		length_ns,
		length_ns - MIN(length_ns, noise->stall_limit_ns),
	};

	credit_preemptor(list, noise, stall);
	return has_rule(stall->reason) ? add_stalls(list, &stalls, length_ns) : 0;
}

int rule_find_stalls(struct candidate_list *list, const struct noise_result *noise)
{
	const struct noise_thread *most = noise_workload_most_stalled(&noise->workload);

	FOR_EACH(thread, noise->workload.threads, most ? noise->workload.thread_count : 0)
		if (add_thread(list, noise, thread, most->stalls.max_ns) < 0)
			return -ENOMEM;
	return noise->workload.spike.chain_count ? add_spike(list, noise) : 0;
}

/* The stack of the longest stall, or else the heaviest of its group. NULL if there is none. */
static const struct frames *find_frames(const struct draft *draft, enum cause_relation relation)
{
	const struct candidate_stall *stall = &draft->candidate->stall;
	bool is_own = relation == RELATION_FUNCTION;
	const struct frames *frames = noise_result_gap_stack(
		draft->context->noise, is_own ? stall->link->stack : stall->link->other_stack);

	if (frames || !stall->group)
		return frames;
	FOR_EACH(stack, stall->group->stacks, stall->group->stack_count)
		if (stack->relation == relation &&
		    (is_own || str_equal(stack->origin, stall->link->other.id.name)))
			return &stack->frames;
	return NULL;
}

static bool quote_stack(struct draft *draft, const char *words, enum cause_relation relation)
{
	const struct frames *frames = find_frames(draft, relation);
	AUTO_BUF struct buf text = { 0 };

	if (!frames || !frames->count)
		return false;

	struct key_frames key = key_frames_of(frames);
	key_frames_add(&text, &key);
	draft_evidence(draft, "%s %s.", words, draft_text(draft, &text));
	return true;
}

bool rule_describe_stall(struct draft *draft)
{
	const struct candidate_stall *stall = &draft->candidate->stall;
	AUTO_BUF struct buf text = { 0 };

	if (!stall->link)
		return false;
	stall_words_add_party(&text, &stall->victim);
	buf_printf(&text, " stalled for %s, ", duration_label(stall->max_ns).text);
	stall_words_add_link(&text, stall->link);
	buf_puts(&text, ".");
	if (stall->worst)
		stall_words_add_root(&text, stall->worst);
	draft_evidence(draft, "Thread %s", draft_text(draft, &text));

	bool has_stack = quote_stack(draft, "It was stalled in", RELATION_FUNCTION);
	quote_stack(draft, "Its wait was ended from", RELATION_WOKEN_BY);
	return has_stack;
}

static void describe(struct draft *draft)
{
	const struct candidate *candidate = draft->candidate;

	rule_describe_stall(draft);
	if (candidate->count > 1)
		draft_evidence(draft, "There were %ju such stalls, which took %s in all.",
			       (uintmax_t)candidate->count,
			       duration_label(candidate->total_ns).text);
}

static const struct stall_link *link_of(const struct draft *draft)
{
	assert(draft->candidate->stall.link);
	return draft->candidate->stall.link;
}

/* The last link of the chain that explains most of the stall, or NULL if the holder mostly ran. */
static const struct stall_link *root_of(const struct draft *draft)
{
	const struct stall *worst = draft->candidate->stall.worst;
	const struct stall_link *root = NULL;

	FOR_EACH(link, worst ? worst->chain : NULL, worst->chain_count)
		if (link->depth && link->duration_ns > worst->duration_ns / 2)
			root = link;
	return root;
}

static void advise_on_holder(struct draft *draft)
{
	const struct stall_link *root = root_of(draft);

	if (root && stall_reason_is_runnable(root->reason))
		draft_remedy(
			draft,
			"The holder was kept from its CPU, so give \"%s\" a CPU that is free, or "
			"the priority of the threads that wait for it.",
			root->thread.id.name);
	else if (root && stall_reason_has_holder(root->reason) &&
		 stall_party_is_known(&root->other))
		draft_remedy(
			draft,
			"\"%s\" waited for a second lock while it held this one. Release the "
			"first before taking the second, or have \"%s\" hold the second for less "
			"time.",
			root->thread.id.name, root->other.id.name);
	else if (root)
		draft_remedy(draft, "Release the lock before \"%s\" sleeps, waits or does I/O.",
			     root->thread.id.name);
	else
		draft_remedy(draft, "Hold the lock for less time: move slow work out of it.");
	draft_remedy(draft, "Better still, pass the data to the stalled thread without a lock, as "
			    "through a queue with one writer and one reader.");
}

void rule_lock(struct draft *draft)
{
	describe(draft);
	if (link_of(draft)->reason == STALL_FUTEX)
		draft_evidence(draft,
			       "The wait may be for a lock or for work; it counts because the "
			       "thread sleeps in no other way.");
	if (stall_party_is_known(&link_of(draft)->other)) {
		advise_on_holder(draft);
		return;
	}
	draft_evidence(draft, "No thread was seen to end the wait.");
	if (draft->candidate->stall.worst && !draft->candidate->stall.worst->is_unfinished)
		draft_remedy(draft,
			     "The wait ended by a timeout or a signal, while the lock was "
			     "still held. Hold the lock for less time: move slow work out of it.");
	else
		draft_remedy(draft, "Measure for longer, to see who releases the lock. If nobody "
				    "does, look for a deadlock.");
}

void rule_inversion(struct draft *draft)
{
	const struct stall_link *link = link_of(draft), *root = root_of(draft);

	draft_evidence(draft, "Priority inversion: a real-time thread waited for an ordinary one.");
	describe(draft);
	if (str_equal(link->name, STALL_NAME_MUTEX))
		draft_remedy(
			draft,
			"Give the mutex priority inheritance, with "
			"pthread_mutexattr_setprotocol(PTHREAD_PRIO_INHERIT), so that its holder "
			"cannot be preempted by less urgent threads.%s",
			root && root->reason == STALL_PREEMPTED
				? ""
				: " That alone will not end this stall, as the holder was not "
				  "seen to be preempted.");
	else if (str_equal(link->name, STALL_NAME_PI_MUTEX))
		draft_remedy(draft, "The mutex already has priority inheritance.");
	else
		draft_remedy(draft,
			     "This kind of lock has no priority inheritance, unlike a pthread "
			     "mutex with PTHREAD_PRIO_INHERIT.");
	if (!str_equal(link->name, STALL_NAME_MUTEX) || !root || root->reason != STALL_PREEMPTED)
		advise_on_holder(draft);
}

static void advise_moving_call(struct draft *draft)
{
	const char *name = link_of(draft)->name;

	draft_remedy(
		draft,
		"If this thread must not stall, move %s%s off it, to a helper thread on another "
		"CPU.",
		name[0] ? "the call to " : "the call", name);
}

void rule_io(struct draft *draft)
{
	describe(draft);
	if (!str_equal(link_of(draft)->name, STALL_NAME_FAULT)) {
		advise_moving_call(draft);
		return;
	}
	draft_remedy(draft,
		     "If the thread reads pages that are not in memory, load them before the work "
		     "starts and keep them there; mlock does both, if they fit in RAM. If it "
		     "writes to a mapped file, it waits for that file's disk even so: put the file "
		     "on tmpfs, or leave the writing to another thread.");
}

static void quote_memory_limit(struct draft *draft)
{
	const struct task_ids *ids = &draft->candidate->stall.victim.id.task;
	pid_t id = task_view_id(draft->context->tasks, ids);
	AUTO_BUF struct buf folder = { 0 };
	struct cgroup_limit limit;

	if (!id || cgroup_of(draft->host->root, id, "memory", &folder) < 0)
		FOR_EACH(thread, draft->context->noise->workload.threads,
			 draft->context->noise->workload.thread_count)
			if (thread->ids.host_tid == ids->host_tid && thread->cgroup[0])
				cgroup_find_folder(draft->host->root, thread->cgroup, &folder);
	if (!cgroup_find_memory_limit(draft->host->root, draft_text(draft, &folder), &limit)) {
		draft_remedy(draft, "Leave more memory free, on the machine and in the thread's "
				    "cgroup.");
		return;
	}
	draft_evidence(draft, "Its cgroup has reached a memory limit: %s is \"%s\".", limit.file,
		       limit.value);
	draft_remedy(draft, "Raise that limit if the machine has the memory, or use less.");
}

void rule_reclaim(struct draft *draft)
{
	describe(draft);
	quote_memory_limit(draft);
	draft_remedy(draft,
		     "Allocate and touch the thread's memory before the work starts, and lock "
		     "it with mlock, so that the thread needs no new pages later.");
}

void rule_kernel_lock(struct draft *draft)
{
	if (link_of(draft)->is_inversion)
		draft_evidence(
			draft,
			"Priority inversion: a real-time thread waited for an ordinary one.");
	describe(draft);
	if (!str_equal(link_of(draft)->name, STALL_NAME_MMAP_LOCK)) {
		advise_moving_call(draft);
		return;
	}
	draft_remedy(
		draft,
		"All threads of a process share that lock, and mmap, munmap, mprotect, madvise, "
		"fork and some page faults take it. Map and touch the stalled thread's memory "
		"before the work starts, or move the holder's work to another process.");
}

void rule_long_call(struct draft *draft)
{
	const char *name = link_of(draft)->name;

	describe(draft);
	if (str_has_word("clone clone3 fork", name))
		draft_remedy(
			draft,
			"A fork copies the page tables, so it takes longer the more memory the "
			"process has. Fork less often, or from a process that is smaller or may "
			"stall. To start a program, use posix_spawn, which copies none.");
	else if (str_has_word("mmap munmap mremap madvise brk mprotect mlock", name))
		draft_remedy(draft,
			     "Map memory once, before the work starts, and reuse it. If malloc and "
			     "free make this call, mallopt's M_MMAP_MAX and M_TRIM_THRESHOLD stop "
			     "that. Moving it to another thread would still interrupt this one.");
	else
		advise_moving_call(draft);
}

void rule_deep_sleep(struct draft *draft)
{
	describe(draft);
	if (str_equal(link_of(draft)->name, STALL_NAME_STOPPED))
		draft_remedy(draft, "Do not send it SIGSTOP, attach a debugger or strace to it, or "
				    "freeze its cgroup while it works.");
	else if (!draft->context->noise->workload.sight.has_sleeps)
		draft_remedy(draft,
			     "Only the BPF source can tell what it waited for. Measure again "
			     "with --source bpf.");
	else
		advise_moving_call(draft);
}
