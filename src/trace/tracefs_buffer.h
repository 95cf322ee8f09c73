/* One CPU's ring of a tracefs instance, read without waiting. Times are the instance's clock. */
#pragma once

#include "trace/format.h"
#include "trace/tracefs_instance.h"

struct tracefs_buffer;

struct tracefs_buffer_visitor {
	void (*on_record)(void *context, int cpu, uint64_t time_ns, struct trace_data data);
	/* That many records are missing before the next one, which has that time. */
	void (*on_loss)(void *context, int cpu, uint64_t time_ns, uint64_t count);
	void *context;
};

int tracefs_buffer_open(struct tracefs_buffer **out, const struct tracefs_instance *instance,
			int cpu, struct error *err);
/* Accepts NULL. */
void tracefs_buffer_close(struct tracefs_buffer *buffer);

/*
 * False if the buffer is empty. The kernel may write faster than we read, so a loop over this needs
 * a second condition to end it.
 */
bool tracefs_buffer_read_page(struct tracefs_buffer *buffer,
			      const struct tracefs_buffer_visitor *visitor);
/* The time of the latest record that has been read. */
uint64_t tracefs_buffer_read_up_to_ns(const struct tracefs_buffer *buffer);
/* What the instance's clock shows now, to a microsecond; 0 if it cannot be read. */
uint64_t tracefs_buffer_now_ns(const struct tracefs_buffer *buffer);
