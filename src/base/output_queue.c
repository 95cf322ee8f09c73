/* Holds the list of outputs, and runs the thread that writes out each one's queue. */
#include "base/output_queue.h"

#include <assert.h>
#include <fcntl.h>
#include <signal.h>
#include <string.h>
#include <unistd.h>

#include "base/duration.h"
#include "base/lines.h"

static struct output standard_error = { .name = "standard error",
					.is_standard = true,
					.fd = STDERR_FILENO,
					.has_work = PTHREAD_COND_INITIALIZER };
static struct output standard_output = { .next = &standard_error,
					 .name = "standard output",
					 .is_standard = true,
					 .fd = STDOUT_FILENO,
					 .has_work = PTHREAD_COND_INITIALIZER };

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct output *outputs = &standard_output;

struct output *output_queue_standard(int fd)
{
	assert(fd == STDOUT_FILENO || fd == STDERR_FILENO);
	return fd == STDOUT_FILENO ? &standard_output : &standard_error;
}

void output_queue_lock(void)
{
	pthread_mutex_lock(&lock);
}

void output_queue_unlock(void)
{
	pthread_mutex_unlock(&lock);
}

struct output *output_queue_first(void)
{
	return outputs;
}

struct output *output_queue_find_or_add(const char *path)
{
	for (struct output *output = outputs; output; output = output->next) {
		if (output->is_closed && !output->error && str_equal(output->name, path))
			return output;
	}

	size_t name_size = strlen(path) + 1;
	struct output *added = calloc(1, sizeof(*added) + name_size);
	if (!added)
		return NULL;
	added->name = memcpy(added + 1, path, name_size);
	added->has_work = (pthread_cond_t)PTHREAD_COND_INITIALIZER;
	added->next = outputs;
	outputs = added;
	return added;
}

static void note_progress(struct output *output, ssize_t count)
{
	if (count >= 0)
		output->written += count;
	else if (!output->error)
		output->error = (int)count;
	output->progress_ns = clock_ns(CLOCK_MONOTONIC);
}

static void await_fifo_reader(struct output *output)
{
	pthread_mutex_unlock(&lock);

	int fd = TEMP_FAILURE_RETRY(open(output->name, O_WRONLY | O_CLOEXEC | O_NOCTTY));
	int rc = fd < 0 ? -errno : 0;
	pthread_mutex_lock(&lock);
	output->fd = fd;
	note_progress(output, rc);
}

static void write_waiting(struct output *output)
{
	struct buf batch = output->waiting;

	output->waiting = output->writing;
	output->writing = batch;
	for (size_t done = 0; done < batch.length && !output->error;) {
		pthread_mutex_unlock(&lock);

		ssize_t count = lines_write_some(output->fd, S_ISREG(output->file.st_mode),
						 batch.data + done, batch.length - done);
		pthread_mutex_lock(&lock);
		note_progress(output, count);
		done += MAX(count, 0);
	}
	buf_clear(&output->writing);
}

void output_queue_close_file(struct output *output)
{
	int fd = MOVE_FD(output->fd);

	output->is_closed = true;
	pthread_mutex_unlock(&lock);
	close_fd(&fd);
	pthread_mutex_lock(&lock);
}

static void *write_queue(void *context)
{
	struct output *output = context;

	pthread_mutex_lock(&lock);
	for (;;) {
		if (output->fd < 0 && !output->is_closed && !output->error)
			await_fifo_reader(output);
		else if (output_queue_backlog(output))
			write_waiting(output);
		else if (output->is_closing && !output->is_closed)
			output_queue_close_file(output);
		else
			pthread_cond_wait(&output->has_work, &lock);
	}
	return NULL;
}

/* The thread blocks every signal, because the main thread waits for them. */
bool output_queue_start_thread(struct output *output)
{
	struct error ignored;
	sigset_t every_signal, before;

	if (output->thread.is_running)
		return true;
	sigfillset(&every_signal);
	pthread_sigmask(SIG_SETMASK, &every_signal, &before);
	thread_start(&output->thread, "output", write_queue, output, &ignored);
	pthread_sigmask(SIG_SETMASK, &before, NULL);
	return output->thread.is_running;
}

int output_queue_append(struct output *output, const struct buf *bytes, bool is_owed)
{
	if (output->error)
		return 0;
	if (!output_queue_backlog(output))
		output->progress_ns = clock_ns(CLOCK_MONOTONIC);
	buf_add(&output->waiting, bytes->data, bytes->length);
	if (output->waiting.failed) {
		buf_cut(&output->waiting, output->waiting.length);
		return -ENOMEM;
	}
	output->queued += bytes->length;
	if (is_owed)
		output->owed = output->queued;
	return 0;
}

/* A reader that has gone away is no loss. EIO from a terminal means that it has hung up. */
bool output_queue_has_loss(const struct output *output)
{
	bool has_left =
		output->error == -EPIPE || (output->error == -EIO && S_ISCHR(output->file.st_mode));

	if (has_left && !output->must_be_whole)
		return false;
	return output->error && output->written < output->owed;
}
