#include "run/observers/top_model.h"

#include <string.h>

int board_open(struct board *board, const struct noise_result *result, const char *root,
	       const struct cpuset *quiet, struct error *err)
{
	struct surroundings_request request = { root, noise_result_cpus(result),
						.interval_ns = BOARD_INTERVAL_NS, .quiet = *quiet };

	*board = (struct board){ calloc(result->cpu_count, sizeof(*board->cpus)), .result = result,
				 .due_ns = BOARD_INTERVAL_NS / 2 };
	if (!board->cpus)
		return error_no_memory(err);
	FOR_EACH(cpu, result->cpus, result->cpu_count)
		board->cpus[board->count++].live = cpu;

	int rc = surroundings_open(&board->surroundings, &request, err);
	if (rc == 0)
		surroundings_begin(board->surroundings);
	return rc;
}

void board_take_gap(struct board *board, int cpu, const struct noise_gap *gap)
{
	struct noise_gap *longest =
		board->count
			? &board->cpus[noise_result_cpu(board->result, cpu) - board->result->cpus]
				   .longest
			: NULL;
	struct noise_gap copy;

	if (longest && gap->duration_ns > longest->duration_ns && noise_gap_copy(&copy, gap)) {
		free(longest->chain);
		*longest = copy;
	}
}

static struct known share_of(uint64_t now_ns, uint64_t then_ns, uint64_t span_ns)
{
	return (struct known){
		MIN((double)(now_ns - MIN(now_ns, then_ns)) / (double)MAX(span_ns, 1), 1),
		span_ns > 0
	};
}

static void update_cpu(struct board_cpu *cpu, struct noise_outlook outlook)
{
	const struct noise_cpu *live = cpu->live;
	uint64_t span_ns = outlook.runtime_ns - cpu->runtime_ns,
		 noise_ns = live->noise_ns + outlook.open_gap_ns;
	uint64_t most_ns = 0;

	cpu->busy = share_of(live->busy_ns, cpu->busy_ns, span_ns);
	cpu->noise = share_of(noise_ns, cpu->noise_ns, span_ns);
	cpu->noise.is_known &= live->busy_ns > cpu->busy_ns;
	cpu->runtime_ns = outlook.runtime_ns;
	cpu->noise_ns = noise_ns;
	cpu->busy_ns = live->busy_ns;
	cpu->worst_ns = MAX(live->max_ns, outlook.open_gap_ns);
	cpu->leader = outlook.holder;
	FOR_EACH(cause, live->causes.causes, live->causes.count)
		if (cause->total_ns > MAX(most_ns, outlook.open_gap_ns)) {
			most_ns = cause->total_ns;
			cpu->leader = cause->id;
		}
	if (!cpu->longest.chain)
		return;
	free(cpu->spikes[BOARD_SPIKES - 1].chain);
	memmove(cpu->spikes + 1, cpu->spikes, sizeof(cpu->spikes) - sizeof(*cpu->spikes));
	cpu->spikes[0] = cpu->longest;
	cpu->longest = (struct noise_gap){ 0 };
}

bool board_update(struct board *board, const struct measure_progress *progress)
{
	if (progress->elapsed_ns < board->due_ns)
		return false;
	board->elapsed_ns = progress->elapsed_ns;
	board->due_ns = progress->elapsed_ns + BOARD_INTERVAL_NS;
	surroundings_read(board->surroundings, board->result);
	FOR_EACH(cpu, board->cpus, board->count)
		update_cpu(cpu, measure_outlook(progress->measurement, cpu->live->cpu));
	return true;
}

void board_free(struct board *board)
{
	surroundings_close(board->surroundings);
	FOR_EACH(cpu, board->cpus, board->count) {
		FOR_EACH(spike, cpu->spikes, BOARD_SPIKES)
			free(spike->chain);
		free(cpu->longest.chain);
	}
	free(board->cpus);
}
