/* Copies a result's lists, and sorts the copies. */
#include "result/tail.h"

#include <string.h>

#include "result/stall_words.h"

/* Each of these keeps the result's order among equals, as it sorts pointers into that. */
static int compare_causes(const void *left, const void *right)
{
	const struct cause *a = *(const void *const *)left, *b = *(const void *const *)right;

	return COMPARE(b->over_limit_ns, a->over_limit_ns) ?: COMPARE(a, b);
}

static int compare_wakeup_causes(const void *left, const void *right)
{
	const struct cause *a = *(const void *const *)left, *b = *(const void *const *)right;

	return COMPARE(b->over_limit_ns, a->over_limit_ns) ?: COMPARE(b->max_ns, a->max_ns) ?: COMPARE(a, b);
}

static int compare_findings(const void *left, const void *right)
{
	const struct result_finding *a = *(const void *const *)left,
				    *b = *(const void *const *)right;

	return COMPARE(b->over_limit_ns, a->over_limit_ns) ?: COMPARE(a, b);
}

static int compare_threads(const void *left, const void *right)
{
	const struct noise_thread *a = *(const void *const *)left, *b = *(const void *const *)right;

	return COMPARE(b->stalls.max_ns, a->stalls.max_ns) ?: COMPARE(a, b);
}

/* NULL if memory ran out. */
static void *copy_sorted(const void *array, size_t count, size_t size,
			 int (*compare)(const void *, const void *))
{
	AUTO_FREE const void **order = calloc(count + 1, sizeof(*order));
	char *copy = order ? calloc(count + 1, size) : NULL;

	if (!copy)
		return NULL;
	for (size_t i = 0; i < count; i++)
		order[i] = (const char *)array + i * size;
	qsort(order, count, sizeof(*order), compare);
	for (size_t i = 0; i < count; i++)
		memcpy(copy + i * size, order[i], size);
	return copy;
}

#define COPY_SORTED(array, count, compare) copy_sorted(array, count, sizeof(*(array)), compare)

int tail_order(const struct result *result, struct tail *out, struct error *err)
{
	const struct noise_workload *workload = &result->noise.workload;
	struct tail tail = { *result };
	struct noise_result *noise = &tail.result.noise;

	tail.result.findings =
		COPY_SORTED(result->findings, result->finding_count, compare_findings);
	noise->workload.threads =
		COPY_SORTED(workload->threads, workload->thread_count, compare_threads);
	noise->cpus = calloc(result->noise.cpu_count + 1, sizeof(*noise->cpus));
	noise->cpu_count = 0;

	bool is_whole = tail.result.findings && noise->workload.threads && noise->cpus;
	FOR_EACH(cpu, result->noise.cpus, is_whole ? result->noise.cpu_count : 0) {
		struct noise_cpu *copy = &noise->cpus[noise->cpu_count++];

		*copy = *cpu;
		copy->causes.causes = COPY_SORTED(
			cpu->causes.causes, cpu->causes.count,
			noise_cpu_times_wakeups(cpu) ? compare_wakeup_causes : compare_causes);
		is_whole &= copy->causes.causes != NULL;
	}
	if (!is_whole) {
		tail_free(&tail);
		return error_no_memory(err);
	}
	*out = tail;
	return 0;
}

void tail_free(struct tail *tail)
{
	struct noise_result *noise = &tail->result.noise;

	FOR_EACH(cpu, noise->cpus, noise->cpu_count)
		free(cpu->causes.causes);
	free(noise->cpus);
	free(noise->workload.threads);
	free(tail->result.findings);
}

static bool is_repeat(const struct noise_thread *thread, const struct stall *stall)
{
	FOR_EACH(earlier, thread->stalls.worst, stall - thread->stalls.worst)
		if (str_equal(stall_label_of(earlier->chain).text,
			      stall_label_of(stall->chain).text))
			return true;
	return false;
}

size_t tail_worst_stalls(const struct noise_workload *workload, bool is_varied,
			 struct tail_stall *out, size_t limit)
{
	size_t count = 0;

	if (limit && workload->spike.chain_count)
		out[count++] = (struct tail_stall){ workload->victim, &workload->spike };
	FOR_EACH(thread, workload->threads, workload->thread_count)
		FOR_EACH(stall, thread->stalls.worst, thread->stalls.worst_count) {
			size_t index = count;

			if (is_varied && is_repeat(thread, stall))
				continue;
			for (; index > 0 && out[index - 1].stall->duration_ns < stall->duration_ns;
			     index--)
				if (index < limit)
					out[index] = out[index - 1];
			if (index < limit)
				out[index] =
					(struct tail_stall){ noise_thread_as_party(thread), stall };
			count = MIN(count + 1, limit);
		}
	return count;
}
