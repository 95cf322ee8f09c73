/* Finds a result's node, and adds its CPUs and causes to that node's sums. */
#include "result/fleet/gather.h"

#include "base/duration.h"
#include "result/cause_groups.h"
#include "result/fleet/draft.h"
#include "result/fleet/traits.h"

/* Only a damaged file has a higher one. */
#define FASTEST_CLOCK_HZ 1e12

/* Occupied CPUs are watched passively, so a run can have two engines. */
static const char *engine_of_most(const struct noise_result *noise)
{
	const struct noise_cpu *examples[2] = { NULL };
	size_t counts[2] = { 0 };

	FOR_EACH(cpu, noise->cpus, noise->cpu_count) {
		examples[noise_cpu_is_passive(cpu)] = cpu;
		counts[noise_cpu_is_passive(cpu)]++;
	}

	const struct noise_cpu *example = examples[counts[true] > counts[false]];
	return example ? example->engine : noise->engine;
}

/* Numbers are comparable only if they were measured alike. */
static const char *describe_method(struct words *words, const struct result *result)
{
	const struct noise_result *noise = &result->noise;
	AUTO_BUF struct buf text = { 0 };

	if (result->recording.trigger_ns)
		buf_puts(&text, "spikes recorded by ");
	if (noise->loop.period_ns)
		buf_printf(&text, "wake-ups every %s",
			   duration_label_exact(noise->loop.period_ns).text);
	else
		buf_printf(&text, "%s mode from %s", engine_of_most(noise),
			   duration_label_exact(noise->threshold_ns).text);
	if (noise->loop.priority[0] && !str_equal(noise->loop.priority, "o:0"))
		buf_printf(&text, " at priority %s", noise->loop.priority);
	words->failed |= text.failed;
	return words_print(words, "%s", buf_str(&text))->text;
}

static size_t *place_of(struct fleet *fleet, const struct words_entry *word)
{
	while (fleet->place_count <= word->index)
		if (!ARRAY_PUSH(fleet->places, fleet->place_count))
			return NULL;
	return fleet->words->failed ? NULL : &fleet->places[word->index];
}

/* Returns the group's index, or -ENOMEM. */
static ssize_t find_group(struct fleet *fleet, const struct words_entry *peers)
{
	size_t *place = place_of(fleet, peers);

	if (!place)
		return -ENOMEM;
	if (!*place) {
		struct fleet_group *group = ARRAY_PUSH(fleet->groups, fleet->group_count);

		if (!group)
			return -ENOMEM;
		*group = (struct fleet_group){ peers->kind, peers->text };
		*place = fleet->group_count;
	}
	return (ssize_t)*place - 1;
}

/* A host that was measured in two ways is two nodes, as their numbers cannot be added. */
static struct fleet_node *find_node(struct fleet *fleet, const struct result *result)
{
	struct words *words = fleet->words;
	const struct words_entry *peers = words_get(words, WORD_PEERS, result->host.cpu_model,
						    describe_method(words, result));
	ssize_t group = find_group(fleet, peers);
	const struct words_entry *key = words_get(words, WORD_NODE, result->host.name,
						  words_print(words, "%zu", peers->index)->text);
	size_t *place = place_of(fleet, key);

	if (group < 0 || !place)
		return NULL;
	if (!*place) {
		struct fleet_node *node = ARRAY_PUSH(fleet->nodes, fleet->count);

		if (!node)
			return NULL;
		*node = (struct fleet_node){ key, key->kind, peers->kind, group };
		fleet->groups[group].count++;
		*place = fleet->count;
	}
	return &fleet->nodes[*place - 1];
}

static const struct words_entry *word_of_cause(struct words *words, const struct cause_id *id)
{
	struct cause_id lasting = cause_id_on_any_cpu(id);

	return words_get(words, WORD_CAUSE, cause_id_kind_name(id), lasting.name);
}

static struct fleet_culprit culprit_of(struct words *words, const struct cause *cause)
{
	struct fleet_culprit culprit = { 0 };

	/* The list of their names differs from run to run. */
	if (cause_name_is_list(cause))
		culprit.cause = words_get(words, WORD_CAUSE, cause_kind_names[CAUSE_THREAD],
					  CAUSE_SHORT_LIVED_NAME);
	else
		culprit.cause = word_of_cause(words, &cause->id);
	if (owner_is_known(&cause->owner))
		culprit.owner = words_get(words, WORD_OWNER, cause->owner.kind,
					  owner_label(&cause->owner).text);
	return culprit;
}

/* A gap's links have no owners, so the owner is that of the CPU's cause. */
static struct fleet_culprit culprit_of_longest(struct words *words, const struct noise_cpu *cpu)
{
	const struct noise_link *leader = cpu->worst_count ? noise_gap_leader(cpu->worst) : NULL;

	if (!leader || cpu->worst->duration_ns != cpu->max_ns)
		return (struct fleet_culprit){ 0 };
	FOR_EACH(cause, cpu->causes.causes, cpu->causes.count)
		if (cause_id_equal(&cause->id, &leader->id))
			return culprit_of(words, cause);
	return (struct fleet_culprit){ word_of_cause(words, &leader->id) };
}

static int by_cpu(const void *left, const void *right)
{
	return COMPARE(((const struct fleet_cpu *)left)->cpu,
		       ((const struct fleet_cpu *)right)->cpu);
}

/* The first `known` of the node's CPUs are sorted, and come from its earlier files. */
static int add_cpu_time(struct fleet_node *node, size_t known, const struct noise_cpu *cpu)
{
	struct fleet_cpu *sums = NULL;

	if (known)
		sums = bsearch(&(struct fleet_cpu){ cpu->cpu }, node->cpus, known, sizeof(*sums),
			       by_cpu);
	sums = sums ?: ARRAY_PUSH(node->cpus, node->cpu_count);
	if (!sums)
		return -ENOMEM;
	sums->cpu = cpu->cpu;
	sums->runtime_ns += (float)cpu->runtime_ns;
	sums->noise_ns += (float)cpu->noise_ns;
	node->runtime_ns = fleet_plus(node->runtime_ns, cpu->runtime_ns);
	node->noise_ns = fleet_plus(node->noise_ns, cpu->noise_ns);
	return 0;
}

static int add_causes(struct words *words, struct fleet_node *node, const struct noise_cpu *cpu)
{
	bool is_peak = noise_cpu_share(cpu) > node->peak.share;
	uint64_t most_ns = 0;

	FOR_EACH(cause, cpu->causes.causes, cpu->causes.count) {
		struct fleet_amount *amount = ARRAY_PUSH(node->amounts, node->amount_count);

		if (!amount)
			return -ENOMEM;
		*amount = (struct fleet_amount){ culprit_of(words, cause), cause->count,
						 cause->total_ns, cause->max_ns };
		if (is_peak && cause->total_ns > most_ns)
			node->peak = (struct fleet_peak){ cpu->cpu, noise_cpu_share(cpu),
							  amount->culprit };
		most_ns = MAX(most_ns, cause->total_ns);
	}
	return 0;
}

static int by_culprit(const void *left, const void *right)
{
	const struct fleet_culprit *a = left, *b = right;

	return COMPARE(a->cause->index, b->cause->index)
		       ?: COMPARE(a->owner ? a->owner->index : 0, b->owner ? b->owner->index : 0);
}

static int largest_first(const void *left, const void *right)
{
	const struct fleet_amount *a = left, *b = right;

	return COMPARE(b->total_ns, a->total_ns) ?: by_culprit(a, b);
}

static void add_amount(struct fleet_amount *sum, const struct fleet_amount *part)
{
	sum->count = fleet_plus(sum->count, part->count);
	sum->total_ns = fleet_plus(sum->total_ns, part->total_ns);
	sum->max_ns = MAX(sum->max_ns, part->max_ns);
}

static void merge_amounts(struct fleet_node *node)
{
	size_t kept = 0;

	ARRAY_SORT(node->amounts, node->amount_count, by_culprit);
	FOR_EACH(amount, node->amounts, node->amount_count)
		if (kept && by_culprit(&node->amounts[kept - 1], amount) == 0)
			add_amount(&node->amounts[kept - 1], amount);
		else
			node->amounts[kept++] = *amount;
	node->amount_count = kept;
	ARRAY_SORT(node->amounts, node->amount_count, largest_first);
}

/* Leaves each culprit once, and sums the smallest. */
static void condense_amounts(struct words *words, struct fleet_node *node)
{
	const char *other = cause_kind_names[CAUSE_OTHER];

	merge_amounts(node);
	for (size_t i = FLEET_NODE_CAUSE_LIMIT - 1; i < node->amount_count; i++)
		node->amounts[i].culprit =
			(struct fleet_culprit){ words_get(words, WORD_CAUSE, other, other) };
	merge_amounts(node);
}

static int add_cpus(struct words *words, struct fleet_node *node, const struct noise_result *noise)
{
	size_t known = node->cpu_count;

	FOR_EACH(cpu, noise->cpus, noise->cpu_count) {
		const struct result_optional_double *clock = &cpu->contention.frequency_hz;

		if (!noise_cpu_measured(cpu))
			continue;
		if (add_cpu_time(node, known, cpu) < 0 || add_causes(words, node, cpu) < 0)
			return -ENOMEM;
		if (cpu->max_ns > node->max_ns) {
			node->max_ns = cpu->max_ns;
			node->longest_culprit = culprit_of_longest(words, cpu);
		}
		if (clock->is_known && clock->value > 0 && clock->value < FASTEST_CLOCK_HZ) {
			node->clock_sum_hz += clock->value;
			node->clock_count++;
		}
	}
	ARRAY_SORT(node->cpus, node->cpu_count, by_cpu);
	condense_amounts(words, node);
	return 0;
}

static const char *find_victim(struct words *words, const struct noise_workload *workload)
{
	const struct owner *owner = &workload->owner;

	if (!owner_is_known(owner) && workload->thread_count)
		owner = &workload->threads->owner;
	return owner_is_known(owner) ? words_print(words, "%s", owner_label(owner).text)->text
				     : NULL;
}

static const char *find_occupant(struct words *words, const struct noise_result *noise)
{
	FOR_EACH(cpu, noise->cpus, noise->cpu_count)
		if (cpu->passive.occupied[0])
			return words_print(words, "CPU %d was in use: %s", cpu->cpu,
					   cpu->passive.occupied)
				->text;
	return NULL;
}

static bool has_measured_cpu(const struct noise_result *noise)
{
	FOR_EACH(cpu, noise->cpus, noise->cpu_count)
		if (noise_cpu_measured(cpu))
			return true;
	return false;
}

static int add_result(struct words *words, struct fleet_node *node, const char *file,
		      const struct result *result)
{
	const struct noise_result *noise = &result->noise;

	if (add_cpus(words, node, noise) < 0)
		return -ENOMEM;
	node->files++;
	node->duration_ns = fleet_plus(node->duration_ns, noise->duration_ns);
	if (noise->start_unix_ns < node->start_unix_ns)
		return 0;
	node->start_unix_ns = noise->start_unix_ns;
	node->file = words_print(words, "%s", file)->text;
	node->victim = find_victim(words, &noise->workload);
	node->occupant = find_occupant(words, noise);
	return traits_read(words, node, result);
}

int gather_result(struct fleet *fleet, const char *file, const struct result *result)
{
	struct words *words = fleet->words;
	const struct noise_result *noise = &result->noise;

	if (!has_measured_cpu(noise))
		return many_add_unread(
			&fleet->unread, file,
			words_print(words, "no CPU was measured: %s", noise->cpus->not_measured)
				->text);

	struct fleet_node *node = find_node(fleet, result);
	if (!node)
		return -ENOMEM;

	__attribute__((cleanup(draft_free))) struct fleet_node draft = { 0 };
	if (draft_copy(&draft, node) < 0 || add_result(words, &draft, file, result) < 0 ||
	    draft_store(words, &draft, node) < 0)
		return -ENOMEM;
	return words->failed ? -ENOMEM : 0;
}
