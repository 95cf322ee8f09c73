/* The sink stdout: it writes lines to standard output or error, or appends them to a file. */
#include <fcntl.h>
#include <poll.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "agent/sinks/sink.h"
#include "base/lines.h"

#define POLL_MS 100

struct stdout_sink {
	struct sink sink;
	const char *path;
	int fd;
	bool is_file;
};

static const char *target(const struct sink *sink)
{
	const char *path = ((const struct stdout_sink *)sink)->path;

	return path && *path ? path : "stdout";
}

static int configure(struct sink *sink, UNUSED struct error *err)
{
	((struct stdout_sink *)sink)->fd = -1;
	sink->request.resumes = true;
	return 0;
}

static int open_sink(struct sink *sink, const struct sink *predecessor, struct error *err)
{
	struct stdout_sink *self = (void *)sink;
	const char *path = target(sink);
	struct stat file;

	if (strcasecmp(path, "stdout") == 0)
		self->fd = fcntl(STDOUT_FILENO, F_DUPFD_CLOEXEC, 0);
	else if (strcasecmp(path, "stderr") == 0)
		self->fd = fcntl(STDERR_FILENO, F_DUPFD_CLOEXEC, 0);
	else /* Without O_NONBLOCK, a named pipe would wait for its reader. */
		self->fd = open(path,
				O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC | O_NOCTTY | O_NONBLOCK,
				0600);
	if (self->fd < 0 && errno == EACCES && predecessor)
		self->fd = fcntl(((const struct stdout_sink *)predecessor)->fd, F_DUPFD_CLOEXEC, 0);
	if (self->fd < 0)
		return error_system(err, errno, "cannot write %.200s", path);
	self->is_file = fstat(self->fd, &file) == 0 && S_ISREG(file.st_mode);
	return 0;
}

/* Returns false if it is cancelled first. A pipe that is ready takes one piece without a wait. */
static bool await_reader(int fd, const atomic_bool *is_cancelled)
{
	while (!*is_cancelled)
		if (poll(&(struct pollfd){ .fd = fd, .events = POLLOUT }, 1, POLL_MS) > 0)
			return true;
	return false;
}

static int send_lines(void *sink, struct queue_batch *batch, struct error *err)
{
	const struct stdout_sink *self = sink;

	for (size_t done = 0; done < batch->length;) {
		if (!self->is_file && !await_reader(self->fd, batch->is_cancelled)) {
			batch->taken_bytes = done;
			return error_set(err, ECANCELED, "%.200s is not being read", target(sink));
		}

		ssize_t count = lines_write_some(self->fd, self->is_file, batch->lines + done,
						 batch->length - done);

		if (count < 0)
			return error_system(err, (int)-count, "cannot write %.200s", target(sink));
		done += count;
	}
	return 0;
}

static void close_sink(struct sink *sink)
{
	close_fd(&((struct stdout_sink *)sink)->fd);
}

const struct sink_type stdout_sink = {
	.name = "stdout",
	.size = sizeof(struct stdout_sink),
	.options =
		(const struct option_row[]){
			{ "output_file", option_text, offsetof(struct stdout_sink, path) },
			{ 0 },
		},
	.configure = configure,
	.target = target,
	.open = open_sink,
	.send = send_lines,
	.close = close_sink,
};
