/* Opens, writes to and closes outputs. output_queue.c has their queues and threads. */
#include "base/output.h"

#include <fcntl.h>
#include <limits.h>
#include <sched.h>
#include <sys/uio.h>
#include <unistd.h>

#include "base/cpuset.h"
#include "base/output_queue.h"

static bool has_queues;

static bool is_same_file(const struct stat *a, const struct stat *b)
{
	return a->st_mode && b->st_mode && a->st_dev == b->st_dev && a->st_ino == b->st_ino;
}

void output_start_queues(void)
{
	fstat(STDOUT_FILENO, &output_queue_standard(STDOUT_FILENO)->file);
	fstat(STDERR_FILENO, &output_queue_standard(STDERR_FILENO)->file);
	has_queues = true;
}

struct output *output_standard(int fd)
{
	struct output *standard_output = output_queue_standard(STDOUT_FILENO);
	struct output *own = output_queue_standard(fd);

	return is_same_file(&standard_output->file, &own->file) ? standard_output : own;
}

/*
 * Waking the thread would add a quarter to the cost of a reading of `stat`. Sockets, and pipes in
 * newer kernels, accept a non-blocking write whatever their flags are. Returns the number of bytes
 * that were written that way.
 */
static size_t write_without_waiting(struct output *output, const struct buf *bytes)
{
	struct iovec vector = { bytes->data, bytes->length };

	/* A longer write, or one to a regular file, could be cut within a line. */
	if (bytes->length > PIPE_BUF || S_ISREG(output->file.st_mode))
		return 0;
	if (output->lacks_nowait || output->fd < 0 || output->error || output_queue_backlog(output))
		return 0;

	ssize_t count = pwritev2(output->fd, &vector, 1, -1, RWF_NOWAIT);
	output->lacks_nowait = count < 0 && errno != EAGAIN;
	return MAX(count, 0);
}

void output_follow_caller(void)
{
	struct cpuset cpus = { 0 };
	struct sched_param level;
	int policy = sched_getscheduler(0);

	if (!has_queues || cpuset_get_affinity(0, &cpus) < 0 || sched_getparam(0, &level) < 0)
		return;
	output_queue_lock();
	for (struct output *output = output_queue_first(); output; output = output->next) {
		if (!output->thread.is_running)
			continue;
		pthread_setaffinity_np(output->thread.id, sizeof(cpus), (cpu_set_t *)&cpus);
		pthread_setschedparam(output->thread.id, policy, &level);
	}
	output_queue_unlock();
}

static int send_bytes(struct output *output, const struct buf *bytes, bool is_owed)
{
	if (bytes->failed)
		return -ENOMEM;
	if (!bytes->length)
		return 0;
	if (!has_queues)
		return buf_write_fd(bytes, output->fd);
	output_queue_lock();

	size_t done = write_without_waiting(output, bytes);
	struct buf rest = { .data = bytes->data + done, .length = bytes->length - done };
	bool is_queued = rest.length && output_queue_start_thread(output);
	int rc = is_queued ? output_queue_append(output, &rest, is_owed) : 0;
	output_queue_unlock();
	/* Without a thread, blocking is better than losing the output. */
	if (!is_queued)
		return buf_write_fd(&rest, output->fd);
	pthread_cond_signal(&output->has_work);
	return rc;
}

int output_write(struct output *output, const struct buf *bytes)
{
	return send_bytes(output, bytes, true);
}

void output_write_transient(struct output *output, const struct buf *bytes)
{
	send_bytes(output, bytes, false);
}

/* A file that we are writing already, under whatever name, must not get a second writer. */
static struct output *find_open(const struct stat *file)
{
	struct output *found = NULL;

	output_queue_lock();
	for (struct output *output = output_queue_first(); output; output = output->next) {
		if (!found && !output->is_closed && is_same_file(&output->file, file))
			found = output;
	}
	if (found)
		found->is_closing = false;
	output_queue_unlock();
	return found;
}

int output_open(const char *path, struct output **out, struct error *err)
{
	int flags = O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC | O_NOCTTY;
	struct stat file = { 0 };
	struct output *output = stat(path, &file) == 0 ? find_open(&file) : NULL;

	if (output) {
		*out = output;
		return 0;
	}

	/* No other process shares this open file, so O_NONBLOCK affects nobody else. */
	AUTO_CLOSE int fd = open(path, has_queues ? flags | O_NONBLOCK : flags, 0666);
	if (fd < 0 && !(errno == ENXIO && S_ISFIFO(file.st_mode)))
		return error_system(err, errno, "cannot write %s", path);
	if (fd >= 0)
		fstat(fd, &file);

	output_queue_lock();
	output = output_queue_find_or_add(path);
	if (!output) {
		output_queue_unlock();
		return error_no_memory(err);
	}
	output->file = file;
	output->fd = MOVE_FD(fd);
	output->is_closing = false;
	/* A FIFO without a reader is opened by the thread. */
	output->is_closed = output->fd < 0 && !output_queue_start_thread(output);

	bool lacks_thread = output->is_closed;
	pthread_cond_signal(&output->has_work);
	output_queue_unlock();
	if (lacks_thread)
		return error_set(err, EAGAIN, "cannot start a thread to write %s", path);
	*out = output;
	return 0;
}

void output_require_complete(struct output *output)
{
	output_queue_lock();
	output->must_be_whole = !output->is_standard;
	output_queue_unlock();
}

void output_close(struct output *output)
{
	if (!output || output->is_standard)
		return;
	output_queue_lock();
	output->is_closing = true;
	if (!output->thread.is_running)
		output_queue_close_file(output);
	output_queue_unlock();
	pthread_cond_signal(&output->has_work);
}

static uint64_t backlog_now(struct output *output)
{
	output_queue_lock();

	uint64_t bytes = output_queue_backlog(output);
	output_queue_unlock();
	return bytes;
}

bool output_is_idle(struct output *output)
{
	return backlog_now(output) == 0;
}

bool output_is_full(struct output *output)
{
	return backlog_now(output) >= (uint64_t)OUTPUT_FULL_MB << 20;
}

bool output_has_failed(struct output *output)
{
	output_queue_lock();

	bool has_failed = output_queue_has_loss(output);
	output_queue_unlock();
	return has_failed;
}

const char *output_name(const struct output *output)
{
	return output->name;
}
