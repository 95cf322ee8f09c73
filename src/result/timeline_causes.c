/* Converting the leaders of timeline steps to and from their stored form. */
#include "result/timeline_causes.h"

void timeline_causes_free(struct timeline_causes *causes)
{
	FOR_EACH(entry, causes->entries, causes->count)
		free(entry->steps);
	free(causes->entries);
	*causes = (struct timeline_causes){ 0 };
}

static struct timeline_causes_entry *find_or_add(struct timeline_causes *causes,
						 const struct cause_id *id)
{
	FOR_EACH(entry, causes->entries, causes->count)
		if (cause_id_compare(&entry->id, id) == 0 && str_equal(entry->id.name, id->name))
			return entry;

	struct timeline_causes_entry *added = ARRAY_PUSH(causes->entries, causes->count);
	if (added)
		added->id = *id;
	return added;
}

int timeline_causes_collect(const struct noise_cpu *cpu, struct timeline_causes *out)
{
	AUTO_TIMELINE_CAUSES struct timeline_causes causes = { 0 };

	/* The file has no timeline for such a CPU. */
	if (!noise_cpu_measured(cpu) || noise_cpu_absent(cpu, "timeline")) {
		*out = causes;
		return 0;
	}
	FOR_EACH(step, cpu->timeline, cpu->timeline_count) {
		if (!step->leader.name[0])
			continue;

		struct timeline_causes_entry *entry = find_or_add(&causes, &step->leader);
		if (!entry || !ARRAY_PUSH(entry->steps, entry->step_count))
			return -ENOMEM;
		entry->steps[entry->step_count - 1].index = step - cpu->timeline;
	}
	*out = causes;
	causes = (struct timeline_causes){ 0 };
	return 0;
}

static void take_leaders_from(struct noise_cpu *cpu, const struct noise_gap *gaps, size_t count)
{
	FOR_EACH(gap, gaps, count) {
		const struct noise_link *leader = noise_gap_leader(gap);
		uint64_t index = gap->at_ns / cpu->step_ns;

		/* CAUSE_OTHER is the sum of the links that were cut from a long chain. */
		if (!leader || leader->id.kind == CAUSE_OTHER || index >= cpu->timeline_count)
			continue;

		struct noise_step *step = &cpu->timeline[index];
		if (!step->leader.name[0] && step->max_ns == gap->duration_ns)
			step->leader = leader->id;
	}
}

int timeline_causes_apply(const struct timeline_causes *causes, struct noise_cpu *cpu,
			  struct error *err)
{
	FOR_EACH(entry, causes->entries, causes->count) {
		FOR_EACH(step, entry->steps, entry->step_count) {
			if (step->index >= cpu->timeline_count)
				return error_set(err, EINVAL,
						 "\"timeline_causes\" names step %ju, which "
						 "\"timeline\" lacks",
						 (uintmax_t)step->index);
			cpu->timeline[step->index].leader = entry->id;
		}
	}
	if (cpu->step_ns) {
		take_leaders_from(cpu, cpu->worst, cpu->worst_count);
		take_leaders_from(cpu, cpu->gaps, cpu->gap_count);
	}
	return 0;
}
