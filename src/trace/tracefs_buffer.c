/* Reads trace_pipe_raw a page at a time, and splits each page into records with kbuffer. */

#include "trace/tracefs_buffer.h"

#include <fcntl.h>
#include <kbuffer.h>
#include <unistd.h>

#include "base/duration.h"
#include "base/kfile.h"

struct tracefs_buffer {
	const struct tracefs_instance *instance;
	int cpu;
	int fd;
	size_t page_bytes;
	struct kbuffer *parser;
	void *page;
	uint64_t overruns;
	uint64_t read_up_to_ns;
};

DEFINE_AUTO(struct tracefs_buffer *, tracefs_buffer_close)

int tracefs_buffer_open(struct tracefs_buffer **out, const struct tracefs_instance *instance,
			int cpu, struct error *err)
{
	AUTO(tracefs_buffer_close) struct tracefs_buffer *buffer = calloc(1, sizeof(*buffer));

	if (!buffer)
		return error_no_memory(err);
	*buffer = (struct tracefs_buffer){ .instance = instance,
					   .cpu = cpu,
					   .page_bytes = sysconf(_SC_PAGESIZE) };
	buffer->fd = kfile_open(instance->dir, O_RDONLY | O_NONBLOCK,
				"/per_cpu/cpu%d/trace_pipe_raw", cpu);
	if (buffer->fd < 0)
		return error_system(err, -buffer->fd, "cannot open the trace ring of CPU %d", cpu);
	buffer->page = calloc(1, buffer->page_bytes);
	buffer->parser = kbuffer_alloc(sizeof(long) == 8 ? KBUFFER_LSIZE_8 : KBUFFER_LSIZE_4,
				       BYTE_ORDER == BIG_ENDIAN ? KBUFFER_ENDIAN_BIG
								: KBUFFER_ENDIAN_LITTLE);
	if (!buffer->page || !buffer->parser)
		return error_no_memory(err);
	*out = MOVE(buffer);
	return 0;
}

void tracefs_buffer_close(struct tracefs_buffer *buffer)
{
	if (!buffer)
		return;
	close_fd(&buffer->fd);
	if (buffer->parser)
		kbuffer_free(buffer->parser);
	free(buffer->page);
	free(buffer);
}

static const char *read_stat(const struct tracefs_buffer *buffer, const char *key, struct buf *text)
{
	kfile_read(buffer->instance->dir, text, "/per_cpu/cpu%d/stats", buffer->cpu);

	const char *value = kfile_find_key(buf_str(text), key);
	return value ? value : "";
}

uint64_t tracefs_buffer_now_ns(const struct tracefs_buffer *buffer)
{
	AUTO_BUF struct buf text = { 0 };
	const char *at = read_stat(buffer, "now ts", &text);
	uint64_t seconds, microseconds;

	if (!scan_u64(&at, &seconds) || *at++ != '.' || !scan_u64(&at, &microseconds))
		return 0;
	return seconds * NS_PER_S + microseconds * NS_PER_US;
}

/* A page has the number of missing records only if it has room. The statistics always do. */
static uint64_t count_loss(struct tracefs_buffer *buffer)
{
	AUTO_BUF struct buf text = { 0 };
	const char *at = read_stat(buffer, "overrun", &text);
	uint64_t before = buffer->overruns;

	if (!scan_u64(&at, &buffer->overruns))
		return MAX(kbuffer_missed_events(buffer->parser), 1);
	return buffer->overruns - before;
}

bool tracefs_buffer_read_page(struct tracefs_buffer *buffer,
			      const struct tracefs_buffer_visitor *visitor)
{
	unsigned long long time_ns = 0;

	if (read(buffer->fd, buffer->page, buffer->page_bytes) <= 0 ||
	    kbuffer_load_subbuffer(buffer->parser, buffer->page) < 0)
		return false;

	const unsigned char *bytes = kbuffer_read_event(buffer->parser, &time_ns);
	if (kbuffer_missed_events(buffer->parser))
		visitor->on_loss(visitor->context, buffer->cpu, time_ns, count_loss(buffer));
	for (; bytes; bytes = kbuffer_next_event(buffer->parser, &time_ns)) {
		buffer->read_up_to_ns = time_ns;
		visitor->on_record(
			visitor->context, buffer->cpu, time_ns,
			(struct trace_data){ bytes, kbuffer_event_size(buffer->parser) });
	}
	return true;
}

uint64_t tracefs_buffer_read_up_to_ns(const struct tracefs_buffer *buffer)
{
	return buffer->read_up_to_ns;
}
