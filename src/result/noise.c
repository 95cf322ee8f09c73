/* Owning, copying and looking up the parts of a noise result. */
#include "result/noise.h"

#include <assert.h>
#include <string.h>

const struct noise_method *noise_method_of(const char *engine)
{
	static const struct noise_method unrecognised = { "" };
	static const struct noise_method methods[] = {
		{ "probe", .is_recognised = true },
		{ "passive", .is_recognised = true, .is_passive = true },
		{ "tracer", .is_recognised = true, .skips_between_periods = true },
		{ "latency", .is_recognised = true, .times_wakeups = true },
		{ "timerlat", .is_recognised = true, .times_wakeups = true },
	};

	FOR_EACH(method, methods, ARRAY_SIZE(methods))
		if (str_equal(method->engine, engine))
			return method;
	return &unrecognised;
}

int noise_thread_compare(const void *left, const void *right)
{
	const struct noise_thread *a = left, *b = right;

	if (a->noise_ns + a->fault_ns != b->noise_ns + b->fault_ns)
		return COMPARE(b->noise_ns + b->fault_ns, a->noise_ns + a->fault_ns);
	if (a->run_ns != b->run_ns)
		return COMPARE(b->run_ns, a->run_ns);
	return COMPARE(a->ids.host_tid, b->ids.host_tid);
}

const struct noise_thread *noise_workload_most_stalled(const struct noise_workload *workload)
{
	const struct noise_thread *most = NULL;

	FOR_EACH(thread, workload->threads, workload->thread_count)
		if (thread->stalls.worst_count &&
		    (!most || thread->stalls.max_ns > most->stalls.max_ns))
			most = thread;
	return most;
}

struct stall_party noise_thread_as_party(const struct noise_thread *thread)
{
	struct stall_party party = { { CAUSE_THREAD, .is_workload = true, .task = thread->ids },
				     .priority = thread->priority };

	STR_COPY(party.id.name, thread->name);
	if (str_has_word("fifo rr", thread->policy))
		party.class = STALL_CLASS_REALTIME;
	else if (str_equal(thread->policy, "deadline"))
		party.class = STALL_CLASS_DEADLINE;
	else if (thread->policy[0])
		party.class = STALL_CLASS_ORDINARY;
	return party;
}

/* An earlier sum of small links goes first, so that a chain never has two such sums. */
static struct noise_link *find_link_to_drop(struct noise_link *chain, size_t count)
{
	struct noise_link *shortest = chain;

	FOR_EACH(link, chain, count) {
		if (link->id.kind == CAUSE_OTHER)
			return link;
		if (link->duration_ns < shortest->duration_ns)
			shortest = link;
	}
	return shortest;
}

void noise_chain_shorten(struct noise_link *chain, size_t *count, size_t limit)
{
	uint64_t rest_ns = 0;

	assert(chain || !*count);
	assert(limit > 0);
	if (*count <= limit)
		return;
	for (; *count >= limit; (*count)--) {
		struct noise_link *dropped = find_link_to_drop(chain, *count);

		rest_ns += dropped->duration_ns;
		memmove(dropped, dropped + 1, (chain + *count - dropped - 1) * sizeof(*dropped));
	}
	chain[(*count)++] =
		(struct noise_link){ .id = cause_id_of_kind(CAUSE_OTHER), .duration_ns = rest_ns };
}

int noise_gap_duplicate(struct noise_gap *copy, const struct noise_gap *gap)
{
	struct noise_link *chain = calloc(MAX(gap->chain_count, 1), sizeof(*chain));

	if (!chain)
		return -ENOMEM;
	if (gap->chain_count)
		memcpy(chain, gap->chain, gap->chain_count * sizeof(*chain));
	*copy = *gap;
	copy->chain = chain;
	noise_chain_shorten(copy->chain, &copy->chain_count, NOISE_CHAIN_LIMIT);
	return 0;
}

const struct noise_link *noise_gap_longest_thread(const struct noise_gap *gap)
{
	const struct noise_link *longest = NULL;

	FOR_EACH(link, gap->chain, gap->chain_count)
		if (link->id.kind == CAUSE_THREAD &&
		    (!longest || link->duration_ns > longest->duration_ns))
			longest = link;
	return longest;
}

int noise_gaps_keep_if_worst(struct noise_gap **worst, size_t *count, const struct noise_gap *gap)
{
	bool is_full = *count == NOISE_WORST_LIMIT;
	struct noise_gap copy;

	if (is_full && gap->duration_ns <= (*worst)[NOISE_WORST_LIMIT - 1].duration_ns)
		return 0;
	if (noise_gap_duplicate(&copy, gap) < 0)
		return -ENOMEM;
	if (!is_full && !ARRAY_PUSH(*worst, *count)) {
		free(copy.chain);
		return -ENOMEM;
	}

	size_t index = *count - 1;
	free((*worst)[index].chain);
	for (; index > 0 && (*worst)[index - 1].duration_ns < gap->duration_ns; index--)
		(*worst)[index] = (*worst)[index - 1];
	(*worst)[index] = copy;
	return 0;
}

void noise_gaps_free(struct noise_gap *gaps, size_t count)
{
	FOR_EACH(gap, gaps, count)
		free(gap->chain);
	free(gaps);
}

void noise_latency_free(struct noise_latency *latency)
{
	free(latency->parts);
	cause_table_free(&latency->causes);
	noise_gaps_free(latency->worst, latency->worst_count);
	free(latency->histogram);
	*latency = (struct noise_latency){ 0 };
}

void noise_thread_free(struct noise_thread *thread)
{
	stall_summary_free(&thread->stalls);
	noise_latency_free(&thread->latency);
}

struct noise_latency noise_cpu_latency(const struct noise_cpu *cpu)
{
	struct noise_latency latency = cpu->latency;

	latency.count = cpu->count;
	latency.total_ns = cpu->noise_ns;
	latency.min_ns = cpu->min_ns;
	latency.avg_ns = cpu->count ? cpu->noise_ns / cpu->count : 0;
	latency.p50_ns = cpu->p50_ns;
	latency.p99_ns = cpu->p99_ns;
	latency.p999_ns = cpu->p999_ns;
	latency.max_ns = cpu->max_ns;
	latency.causes = cpu->causes;
	latency.worst = cpu->worst;
	latency.worst_count = cpu->worst_count;
	latency.histogram = cpu->histogram;
	latency.histogram_count = cpu->histogram_count;
	return latency;
}

const struct noise_thread *noise_workload_latest_woken(const struct noise_workload *workload)
{
	const struct noise_thread *latest = NULL;

	FOR_EACH(thread, workload->threads, workload->thread_count)
		if (thread->latency.count &&
		    (!latest || thread->latency.max_ns > latest->latency.max_ns))
			latest = thread;
	return latest;
}

void noise_cpu_free(struct noise_cpu *cpu)
{
	cause_table_free(&cpu->causes);
	noise_gaps_free(cpu->worst, cpu->worst_count);
	noise_gaps_free(cpu->gaps, cpu->gap_count);
	noise_latency_free(&cpu->latency);
	free(cpu->trains);
	free(cpu->events);
	free(cpu->histogram);
	free(cpu->timeline);
	free(cpu->interrupts);
	free(cpu->absent);
	*cpu = (struct noise_cpu){ 0 };
}

void noise_result_free(struct noise_result *result)
{
	FOR_EACH(cpu, result->cpus, result->cpu_count)
		noise_cpu_free(cpu);
	free(result->cpus);
	FOR_EACH(stack, result->gap_stacks, result->gap_stack_count)
		frames_free(stack);
	free(result->gap_stacks);
	FOR_EACH(thread, result->workload.threads, result->workload.thread_count)
		noise_thread_free(thread);
	free(result->workload.threads);
	free(result->workload.spike.chain);
	free(result->loop.delayed);
	*result = (struct noise_result){ 0 };
}

static uint64_t last_stack_of(const struct stall *stall)
{
	uint64_t last = 0;

	FOR_EACH(link, stall->chain, stall->chain_count)
		last = MAX(last, MAX(link->stack, link->other_stack));
	return last;
}

uint64_t noise_workload_last_stack(const struct noise_workload *workload)
{
	uint64_t last = last_stack_of(&workload->spike);

	FOR_EACH(thread, workload->threads, workload->thread_count)
		FOR_EACH(stall, thread->stalls.worst, thread->stalls.worst_count)
			last = MAX(last, last_stack_of(stall));
	return last;
}

/* The stacks of the worst gaps and stalls come first in the list, so the others can be cut off. */
void noise_result_drop_gaps(struct noise_result *result)
{
	uint64_t used = noise_workload_last_stack(&result->workload);

	FOR_EACH(cpu, result->cpus, result->cpu_count) {
		noise_gaps_free(MOVE(cpu->gaps), cpu->gap_count);
		cpu->gap_count = 0;
		FOR_EACH(gap, cpu->worst, cpu->worst_count)
			FOR_EACH(link, gap->chain, gap->chain_count)
				used = MAX(used, MAX(link->stack, link->origin_stack));
	}
	while (result->gap_stack_count > used)
		frames_free(&result->gap_stacks[--result->gap_stack_count]);
}

const struct frames *noise_result_gap_stack(const struct noise_result *result, uint64_t position)
{
	if (!position || position > result->gap_stack_count)
		return NULL;
	return &result->gap_stacks[position - 1];
}

struct noise_cpu *noise_result_cpu(const struct noise_result *result, int cpu)
{
	FOR_EACH(candidate, result->cpus, result->cpu_count)
		if (candidate->cpu == cpu)
			return candidate;
	return NULL;
}

enum cause_relation noise_link_relation(const struct noise_link *link)
{
	if (link->relation != RELATION_FUNCTION)
		return link->relation;
	return cause_relation_of_origin(link->id.kind);
}

const struct noise_link *noise_gap_leader(const struct noise_gap *gap)
{
	const struct noise_link *leader = NULL;

	FOR_EACH(link, gap->chain, gap->chain_count)
		if (!leader || link->duration_ns > leader->duration_ns)
			leader = link;
	return leader;
}

double noise_cpu_share(const struct noise_cpu *cpu)
{
	return cpu->runtime_ns ? (double)cpu->noise_ns / (double)cpu->runtime_ns : 0;
}

int noise_cpu_set_absent(struct noise_cpu *cpu, const char *key, const char *reason)
{
	if (noise_cpu_absent(cpu, key))
		return 0;

	struct noise_absent *absent = ARRAY_PUSH(cpu->absent, cpu->absent_count);
	if (!absent)
		return -ENOMEM;
	STR_COPY(absent->key, key);
	STR_COPY(absent->reason, reason);
	return 0;
}

const char *noise_cpu_absent(const struct noise_cpu *cpu, const char *key)
{
	FOR_EACH(absent, cpu->absent, cpu->absent_count)
		if (str_equal(absent->key, key))
			return absent->reason;
	return NULL;
}

void noise_result_name_engine(struct noise_result *result)
{
	FOR_EACH(cpu, result->cpus, result->cpu_count)
		if (cpu == result->cpus)
			STR_COPY(result->engine, cpu->engine);
		else if (!str_equal(cpu->engine, result->engine))
			STR_COPY(result->engine, NOISE_MIXED_ENGINES);
}

struct cpuset noise_result_cpus(const struct noise_result *result)
{
	struct cpuset cpus = { 0 };

	FOR_EACH(cpu, result->cpus, result->cpu_count)
		cpuset_add(&cpus, cpu->cpu);
	return cpus;
}
