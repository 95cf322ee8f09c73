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
	AUTO(tracefs_buffer_close) struct tracefs_buffer *ring = calloc(1, sizeof(*ring));

	if (!ring)
		return error_no_memory(err);
	*ring = (struct tracefs_buffer){ .instance = instance,
					 .cpu = cpu,
					 .page_bytes = sysconf(_SC_PAGESIZE) };
	ring->fd = kfile_open(instance->dir, O_RDONLY | O_NONBLOCK, "/per_cpu/cpu%d/trace_pipe_raw",
			      cpu);
	if (ring->fd < 0)
		return error_system(err, -ring->fd, "cannot open the trace ring of CPU %d", cpu);
	ring->page = calloc(1, ring->page_bytes);
	ring->parser = kbuffer_alloc(sizeof(long) == 8 ? KBUFFER_LSIZE_8 : KBUFFER_LSIZE_4,
				     BYTE_ORDER == BIG_ENDIAN ? KBUFFER_ENDIAN_BIG
							      : KBUFFER_ENDIAN_LITTLE);
	if (!ring->page || !ring->parser)
		return error_no_memory(err);
	*out = MOVE(ring);
	return 0;
}

void tracefs_buffer_close(struct tracefs_buffer *ring)
{
	if (!ring)
		return;
	close_fd(&ring->fd);
	if (ring->parser)
		kbuffer_free(ring->parser);
	free(ring->page);
	free(ring);
}

static const char *read_stat(const struct tracefs_buffer *ring, const char *key, struct buf *text)
{
	kfile_read(ring->instance->dir, text, "/per_cpu/cpu%d/stats", ring->cpu);

	const char *value = kfile_find_key(buf_str(text), key);
	return value ? value : "";
}

uint64_t tracefs_buffer_now_ns(const struct tracefs_buffer *ring)
{
	AUTO_BUF struct buf text = { 0 };
	const char *at = read_stat(ring, "now ts", &text);
	uint64_t seconds, microseconds;

	if (!scan_u64(&at, &seconds) || *at++ != '.' || !scan_u64(&at, &microseconds))
		return 0;
	return seconds * NS_PER_S + microseconds * NS_PER_US;
}

/* A page says that records are missing, but how many only if it has room; the statistics know. */
static uint64_t count_loss(struct tracefs_buffer *ring)
{
	AUTO_BUF struct buf text = { 0 };
	const char *at = read_stat(ring, "overrun", &text);
	uint64_t before = ring->overruns;

	if (!scan_u64(&at, &ring->overruns))
		return MAX(kbuffer_missed_events(ring->parser), 1);
	return ring->overruns - before;
}

bool tracefs_buffer_read_page(struct tracefs_buffer *ring,
			      const struct tracefs_buffer_visitor *visitor)
{
	unsigned long long time_ns = 0;

	if (read(ring->fd, ring->page, ring->page_bytes) <= 0 ||
	    kbuffer_load_subbuffer(ring->parser, ring->page) < 0)
		return false;

	const unsigned char *bytes = kbuffer_read_event(ring->parser, &time_ns);
	if (kbuffer_missed_events(ring->parser))
		visitor->on_loss(visitor->context, ring->cpu, time_ns, count_loss(ring));
	for (; bytes; bytes = kbuffer_next_event(ring->parser, &time_ns)) {
		ring->read_up_to_ns = time_ns;
		visitor->on_record(visitor->context, ring->cpu, time_ns,
				   (struct trace_data){ bytes, kbuffer_event_size(ring->parser) });
	}
	return true;
}

uint64_t tracefs_buffer_read_up_to_ns(const struct tracefs_buffer *ring)
{
	return ring->read_up_to_ns;
}
