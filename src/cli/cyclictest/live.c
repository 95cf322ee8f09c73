/* Reads the sleepers' tallies and rings while they run. It never waits for a reader. */

#include "cli/cyclictest/live.h"

#include <fcntl.h>
#include <sched.h>
#include <signal.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/duration.h"
#include "base/kfile.h"
#include "base/output.h"
#include "base/signals.h"

#define FRAME_NS (10 * NS_PER_MS)
#define QUIET_POLL_NS (100 * NS_PER_MS)
#define FIFO_NS (500 * NS_PER_MS)
#define RULE "#---------------------------\n"

/* One thread's progress in -v. A row is the longest of `reduction` wake-ups. */
struct cyclictest_rows {
	uint64_t next_cycle, gathered;
	uint64_t longest, longest_cycle, smis;
};

int cyclictest_live_open(struct cyclictest_live *live, struct error *err)
{
	const char *path = live->options->fifo;
	struct stat status;

	live->rows = calloc(live->options->threads.value, sizeof(*live->rows));
	if (!live->rows)
		return error_no_memory(err);
	if (!path)
		return 0;
	/* A run that was killed leaves its pipe behind. */
	if (lstat(path, &status) == 0 && S_ISFIFO(status.st_mode))
		unlink(path);
	if (mkfifo(path, 0644) < 0)
		return error_system(err, errno, "-F/--fifo: cannot create %s", path);
	live->has_fifo = true;
	return 0;
}

uint64_t cyclictest_live_interval_ns(const struct cyclictest_live *live)
{
	return live->options->is_quiet && !live->options->is_verbose ? QUIET_POLL_NS : FRAME_NS;
}

static void add_rows(struct cyclictest_live *live, size_t index, struct buf *out)
{
	struct sleeper_shared *tally = live->threads->list[index].tally;
	struct cyclictest_rows *rows = &live->rows[index];
	struct sleeper_sample sample;

	for (uint64_t head = tally->count; rows->next_cycle < head; rows->next_cycle++) {
		if (!sleeper_read(tally, rows->next_cycle, &sample)) {
			live->lost_rows++;
			continue;
		}

		uint64_t value = sample.latency_ns / tally->settings.unit_ns;
		if (!rows->gathered || value > rows->longest) {
			rows->longest = value;
			rows->longest_cycle = rows->next_cycle;
		}
		rows->smis += sample.smis;
		if (++rows->gathered < live->options->reduction)
			continue;
		cyclictest_write_sample(out, live->threads, index, rows->longest_cycle,
					rows->longest, rows->smis);
		rows->gathered = rows->smis = 0;
	}
}

static const char *name_policy(const struct cyclictest_live *live)
{
	bool has_ordinary = !live->threads->list[live->threads->count - 1].priority;

	if (live->options->policy == SCHED_RR)
		return has_ordinary ? "rr/other" : "rr";
	if (live->options->policy == SCHED_FIFO)
		return has_ordinary ? "fifo/other" : "fifo";
	return "other/other";
}

static void add_frame(struct cyclictest_live *live, struct buf *out)
{
	AUTO_BUF struct buf load = { 0 };

	kfile_read(live->root, &load, "/proc/loadavg");
	if (live->has_drawn)
		buf_printf(out, "\033[%zuA", live->threads->count + 2);
	buf_printf(out, "policy: %s: loadavg: %s          \n\n", name_policy(live), buf_str(&load));
	cyclictest_write_status(out, live->threads);
	live->has_drawn = true;
}

static bool is_frame_due(struct cyclictest_live *live)
{
	uint64_t sum = 0, before = live->drawn_max_sum;

	FOR_EACH(thread, live->threads->list, live->threads->count)
		sum += thread->tally->max;
	live->drawn_max_sum = sum;
	return !live->options->redraws_on_max || !live->has_drawn || sum != before;
}

static void show(struct cyclictest_live *live, bool is_last)
{
	AUTO_BUF struct buf text = { 0 };

	if (live->options->is_verbose)
		for (size_t i = 0; i < live->threads->count; i++)
			add_rows(live, i, &text);
	else if (!live->options->is_quiet && (is_last || is_frame_due(live)))
		add_frame(live, &text);
	else if (is_last && !live->options->buckets)
		cyclictest_write_status(&text, live->threads);
	if (text.length || text.failed)
		output_write(output_standard(STDOUT_FILENO), &text);
}

static void add_current_status(const struct cyclictest_live *live, struct buf *out)
{
	buf_puts(out, RULE "# cyclictest current status:\n");
	cyclictest_write_status(out, live->threads);
	buf_puts(out, RULE);
}

/* Opening the pipe fails unless somebody is reading it. */
static void serve_fifo(struct cyclictest_live *live)
{
	uint64_t now_ns = clock_ns(CLOCK_MONOTONIC);
	AUTO_BUF struct buf text = { 0 };
	struct stat status;

	if (!live->has_fifo || now_ns < live->fifo_due_ns)
		return;
	live->fifo_due_ns = now_ns + FIFO_NS;

	AUTO_CLOSE int fd =
		open(live->options->fifo, O_WRONLY | O_NONBLOCK | O_CLOEXEC | O_NOFOLLOW);
	if (fd < 0 || fstat(fd, &status) < 0 || !S_ISFIFO(status.st_mode))
		return;
	add_current_status(live, &text);
	UNUSED ssize_t written = write(fd, buf_str(&text), text.length);
}

void cyclictest_live_update(struct cyclictest_live *live)
{
	AUTO_BUF struct buf text = { 0 };

	if (!output_is_full(output_standard(STDOUT_FILENO)))
		show(live, false);
	serve_fifo(live);
	if (!signals_poll(SIGUSR1))
		return;
	add_current_status(live, &text);
	output_write(output_standard(STDERR_FILENO), &text);
}

int cyclictest_live_finish(struct cyclictest_live *live, struct error *err)
{
	show(live, true);
	if (!live->lost_rows)
		return 0;
	return error_set(err, EOVERFLOW,
			 "-v left out %ju wake-ups, as they were not read in time; the other "
			 "results have them",
			 (uintmax_t)live->lost_rows);
}

void cyclictest_live_free(struct cyclictest_live *live)
{
	if (live->has_fifo)
		unlink(live->options->fifo);
	free(live->rows);
}
