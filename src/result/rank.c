/* Ordering a result's CPUs and causes. */
#include "result/rank.h"

#include <assert.h>

#include "result/process_tree.h"

static int noisiest_first(const void *left, const void *right)
{
	const struct noise_cpu *a = *(const struct noise_cpu *const *)left;
	const struct noise_cpu *b = *(const struct noise_cpu *const *)right;

	if (noise_cpu_times_wakeups(a) != noise_cpu_times_wakeups(b))
		return noise_cpu_times_wakeups(a) ? -1 : 1;
	if (noise_cpu_times_wakeups(a))
		return COMPARE(b->max_ns, a->max_ns) ?: COMPARE(a->cpu, b->cpu);
	/* CPUs can be measured for different times, so their totals are not comparable. */
	if (noise_cpu_share(a) != noise_cpu_share(b))
		return COMPARE(noise_cpu_share(b), noise_cpu_share(a));
	return COMPARE(a->cpu, b->cpu);
}

int rank_cpus(const struct noise_result *noise, struct rank *out, struct error *err)
{
	const size_t size = sizeof(const struct noise_cpu *);
	struct rank rank = { .cpus = calloc(noise->cpu_count + 1, size) };

	if (!rank.cpus)
		return error_no_memory(err);
	FOR_EACH(cpu, noise->cpus, noise->cpu_count)
		if (noise_cpu_measured(cpu))
			rank.cpus[rank.count++] = cpu;
	qsort(rank.cpus, rank.count, size, noisiest_first);
	for (size_t place = 0; place < rank.count; place++)
		if (rank.cpus[place]->max_ns > rank.cpus[rank.longest]->max_ns)
			rank.longest = place;
	*out = rank;
	return 0;
}

void rank_free(struct rank *rank)
{
	free(rank->cpus);
	*rank = (struct rank){ 0 };
}

bool rank_is_featured(const struct rank *rank, size_t place, size_t limit)
{
	assert(place < rank->count && limit > 0);
	if (rank->longest < limit)
		return place < limit;
	return place < limit - 1 || place == rank->longest;
}

struct rank_sums rank_sums_of(const struct cause *cause)
{
	return (struct rank_sums){ .members = 1,
				   .count = cause->count,
				   .total_ns = cause->total_ns,
				   .max_ns = cause->max_ns };
}

void rank_sums_add_cpu(struct rank_sums *rest, const struct noise_cpu *cpu)
{
	rest->members++;
	rest->runtime_ns += cpu->runtime_ns;
	rest->count += cpu->count;
	rest->total_ns += cpu->noise_ns;
	rest->max_ns = MAX(rest->max_ns, cpu->max_ns);
}

bool rank_cause_is_listed(const struct noise_cpu *cpu, const struct cause *cause, size_t limit)
{
	return (size_t)(cause - cpu->causes.causes) < limit ||
	       cause->id.kind == CAUSE_UNEXPLAINED || cause->id.kind == CAUSE_UNKNOWN;
}

struct rank_sums rank_unlisted_causes(const struct noise_cpu *cpu, size_t limit)
{
	struct rank_sums rest = { 0 };

	FOR_EACH(cause, cpu->causes.causes, cpu->causes.count) {
		if (rank_cause_is_listed(cpu, cause, limit))
			continue;
		rest.members++;
		rest.count += cause->count;
		rest.total_ns += cause->total_ns;
		rest.max_ns = MAX(rest.max_ns, cause->max_ns);
	}
	return rest;
}

static struct rank_leader leader_of_worst_wakeup(const struct noise_cpu *cpu)
{
	const struct noise_link *link = cpu->worst_count ? noise_gap_leader(cpu->worst) : NULL;
	const struct cause *leader = NULL;

	FOR_EACH(cause, cpu->causes.causes, cpu->causes.count) {
		if (link && cause_id_equal(&link->id, &cause->id))
			return (struct rank_leader){ .cause = cause, .total_ns = cause->total_ns };
		/* That link's thread may have been merged with others. */
		if (!leader || cause->max_ns > leader->max_ns)
			leader = cause;
	}
	return (struct rank_leader){ .cause = leader, .total_ns = leader ? leader->total_ns : 0 };
}

struct rank_leader rank_leader_of(const struct noise_cpu *cpu)
{
	struct rank_leader leader = { 0 };

	if (noise_cpu_times_wakeups(cpu))
		return leader_of_worst_wakeup(cpu);
	FOR_EACH(cause, cpu->causes.causes, cpu->causes.count)
		if (cause->total_ns > leader.total_ns)
			leader =
				(struct rank_leader){ .cause = cause, .total_ns = cause->total_ns };
	FOR_EACH(cause, cpu->causes.causes, cpu->causes.count) {
		struct process_tree tree = { 0 };

		if (!cause->parent.ids.host_tid)
			continue;
		process_tree_add(&tree, &cause->parent, cpu);
		if (tree.total_ns > leader.total_ns)
			leader = (struct rank_leader){ .parent = &cause->parent,
						       .total_ns = tree.total_ns };
	}
	return leader;
}

uint64_t rank_workload_ns(const struct noise_cpu *cpu)
{
	uint64_t total_ns = 0;

	FOR_EACH(cause, cpu->causes.causes, cpu->causes.count)
		if (cause->id.is_workload)
			total_ns += cause->total_ns;
	return total_ns;
}

static int by_identity(const void *left, const void *right)
{
	const struct rank_cause *a = left, *b = right;

	return cause_id_compare(a->id, b->id);
}

static int longest_first(const void *left, const void *right)
{
	const struct rank_cause *a = left, *b = right;

	if (a->step_ns != b->step_ns)
		return COMPARE(b->step_ns, a->step_ns);
	if (a->total_ns != b->total_ns)
		return COMPARE(b->total_ns, a->total_ns);
	return by_identity(a, b);
}

static size_t count_mentions(const struct noise_cpu *cpu)
{
	size_t count = cpu->timeline_count + cpu->causes.count;

	FOR_EACH(gap, cpu->worst, cpu->worst_count)
		count += gap->chain_count;
	return count;
}

/* Appends an entry for each place where the CPU names a cause. The list has room for them. */
static void add_mentions(struct rank_causes *list, const struct noise_cpu *cpu)
{
	FOR_EACH(step, cpu->timeline, cpu->timeline_count)
		if (step->leader.name[0])
			list->causes[list->count++] =
				(struct rank_cause){ &step->leader, .step_ns = step->max_ns };
	FOR_EACH(gap, cpu->worst, cpu->worst_count)
		FOR_EACH(link, gap->chain, gap->chain_count)
			list->causes[list->count++] =
				(struct rank_cause){ &link->id, .total_ns = link->duration_ns };
	FOR_EACH(cause, cpu->causes.causes, cpu->causes.count)
		list->causes[list->count++] =
			(struct rank_cause){ &cause->id, .total_ns = cause->total_ns };
}

static void merge_repeats(struct rank_causes *list)
{
	size_t kept = 0;

	ARRAY_SORT(list->causes, list->count, by_identity);
	FOR_EACH(mention, list->causes, list->count) {
		if (!kept || by_identity(&list->causes[kept - 1], mention) != 0) {
			list->causes[kept++] = *mention;
			continue;
		}

		struct rank_cause *merged = &list->causes[kept - 1];
		/* A thread that was renamed keeps the name that it had in its longest gap. */
		if (mention->step_ns > merged->step_ns) {
			merged->id = mention->id;
			merged->step_ns = mention->step_ns;
		}
		merged->total_ns = MAX(merged->total_ns, mention->total_ns);
	}
	list->count = kept;
}

int rank_causes(const struct noise_cpu *const *cpus, size_t count, struct rank_causes *out,
		struct error *err)
{
	size_t mentions = 0;

	for (size_t i = 0; i < count; i++)
		mentions += count_mentions(cpus[i]);

	struct rank_causes list = { .causes = calloc(mentions + 1, sizeof(*list.causes)) };
	if (!list.causes)
		return error_no_memory(err);
	for (size_t i = 0; i < count; i++)
		add_mentions(&list, cpus[i]);
	merge_repeats(&list);
	ARRAY_SORT(list.causes, list.count, longest_first);
	*out = list;
	return 0;
}

void rank_causes_free(struct rank_causes *causes)
{
	free(causes->causes);
	*causes = (struct rank_causes){ 0 };
}
