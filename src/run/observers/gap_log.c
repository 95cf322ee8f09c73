#include "run/observers/gap_log.h"

static void thin_out(struct gap_log *log)
{
	while (log->count > GAP_LOG_LIMIT / 4 * 3) {
		size_t kept = 0;

		log->floor_ns += log->floor_ns / 8 + 100;
		FOR_EACH(logged, log->gaps, log->count)
			if (logged->gap.duration_ns > log->floor_ns)
				log->gaps[kept++] = *logged;
			else
				free(logged->gap.chain);
		log->count = kept;
	}
}

void gap_log_add(struct gap_log *log, int cpu, const struct noise_gap *gap)
{
	if (log->count == GAP_LOG_LIMIT)
		thin_out(log);
	if (gap->duration_ns <= log->floor_ns)
		return;

	struct gap_log_entry *logged = ARRAY_PUSH(log->gaps, log->count);
	log->failed |= !logged || !noise_gap_copy(&logged->gap, gap);
	if (logged)
		logged->cpu = cpu;
}

int gap_log_move(struct gap_log *log, struct noise_result *result)
{
	FOR_EACH(logged, log->gaps, log->count) {
		struct noise_cpu *cpu = noise_result_cpu(result, logged->cpu);
		struct noise_gap *gap =
			cpu && !log->failed ? ARRAY_PUSH(cpu->gaps, cpu->gap_count) : NULL;

		log->failed |= cpu && !gap;
		if (gap)
			*gap = logged->gap;
		else
			free(logged->gap.chain);
	}
	free(MOVE(log->gaps));
	log->count = 0;
	return log->failed ? -ENOMEM : 0;
}
