/* Matching the CPUs, causes and conditions of two results. */
#include "result/compare.h"

#include <math.h>
#include <string.h>

#include "base/buf.h"
#include "base/duration.h"
#include "result/cause_groups.h"

static double per_second(uint64_t amount, const struct noise_cpu *cpu)
{
	return (double)amount * (double)NS_PER_S / (double)cpu->runtime_ns;
}

/* The sum of an owner's short-lived processes is named after them, so its name differs by run. */
static bool has_list_of_names(const struct compare_cpu *pair, const struct owner *owner)
{
	FOR_EACH(side, pair->sides, COMPARE_SIDES)
		FOR_EACH(cause, (*side)->causes.causes, (*side)->causes.count)
			if (cause_name_is_list(cause) && owner_equal(&cause->owner, owner))
				return true;
	return false;
}

static bool knows_owners(const struct noise_cpu *cpu)
{
	bool has_threads = false;

	FOR_EACH(cause, cpu->causes.causes, cpu->causes.count) {
		if (cause->cgroup[0] || owner_is_known(&cause->owner))
			return true;
		has_threads |= cause->id.kind == CAUSE_THREAD;
	}
	return !has_threads;
}

static struct compare_cause entry_of(const struct compare_cpu *pair, int side,
				     const struct cause *cause)
{
	struct compare_cause entry = {
		.id = cause_id_lasting(&cause->id),
		.owner = owner_is_known(&cause->owner) ? &cause->owner : NULL,
		.is_placed = cause->cgroup[0] || owner_is_known(&cause->owner),
	};

	if (cause_is_owners_sum(cause) && knows_owners(pair->sides[!side]) &&
	    has_list_of_names(pair, &cause->owner))
		STR_COPY(entry.id.name, CAUSE_SHORT_LIVED_NAME);
	entry.ns_per_s[side] = per_second(cause->total_ns, pair->sides[side]);
	return entry;
}

static int by_identity(const void *left, const void *right)
{
	const struct compare_cause *a = left, *b = right;
	int by_id = cause_id_compare(&a->id, &b->id);

	if (by_id)
		return by_id;
	if (!a->owner || !b->owner)
		return COMPARE(a->owner != NULL, b->owner != NULL);
	return owner_compare(a->owner, b->owner);
}

/*
 * `causes` have one name. If a run knew the owner of none of its own, as an older release did not,
 * telling them apart would show one cause as gone and another as new.
 */
static void forget_owners_unless_known(struct compare_cause *causes, size_t count)
{
	bool is_unknown = false;

	for (int side = 0; side < COMPARE_SIDES; side++) {
		bool has_any = false, has_placed = false;

		FOR_EACH(cause, causes, count) {
			has_any |= cause->ns_per_s[side] > 0;
			has_placed |= cause->ns_per_s[side] > 0 && cause->is_placed;
		}
		is_unknown |= has_any && !has_placed;
	}
	if (is_unknown)
		FOR_EACH(cause, causes, count)
			cause->owner = NULL;
}

static void sort_by_identity(struct compare_cause *causes, size_t count)
{
	ARRAY_SORT(causes, count, by_identity);
	for (size_t first = 0, end = 0; first < count; first = end) {
		while (end < count && cause_id_compare(&causes[first].id, &causes[end].id) == 0)
			end++;
		forget_owners_unless_known(causes + first, end - first);
	}
}

static double change_of(const struct compare_cause *cause)
{
	return fabs(cause->ns_per_s[COMPARE_AFTER] - cause->ns_per_s[COMPARE_BEFORE]);
}

static int most_changed_cause_first(const void *left, const void *right)
{
	if (change_of(left) != change_of(right))
		return COMPARE(change_of(right), change_of(left));
	return by_identity(left, right);
}

static void add_rates(struct compare_cause *sum, const struct compare_cause *part)
{
	for (int side = 0; side < COMPARE_SIDES; side++)
		sum->ns_per_s[side] += part->ns_per_s[side];
}

static int match_causes(struct compare_cpu *pair)
{
	size_t room = pair->sides[COMPARE_BEFORE]->causes.count +
		      pair->sides[COMPARE_AFTER]->causes.count + 1;
	struct compare_cause *causes = calloc(room, sizeof(*causes));
	size_t count = 0, kept = 0;

	if (!causes)
		return -ENOMEM;
	for (int side = 0; side < COMPARE_SIDES; side++) {
		const struct noise_cpu *cpu = pair->sides[side];

		FOR_EACH(cause, cpu->causes.causes, cpu->causes.count)
			causes[count++] = entry_of(pair, side, cause);
	}
	sort_by_identity(causes, count);
	FOR_EACH(cause, causes, count)
		if (kept && by_identity(&causes[kept - 1], cause) == 0)
			add_rates(&causes[kept - 1], cause);
		else
			causes[kept++] = *cause;
	ARRAY_SORT(causes, kept, most_changed_cause_first);
	pair->causes = causes;
	pair->cause_count = kept;
	return 0;
}

struct compare_cause compare_unlisted_causes(const struct compare_cpu *cpu, size_t limit)
{
	struct compare_cause rest = { 0 };

	for (size_t i = limit; i < cpu->cause_count; i++)
		add_rates(&rest, &cpu->causes[i]);
	return rest;
}

static int most_changed_cpu_first(const void *left, const void *right)
{
	const struct compare_cpu *a = left, *b = right;

	if (a->change != b->change)
		return COMPARE(b->change, a->change);
	return COMPARE(a->sides[COMPARE_AFTER]->cpu, b->sides[COMPARE_AFTER]->cpu);
}

static const struct noise_cpu *find_measured(const struct result *result, int number)
{
	const struct noise_cpu *cpu = noise_result_cpu(&result->noise, number);

	return cpu && noise_cpu_measured(cpu) ? cpu : NULL;
}

static int add_pair(struct compare *compare, const struct noise_cpu *before,
		    const struct noise_cpu *after)
{
	struct compare_cpu *pair = ARRAY_PUSH(compare->cpus, compare->cpu_count);

	if (!pair)
		return -ENOMEM;
	pair->sides[COMPARE_BEFORE] = before;
	pair->sides[COMPARE_AFTER] = after;
	pair->change = fabs(noise_cpu_share(after) - noise_cpu_share(before));
	for (int side = 0; side < COMPARE_SIDES; side++) {
		const struct noise_cpu *cpu = pair->sides[side];

		pair->noise_ns_per_s[side] = per_second(cpu->noise_ns, cpu);
		pair->gaps_per_s[side] = per_second(cpu->count, cpu);
	}
	FOR_EACH(run, compare->runs, COMPARE_SIDES)
		if (run->result->noise.not_traced[0])
			return 0;
	return match_causes(pair);
}

static int match_cpus(struct compare *compare, const struct result *before,
		      const struct result *after)
{
	FOR_EACH(cpu, after->noise.cpus, after->noise.cpu_count) {
		const struct noise_cpu *earlier = find_measured(before, cpu->cpu);

		if (!earlier || !noise_cpu_measured(cpu))
			continue;

		int rc = add_pair(compare, earlier, cpu);
		if (rc < 0)
			return rc;
	}
	ARRAY_SORT(compare->cpus, compare->cpu_count, most_changed_cpu_first);
	for (int side = 0; side < COMPARE_SIDES; side++) {
		uint64_t *max_ns = &compare->runs[side].others_max_ns;

		for (size_t i = 1; i < compare->cpu_count; i++)
			*max_ns = MAX(*max_ns, compare->cpus[i].sides[side]->max_ns);
	}
	return 0;
}

/* It is empty for a run without a sleeping probe. */
static struct duration_label label_period(const struct noise_result *noise)
{
	if (noise->loop.period_ns)
		return duration_label_exact(noise->loop.period_ns);
	return (struct duration_label){ "" };
}

static int find_mismatches(struct compare *compare, const struct result *before,
			   const struct result *after)
{
	const struct noise_result *old = &before->noise, *new = &after->noise;
	struct duration_label old_threshold = duration_label_exact(old->threshold_ns);
	struct duration_label new_threshold = duration_label_exact(new->threshold_ns);
	struct duration_label old_period = label_period(old), new_period = label_period(new);
	const struct {
		const char *what, *before, *after;
	} conditions[] = {
		{ "host", before->host.name, after->host.name },
		{ "CPU model", before->host.cpu_model, after->host.cpu_model },
		{ "kernel", before->host.kernel, after->host.kernel },
		{ "engine", old->engine, new->engine },
		{ "priority", old->loop.priority, new->loop.priority },
		{ "period", old_period.text, new_period.text },
		{ "threshold", old_threshold.text, new_threshold.text },
	};

	FOR_EACH(condition, conditions, ARRAY_SIZE(conditions)) {
		if (str_equal(condition->before, condition->after))
			continue;

		struct compare_mismatch *mismatch =
			ARRAY_PUSH(compare->mismatches, compare->mismatch_count);
		if (!mismatch)
			return -ENOMEM;
		mismatch->what = condition->what;
		STR_COPY(mismatch->values[COMPARE_BEFORE], condition->before);
		STR_COPY(mismatch->values[COMPARE_AFTER], condition->after);
	}
	/* One run is more than one and a half times as long as the other. */
	compare->durations_differ = MAX(old->duration_ns, new->duration_ns) / 3 >
				    MIN(old->duration_ns, new->duration_ns) / 2;
	compare->seems_swapped = old->start_unix_ns > new->start_unix_ns;
	return 0;
}

/* Returns the words of `own` that `other` lacks, or NULL if memory ran out. */
static char *list_extra_words(const char *own, const char *other)
{
	struct buf words = { 0 };

	for (own += strspn(own, " "); *own; own += strspn(own, " ")) {
		int length = (int)strcspn(own, " ");
		char word[sizeof(((struct host_identity *)0)->cmdline)];

		STR_FORMAT(word, "%.*s", length, own);
		if (!str_has_word(other, word))
			buf_printf(&words, "%s%s", words.length ? " " : "", word);
		own += length;
	}
	return buf_take(&words);
}

static bool has_finding(const struct result *result, const char *id)
{
	FOR_EACH(finding, result->findings, result->finding_count)
		if (str_equal(finding->id, id))
			return true;
	return false;
}

/* A finding of measured time shows in the comparison of causes, unless it is one of these two. */
static bool shows_as_cause(const struct result_finding *finding)
{
	return finding->basis == BASIS_MEASURED &&
	       !str_has_word("page-faults throttled", finding->id);
}

static bool lacks_source(const struct result *result, const char *source)
{
	FOR_EACH(missing, result->missing, result->missing_count)
		if (str_equal(missing->key, source))
			return true;
	return false;
}

/* A finding is gone, or new, only if the other run had the means to make it. */
static bool sees_as_much(const struct result *other, const struct result *own)
{
	FOR_EACH(missing, other->missing, other->missing_count)
		if (!lacks_source(own, missing->key))
			return false;
	return str_equal(own->noise.engine, other->noise.engine);
}

/* Returns NULL if memory ran out. */
static char *list_extra_findings(const struct result *own, const struct result *other)
{
	struct buf ids = { 0 };

	if (!sees_as_much(other, own))
		return buf_take(&ids);
	FOR_EACH(finding, own->findings, own->finding_count)
		if (!shows_as_cause(finding) && !has_finding(other, finding->id))
			buf_printf(&ids, "%s%s", ids.length ? ", " : "", finding->id);
	return buf_take(&ids);
}

static int describe_run(struct compare_run *run, const struct result *own,
			const struct result *other)
{
	run->result = own;
	FOR_EACH(cpu, own->noise.cpus, own->noise.cpu_count) {
		if (noise_cpu_measured(cpu) && !find_measured(other, cpu->cpu))
			cpuset_add(&run->only_here, cpu->cpu);
		if (cpu->lost_events || noise_cpu_is_partial(cpu))
			cpuset_add(&run->incomplete, cpu->cpu);
	}
	run->boot_options = list_extra_words(own->host.cmdline, other->host.cmdline);
	run->findings = list_extra_findings(own, other);
	return run->boot_options && run->findings ? 0 : -ENOMEM;
}

int compare_results(const struct result *before, const struct result *after, struct compare *out,
		    struct error *err)
{
	AUTO_COMPARE struct compare compare = { 0 };

	if (describe_run(&compare.runs[COMPARE_BEFORE], before, after) < 0 ||
	    describe_run(&compare.runs[COMPARE_AFTER], after, before) < 0 ||
	    find_mismatches(&compare, before, after) < 0 ||
	    match_cpus(&compare, before, after) < 0 ||
	    compare_threads(&before->noise, &after->noise, &compare.threads,
			    &compare.thread_count) < 0)
		return error_no_memory(err);
	*out = compare;
	compare = (struct compare){ 0 };
	return 0;
}

void compare_free(struct compare *compare)
{
	for (int side = 0; side < COMPARE_SIDES; side++) {
		free(compare->runs[side].boot_options);
		free(compare->runs[side].findings);
	}
	FOR_EACH(cpu, compare->cpus, compare->cpu_count)
		free(cpu->causes);
	free(compare->cpus);
	free(compare->threads);
	free(compare->mismatches);
	*compare = (struct compare){ 0 };
}
