/* One CPU's ring of a tracefs instance, read without waiting. Times are the instance's clock. */
#pragma once

#include "trace/format.h"
#include "trace/tracefs_instance.h"

struct raw_ring;

struct raw_visitor {
	void (*on_record)(void *context, int cpu, uint64_t time_ns, struct trace_data data);
	/* That many records are missing before the next one, which has that time. */
	void (*on_loss)(void *context, int cpu, uint64_t time_ns, uint64_t count);
	void *context;
};

int raw_ring_open(struct raw_ring **out, const struct instance *instance, int cpu,
		  struct error *err);
/* Accepts NULL. */
void raw_ring_close(struct raw_ring *ring);

/* False if the ring is empty. A writer can outrun us, so a loop needs another end as well. */
bool raw_ring_read_page(struct raw_ring *ring, const struct raw_visitor *visitor);
/* The time of the latest record that has been read. */
uint64_t raw_ring_read_up_to_ns(const struct raw_ring *ring);
/* What the instance's clock shows now, to a microsecond; 0 if it cannot be read. */
uint64_t raw_ring_now_ns(const struct raw_ring *ring);
