#include "noise/result.h"

void noise_cpu_free(struct noise_cpu *cpu)
{
	cause_table_free(&cpu->causes);
	FOR_EACH(gap, cpu->worst, cpu->worst_count)
		free(gap->chain);
	free(cpu->worst);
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
	*result = (struct noise_result){ 0 };
}

struct noise_cpu *noise_result_cpu(const struct noise_result *result, int cpu)
{
	FOR_EACH(known, result->cpus, result->cpu_count)
		if (known->cpu == cpu)
			return known;
	return NULL;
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
