/*
 * Drives a long-lived perf stat through its control pipe.
 *
 * perf prints counts only on its own timer, not when it is told to disable them, and it moves onto
 * every CPU to read them. But it reads a command to the end of its line, and does nothing else
 * meanwhile. So we always leave the next command unfinished, except after a window. Then perf's
 * timer, which is long overdue, fires once.
 */
#include "agent/collectors/perf/cmd_process.h"

#include <fcntl.h>
#include <signal.h>
#include <string.h>
#include <unistd.h>

#include "base/child.h"
#include "base/duration.h"

#define START_PATIENCE_NS (15 * NS_PER_S)
#define PATIENCE_NS (3 * NS_PER_S)
#define PATIENCE_PER_CPU_NS (10 * NS_PER_MS)
#define GRACE_NS (300 * NS_PER_MS)
#define ROWS_LIMIT (256U << 20)
#define MESSAGES_LIMIT (1U << 20)

enum stream {
	ACKS,
	ROWS,
	MESSAGES,
	STREAMS
};

static void close_streams(struct perf_process *perf)
{
	close_fd(&perf->control_fd);
	close_fd(&perf->control_reader_fd);
	FOR_EACH(stream, perf->streams, STREAMS)
		close_fd(&stream->fd);
	perf->pid = 0;
}

/* perf may be waiting for a CPU that never yields, and cannot even die there. */
static void pull_to_our_cpus(pid_t pid)
{
	struct cpuset ours;

	if (cpuset_get_affinity(0, &ours) == 0)
		cpuset_set_affinity(pid, &ours);
}

void perf_process_stop(struct perf_process *perf, bool kills)
{
	pid_t pid = perf->pid;

	if (!pid)
		return;
	kill(pid, kills ? SIGKILL : SIGINT);
	close_streams(perf);
	if (!kills)
		child_await(pid, GRACE_NS);
	pull_to_our_cpus(pid);
	child_stop(pid, NULL);
}

bool perf_process_has_refused_json(const struct perf_process *perf)
{
	return strstr(buf_str(&perf->messages), "unknown switch `j'");
}

void perf_process_free(struct perf_process *perf)
{
	perf_process_stop(perf, false);
	buf_free(&perf->acks);
	buf_free(&perf->rows);
	buf_free(&perf->messages);
}

/* False if perf has closed the pipe of its answers. */
static bool drain(struct perf_process *perf)
{
	struct buf *const texts[STREAMS] = { &perf->acks, &perf->rows, &perf->messages };

	for (enum stream i = 0; i < STREAMS; i++) {
		int *fd = &perf->streams[i].fd;
		int rc = *fd < 0 ? -EAGAIN
				 : buf_read_fd(texts[i], *fd,
					       i == ROWS ? ROWS_LIMIT : MESSAGES_LIMIT);

		if (rc == -EFBIG && i == MESSAGES)
			buf_clear(texts[i]);
		else if (rc != -EAGAIN)
			close_fd(fd);
	}
	return perf->streams[ACKS].fd >= 0;
}

/* The start of what perf complained of, on one line. */
static void quote_messages(const struct perf_process *perf, struct buf *out)
{
	AUTO_FREE char *copy = strdup(buf_str(&perf->messages));
	char *rest = copy;

	for (char *line; out->length < 240 && (line = strsep(&rest, "\n"));) {
		line += strspn(line, " \t\\_");
		if (str_after(line, "Usage:") || str_after(line, "Run 'perf list'"))
			break;
		if (*line && !str_after(line, "Events "))
			buf_printf(out, "%s%.240s", out->length ? " " : ": ", line);
	}
}

static int stop_with_error(struct perf_process *perf, int rc, struct error *err)
{
	AUTO_BUF struct buf complaint = { 0 };
	struct error how;

	if (rc != -ECHILD) {
		perf_process_stop(perf, true);
		return error_set(err, -rc,
				 "perf did not answer in time, and was killed; it may have "
				 "waited for a CPU that did not yield");
	}
	child_await(perf->pid, GRACE_NS);
	perf->status = child_stop(perf->pid, &how);
	drain(perf);
	close_streams(perf);
	quote_messages(perf, &complaint);
	return error_set(err, ECHILD, "perf %.40s%.400s", how.text, buf_str(&complaint));
}

/* Reads from perf until `text` has that many bytes, or until the deadline if `text` is NULL. */
static int await(struct perf_process *perf, const struct buf *text, size_t bytes,
		 uint64_t deadline_ns, const struct waiter *waiter, struct error *err)
{
	while (!text || text->length < bytes) {
		int rc = waiter_wait(waiter, deadline_ns, perf->streams, STREAMS);

		if (rc == -ETIMEDOUT && !text)
			return 0;
		if (!drain(perf))
			rc = -ECHILD;
		if (rc < 0 && (rc != -ETIMEDOUT || (text && text->length < bytes)))
			return stop_with_error(perf, rc, err);
	}
	return 0;
}

/* `text` ends one command, whose answer is awaited, and may begin the next. */
static int send_command(struct perf_process *perf, const char *text, uint64_t patience_ns,
			const struct waiter *waiter, struct error *err)
{
	buf_clear(&perf->acks);
	if (write(perf->control_fd, text, strlen(text)) < 0)
		return stop_with_error(perf, -ECHILD, err);
	return await(perf, &perf->acks, 1, clock_ns(CLOCK_MONOTONIC) + patience_ns, waiter, err);
}

static int spawn(struct perf_process *perf, const char *const *words, struct error *err)
{
	/* Counts go to 1, messages to 2, commands to 3 and answers to 4. */
	struct child_request request = { words, { -1, -1, -1, -1, -1 }, 5, true };
	int *const ours[] = { NULL, &perf->streams[ROWS].fd, &perf->streams[MESSAGES].fd,
			      &perf->control_fd, &perf->streams[ACKS].fd };
	int rc = 0, ends[2];

	perf->control_fd = -1;
	FOR_EACH(stream, perf->streams, STREAMS)
		*stream = (struct pollfd){ -1, POLLIN };
	for (size_t fd = 1; fd < request.fd_count; fd++) {
		bool we_write = ours[fd] == &perf->control_fd;

		if (pipe2(ends, O_CLOEXEC) < 0) {
			rc = error_system(err, errno, "cannot make a pipe for perf");
			break;
		}
		*ours[fd] = ends[we_write];
		request.fds[fd] = ends[!we_write];
		fcntl(*ours[fd], F_SETFL, O_NONBLOCK);
	}
	if (rc == 0)
		rc = child_start(&request, &perf->pid, err);
	perf->control_reader_fd = MOVE_FD(request.fds[3]);
	FOR_EACH(fd, request.fds, request.fd_count)
		close_fd(fd);
	if (rc < 0)
		close_streams(perf);
	return rc;
}

int perf_process_start(struct perf_process *perf, const struct perf_request *request,
		       const struct waiter *waiter, struct error *err)
{
	AUTO_BUF struct buf cpus = { 0 };
	char timer[32];

	cpuset_format(&request->cpus, &cpus);
	STR_FORMAT(timer, "%u", (unsigned)MIN(MAX(request->window_ns / NS_PER_MS / 2, 1), 1000));

	const char *const start[] = { request->command,
				      "stat",
				      "-A",
				      request->lacks_json ? "-x;" : "-j",
				      "-I",
				      timer,
				      "-D",
				      "-1",
				      "--control",
				      "fd:3,4",
				      "--log-fd",
				      "1" };
	AUTO_FREE const char **words =
		calloc(ARRAY_SIZE(start) + 2 * request->event_count + 4, sizeof(*words));
	if (!words || cpus.failed)
		return error_no_memory(err);

	const char **word = mempcpy(words, start, sizeof(start));
	*word++ = request->has_all_cpus ? "-a" : "-C";
	if (!request->has_all_cpus)
		*word++ = cpus.data;
	if (request->is_verbose)
		*word++ = "-vv";
	FOR_EACH(event, request->events, request->event_count) {
		*word++ = "-e";
		*word++ = *event;
	}
	buf_clear(&perf->rows);
	buf_clear(&perf->messages);
	perf->patience_ns = PATIENCE_NS + cpuset_count(&request->cpus) * PATIENCE_PER_CPU_NS;

	int rc = spawn(perf, words, err);
	if (rc < 0)
		return rc;
	rc = send_command(perf, "ping\n", START_PATIENCE_NS + perf->patience_ns, waiter, err);
	if (rc < 0)
		return rc;
	/* perf has made its end of the pipe non-blocking; we share that flag. */
	fcntl(perf->control_reader_fd, F_SETFL, 0);
	return send_command(perf, "ping\nenable", perf->patience_ns, waiter, err);
}

int perf_process_count(struct perf_process *perf, uint64_t window_ns, uint64_t latest_ns,
		       const struct waiter *waiter, struct perf_window *window, struct error *err)
{
	buf_clear(&perf->messages);

	int rc = send_command(perf, "\ndisable", perf->patience_ns, waiter, err);
	uint64_t start_ns = clock_ns(CLOCK_MONOTONIC);
	uint64_t end_ns = MAX(MIN(start_ns + window_ns, latest_ns), start_ns + window_ns / 20 * 19);

	if (rc < 0)
		return rc;
	rc = await(perf, NULL, 0, end_ns, waiter, err);
	if (rc < 0)
		return rc;
	buf_clear(&perf->rows);
	window->least_ns = clock_ns(CLOCK_MONOTONIC) - start_ns;
	rc = send_command(perf, "\n", perf->patience_ns, waiter, err);
	if (rc < 0)
		return rc;
	end_ns = clock_ns(CLOCK_MONOTONIC);
	window->ns = end_ns - start_ns;
	rc = await(perf, &perf->rows, 1, end_ns + perf->patience_ns, waiter, err);
	if (rc < 0)
		return rc;
	/* No line ends the counts, but perf answers only when it has printed them all. */
	return send_command(perf, "ping\nenable", perf->patience_ns, waiter, err);
}
