/* Writes cyclictest's status lines, its histogram and its JSON from the sleepers' tallies. */

#include "view/cyclictest.h"

#include <sys/utsname.h>

#include "base/duration.h"
#include "base/text.h"

static uint64_t average_of(const struct sleeper_shared *tally)
{
	uint64_t count = tally->count;

	return count ? tally->sum / count : 0;
}

void cyclictest_write_status(struct buf *out, const struct cyclictest_threads *threads)
{
	FOR_EACH(thread, threads->list, threads->count) {
		const struct sleeper_shared *tally = thread->tally;
		int width = tally->settings.unit_ns == 1 ? 8 : 5;

		buf_printf(out,
			   "T:%2d (%5d) P:%2d I:%ju C:%7ju Min:%7ju Act:%*ju Avg:%*ju Max:%8ju",
			   (int)(thread - threads->list), thread->tid, thread->priority,
			   (uintmax_t)(tally->settings.interval_ns / NS_PER_US),
			   (uintmax_t)tally->count, (uintmax_t)tally->min, width,
			   (uintmax_t)tally->last, width, (uintmax_t)average_of(tally),
			   (uintmax_t)tally->max);
		if (threads->shows_smis)
			buf_printf(out, " SMI:%8ju", (uintmax_t)tally->smis);
		buf_puts(out, "\n");
	}
}

void cyclictest_write_sample(struct buf *out, const struct cyclictest_threads *threads,
			     size_t thread, uint64_t cycle, uint64_t value, uint64_t smis)
{
	buf_printf(out, "%8zu:%8ju:%8ju", thread, (uintmax_t)cycle, (uintmax_t)value);
	if (threads->shows_smis)
		buf_printf(out, "%8ju", (uintmax_t)smis);
	buf_puts(out, "\n");
}

struct listed_spike {
	struct sleeper_spike spike;
	int thread;
};

static int earliest_first(const void *left, const void *right)
{
	const struct listed_spike *a = left, *b = right;

	return COMPARE(a->spike.at_ns, b->spike.at_ns);
}

void cyclictest_write_spikes(struct buf *out, const struct cyclictest_threads *threads)
{
	const struct sleeper_settings *settings = &threads->list->tally->settings;
	AUTO_FREE struct listed_spike *list = NULL;
	uint64_t total = 0;
	size_t count = 0;

	FOR_EACH(thread, threads->list, threads->count) {
		total += thread->tally->spike_count;
		FOR_EACH(spike, sleeper_spikes(thread->tally),
			 MIN(thread->tally->spike_count, settings->spikes)) {
			struct listed_spike *slot = ARRAY_PUSH(list, count);

			out->failed |= !slot;
			if (slot)
				*slot = (struct listed_spike){ *spike,
							       (int)(thread - threads->list) };
		}
	}
	if (!count)
		return;
	ARRAY_SORT(list, count, earliest_first);
	buf_puts(out, "\n");
	FOR_EACH(listed, list, MIN(count, settings->spikes))
		buf_printf(out, "T:%2d Spike:%8ju: TS: %12ju\n", listed->thread,
			   (uintmax_t)listed->spike.value,
			   (uintmax_t)(listed->spike.at_ns / NS_PER_US));
	buf_printf(out, "spikes = %ju\n\n", (uintmax_t)total);
}

void cyclictest_write_bucket(struct buf *out, const struct cyclictest_threads *threads,
			     uint64_t bucket, bool has_sum)
{
	uint64_t sum = 0;

	buf_printf(out, "%s%06ju", bucket ? "" : "# Histogram\n", (uintmax_t)bucket);
	FOR_EACH(thread, threads->list, threads->count) {
		uint64_t count = sleeper_histogram(thread->tally)[bucket];

		buf_printf(out, "%c%06ju", thread == threads->list ? ' ' : '\t', (uintmax_t)count);
		sum += count;
	}
	if (has_sum && threads->count > 1)
		buf_printf(out, "\t%06ju", (uintmax_t)sum);
	buf_puts(out, "\n");
}

enum summary_line {
	SUMMARY_TOTAL,
	SUMMARY_MIN,
	SUMMARY_AVG,
	SUMMARY_MAX,
	SUMMARY_OVERFLOWS,
	SUMMARY_SMIS,
};

static void add_summary_line(struct buf *out, const struct cyclictest_threads *threads,
			     enum summary_line line, bool has_sum)
{
	static const char *const labels[] = {
		"Total",	 "Min Latencies",	"Avg Latencies",
		"Max Latencies", "Histogram Overflows", "SMIs"
	};
	int width = line == SUMMARY_TOTAL ? 9 : 5;
	uint64_t of_all = 0;

	buf_printf(out, "# %s:", labels[line]);
	FOR_EACH(thread, threads->list, threads->count) {
		const struct sleeper_shared *tally = thread->tally;
		const uint64_t values[] = { tally->count - tally->overflow_count,
					    tally->min,
					    average_of(tally),
					    tally->max,
					    tally->overflow_count,
					    tally->smis };

		buf_printf(out, " %0*ju", width, (uintmax_t)values[line]);
		of_all = line == SUMMARY_MAX ? MAX(of_all, values[line]) : of_all + values[line];
	}
	if (has_sum && threads->count > 1 &&
	    (line == SUMMARY_TOTAL || line == SUMMARY_MAX || line == SUMMARY_OVERFLOWS))
		buf_printf(out, " %0*ju", width, (uintmax_t)of_all);
	buf_puts(out, "\n");
}

void cyclictest_write_histogram_end(struct buf *out, const struct cyclictest_threads *threads,
				    bool has_sum)
{
	for (enum summary_line line = SUMMARY_TOTAL; line <= SUMMARY_OVERFLOWS; line++)
		add_summary_line(out, threads, line, has_sum);
	buf_puts(out, "# Histogram Overflow at cycle number:\n");
	FOR_EACH(thread, threads->list, threads->count) {
		struct sleeper_shared *tally = thread->tally;
		uint64_t listed = MIN(tally->overflow_count, tally->settings.buckets);

		buf_printf(out, "# Thread %d:", (int)(thread - threads->list));
		FOR_EACH(cycle, sleeper_overflow_cycles(tally), listed)
			buf_printf(out, " %05ju", (uintmax_t)*cycle);
		if (tally->overflow_count > listed)
			buf_printf(out, " # %05ju others",
				   (uintmax_t)(tally->overflow_count - listed));
		buf_puts(out, "\n");
	}
	if (threads->shows_smis)
		add_summary_line(out, threads, SUMMARY_SMIS, has_sum);
	buf_puts(out, "\n");
}

void cyclictest_write_break(struct buf *out, const struct cyclictest_threads *threads,
			    const struct sleeper_common *common)
{
	buf_puts(out, "# Thread Ids:");
	FOR_EACH(thread, threads->list, threads->count)
		buf_printf(out, " %05d", thread->tid);
	buf_puts(out, "\n");
	if (common->break_pid)
		buf_printf(out, "# Break thread: %d\n# Break value: %ju\n", common->break_pid,
			   (uintmax_t)common->break_value);
}

static void add_text_member(struct buf *out, int indent, const char *key, const char *text)
{
	buf_printf(out, "%*s\"%s\": ", indent, "", key);
	text_add_json(out, text);
	buf_puts(out, ",\n");
}

static void add_time_member(struct buf *out, const char *key, time_t seconds)
{
	char text[64] = "";
	struct tm local;

	if (localtime_r(&seconds, &local))
		strftime(text, sizeof(text), "%a, %d %b %Y %T %z", &local);
	add_text_member(out, 2, key, text);
}

static void add_json_thread(struct buf *out, const struct cyclictest_thread *thread,
			    bool shows_smis)
{
	struct sleeper_shared *tally = thread->tally;
	const struct {
		const char *key;
		uint64_t value;
	} latencies[] = { { "min", tally->min },
			  { "max", tally->max },
			  { "p50", sleeper_percentile(tally, 500) },
			  { "p99", sleeper_percentile(tally, 990) },
			  { "p999", sleeper_percentile(tally, 999) } };
	const char *separator = "";

	buf_puts(out, "      \"histogram\": {");
	for (uint64_t bucket = 0; bucket < tally->settings.buckets; bucket++) {
		if (!sleeper_histogram(tally)[bucket])
			continue;
		buf_printf(out, "%s\n        \"%ju\": %ju", separator, (uintmax_t)bucket,
			   (uintmax_t)sleeper_histogram(tally)[bucket]);
		separator = ",";
	}
	buf_printf(out, "%s      },\n      \"cycles\": %ju,\n      \"missed\": %ju,\n",
		   *separator ? "\n" : "", (uintmax_t)tally->count, (uintmax_t)tally->missed);
	FOR_EACH(latency, latencies, ARRAY_SIZE(latencies))
		if (tally->count)
			buf_printf(out, "      \"%s\": %ju,\n", latency->key,
				   (uintmax_t)latency->value);
		else
			buf_printf(out, "      \"%s\": null,\n", latency->key);
	if (tally->count)
		buf_printf(out, "      \"avg\": %.2f,\n",
			   (double)tally->sum / (double)tally->count);
	else
		buf_puts(out, "      \"avg\": null,\n");
	if (shows_smis)
		buf_printf(out, "      \"smis\": %ju,\n", (uintmax_t)tally->smis);
	buf_printf(out, "      \"cpu\": %d,\n      \"node\": %d\n", thread->cpu, thread->node);
}

void cyclictest_write_json(struct buf *out, const struct cyclictest_threads *threads,
			   const struct cyclictest_facts *facts)
{
	struct utsname system = { 0 };

	uname(&system);
	/* The colons in these two keys are cyclictest's, and its readers expect them. */
	buf_puts(out, "{\n  \"file_version\": 1,\n");
	add_text_member(out, 2, "cmdline:", facts->command_line);
	add_text_member(out, 2, "rt_test_version:", "2.40");
	add_time_member(out, "start_time", facts->start);
	add_time_member(out, "end_time", facts->end);
	buf_printf(out, "  \"return_code\": %d,\n  \"sysinfo\": {\n", facts->status);
	add_text_member(out, 4, "sysname", system.sysname);
	add_text_member(out, 4, "nodename", system.nodename);
	add_text_member(out, 4, "release", system.release);
	add_text_member(out, 4, "version", system.version);
	add_text_member(out, 4, "machine", system.machine);
	buf_printf(
		out,
		"    \"realtime\": %d\n  },\n  \"num_threads\": %zu,\n  \"resolution_in_ns\": %d,\n"
		"  \"thread\": {\n",
		facts->is_realtime_kernel, threads->count,
		threads->list->tally->settings.unit_ns == 1);
	for (size_t i = 0; i < threads->count; i++) {
		buf_printf(out, "    \"%zu\": {\n", i);
		add_json_thread(out, &threads->list[i], threads->shows_smis);
		buf_puts(out, i + 1 < threads->count ? "    },\n" : "    }\n");
	}
	buf_puts(out, "  }\n}\n");
}
