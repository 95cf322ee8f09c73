/* Paces the readings of `stat` and `rdt`, and writes their JSON lines. */
#include "cli/intervals.h"

#include <unistd.h>

#include "base/log.h"
#include "base/signals.h"
#include "cli/values.h"

#define AT(member) offsetof(struct intervals, member)

const struct cli_flag interval_flags[] = {
	{ 'I', "interval", "TIME", parse_duration, AT(interval_ns),
	  "print values this often, like 100ms (default: 1s, or only once with -d)" },
	{ 'd', "duration", "TIME", parse_duration, AT(duration_ns),
	  "stop after this time, like 30s or 5m (default: run until Ctrl-C)" },
	{ 0, "json", "FILE", parse_output_path, AT(json),
	  "also write each value to FILE as a line of JSON; with -, print JSON instead of the "
	  "tables" },
	{ 0 },
};

uint64_t intervals_step(const struct intervals *intervals)
{
	return intervals->interval_ns ?: intervals->duration_ns ?: NS_PER_S;
}

int intervals_open(struct intervals *intervals, bool needs_json, struct error *err)
{
	const char *path = intervals->json;

	if (path && !str_equal(path, "-"))
		return output_open(path, &intervals->json_output, err);
	if (path || needs_json)
		intervals->json_output = output_standard(STDOUT_FILENO);
	return 0;
}

bool intervals_show_tables(const struct intervals *intervals)
{
	return !intervals->json || !str_equal(intervals->json, "-");
}

int intervals_write(struct intervals *intervals, struct error *err)
{
	int rc = intervals->json_output ? output_write(intervals->json_output, &intervals->lines)
					: 0;

	buf_clear(&intervals->lines);
	return rc < 0 && rc != -EPIPE
		       ? error_system(err, -rc, "cannot write %s", intervals->json ?: "-")
		       : 0;
}

void intervals_close(struct intervals *intervals)
{
	buf_free(&intervals->lines);
	output_close(MOVE(intervals->json_output));
}

/* The output that is too far behind for another reading, or NULL. */
static struct output *full_output(const struct intervals *intervals)
{
	struct output *tables = output_standard(STDOUT_FILENO);

	if (intervals->json_output && output_is_full(intervals->json_output))
		return intervals->json_output;
	return output_is_full(tables) ? tables : NULL;
}

/* A write error ends the run. If only the JSON's reader has gone, the tables continue. */
static bool has_failed(const struct intervals *intervals)
{
	return output_has_failed(output_standard(STDOUT_FILENO)) ||
	       (intervals->json_output && output_has_failed(intervals->json_output));
}

int intervals_run(struct intervals *intervals,
		  int (*read)(void *context, uint64_t elapsed_ns, bool is_last, struct error *err),
		  void *context, struct error *err)
{
	uint64_t start_ns = clock_ns(CLOCK_MONOTONIC), step_ns = intervals_step(intervals);
	uint64_t end_ns = intervals->duration_ns ?: UINT64_MAX;
	uint64_t skipped = 0;
	int rc = 0;

	output_follow_caller();
	for (bool is_last = false; !is_last;) {
		/* Times count from the start, so they do not drift. A missed reading is skipped. */
		uint64_t elapsed_ns = clock_ns(CLOCK_MONOTONIC) - start_ns;
		uint64_t due_ns = MIN((elapsed_ns / step_ns + 1) * step_ns, end_ns);

		while (!is_last && elapsed_ns < due_ns) {
			is_last = signals_wait(MIN(due_ns - elapsed_ns, NS_PER_S)) ||
				  has_failed(intervals);
			elapsed_ns = clock_ns(CLOCK_MONOTONIC) - start_ns;
		}
		is_last |= elapsed_ns >= end_ns;

		struct output *full = is_last ? NULL : full_output(intervals);
		if (!full)
			rc = read(context, elapsed_ns, is_last, err);
		else if (skipped++ == 0)
			log_line("the reader of %s is %d MiB behind, so readings are skipped until "
				 "it catches up; the next one covers their time",
				 output_name(full), OUTPUT_FULL_MB);
		if (rc < 0)
			break;
	}
	if (skipped)
		log_line("%ju reading%s skipped in all", (uintmax_t)skipped,
			 skipped == 1 ? " was" : "s were");
	return rc;
}
