/* A bounded list of gaps, which drops the shortest when it is full. */

#include "run/observers/gap_log.h"

/* Raises the floor in small steps until a quarter of the log is free. */
static void drop_shortest(struct gap_log *log)
{
	while (log->count > GAP_LOG_LIMIT / 4 * 3) {
		size_t kept = 0;

		log->floor_ns += log->floor_ns / 8 + 100;
		FOR_EACH(entry, log->entries, log->count) {
			if (entry->gap.duration_ns > log->floor_ns)
				log->entries[kept++] = *entry;
			else
				free(entry->gap.chain);
		}
		log->count = kept;
	}
}

void gap_log_add(struct gap_log *log, int cpu, const struct noise_gap *gap)
{
	if (log->count == GAP_LOG_LIMIT)
		drop_shortest(log);
	if (log->error || gap->duration_ns <= log->floor_ns)
		return;

	struct gap_log_entry *entry = ARRAY_PUSH(log->entries, log->count);
	if (!entry || noise_gap_duplicate(&entry->gap, gap) < 0) {
		log->error = -ENOMEM;
		return;
	}
	entry->cpu = cpu;
}

static int move_entry(struct gap_log_entry *entry, struct noise_result *result)
{
	struct noise_cpu *cpu = noise_result_cpu(result, entry->cpu);

	if (!cpu)
		return 0;

	struct noise_gap *gap = ARRAY_PUSH(cpu->gaps, cpu->gap_count);
	if (!gap)
		return -ENOMEM;
	*gap = entry->gap;
	entry->gap.chain = NULL;
	return 0;
}

int gap_log_move(struct gap_log *log, struct noise_result *result)
{
	FOR_EACH(entry, log->entries, log->count) {
		if (!log->error)
			log->error = move_entry(entry, result);
		free(entry->gap.chain);
	}
	free(MOVE(log->entries));
	log->count = 0;
	return log->error;
}
