/* Opens and filters the event that takes stacks, and translates its registers. */

#include "trace/perf_sampler.h"

#include <asm/perf_regs.h>
#include <sys/ioctl.h>

#include "perf/event.h"
#include "trace/clock.h"

#define SAMPLE_TYPE \
	(PERF_SAMPLE_TIME | PERF_SAMPLE_CALLCHAIN | PERF_SAMPLE_REGS_USER | PERF_SAMPLE_STACK_USER)
/* The bit of common_flags that is set while a softirq runs. */
#define FLAG_IN_SOFTIRQ 0x10
/* The filter runs at every tick, so a larger workload is left out as one range of numbers. */
#define LISTED_THREAD_LIMIT 32

#if defined(__x86_64__)
#define TICK_TRACEPOINT "local_timer_entry"
#define TICK_NAME "local_timer"
#define TICK_FILTER ""
/* From AX to IP, and from R8 to R15. */
#define REGISTER_MASK (0x1ffULL << PERF_REG_X86_AX | 0xffULL << PERF_REG_X86_R8)
/* DWARF's number for each register of the mask. */
static const unsigned char dwarf_numbers[] = { 0, 3, 2,	 1,  4,	 5,  6,	 7, 16,
					       8, 9, 10, 11, 12, 13, 14, 15 };
#define DWARF_NUMBER(index) dwarf_numbers[index]
#elif defined(__aarch64__)
#define TICK_TRACEPOINT "irq_handler_entry"
#define TICK_NAME "arch_timer"
#define TICK_FILTER "name == \"" TICK_NAME "\" && "
#define REGISTER_MASK ((1ULL << (PERF_REG_ARM64_PC + 1)) - 1)
#define DWARF_NUMBER(index) (index)
#else
#define TICK_TRACEPOINT ""
#define TICK_NAME ""
#define TICK_FILTER ""
#define REGISTER_MASK 0
#define DWARF_NUMBER(index) (index)
#endif

const struct tracepoint *perf_sampler_find_tick(const struct tracepoints *points)
{
	FOR_EACH(point, points->points, points->count)
		if (str_equal(point->row->name, TICK_TRACEPOINT))
			return point;
	return NULL;
}

bool perf_sampler_is_tick(const struct trace_event *event)
{
	return event->type == TRACE_ENTER && event->cause.kind == CAUSE_IRQ &&
	       str_equal(event->cause.name, TICK_NAME);
}

int perf_sampler_open(struct perf_sampler *sampler, const struct tracepoint *tick, int cpu,
		      size_t ring_bytes)
{
	struct perf_event_attr attr = {
		.type = PERF_TYPE_TRACEPOINT,
		.config = tick->format.id,
		.sample_period = 1,
		.sample_type = SAMPLE_TYPE,
		.sample_regs_user = REGISTER_MASK,
		.sample_stack_user = STACK_TABLE_USER_BYTES,
		.sample_max_stack = STACK_TABLE_KERNEL_DEPTH,
		.exclude_callchain_user = true,
		.sample_id_all = true,
		.disabled = true,
		.use_clockid = true,
		.clockid = NOISE_CLOCK,
		/* The kernel interrupts the CPU each time that it has written so much. */
		.watermark = true,
		.wakeup_watermark = ring_bytes,
	};

	*sampler = (struct perf_sampler){ .fd = -1 };

	AUTO_CLOSE int fd = perf_open_on_cpu(&attr, cpu, -1);
	if (fd < 0)
		return fd;

	int rc = perf_ring_map(&sampler->ring, fd, ring_bytes);
	if (rc < 0)
		return rc;
	sampler->fd = MOVE_FD(fd);
	return 0;
}

static void leave_out_workload(const struct thread_set *workload, struct buf *filter)
{
	bool are_listed = workload->count <= LISTED_THREAD_LIMIT;
	unsigned first = UINT_MAX, last = 0;

	FOR_EACH(bucket, workload->buckets, THREAD_SET_BUCKETS)
		FOR_EACH(host_tid, bucket->host_tids, THREAD_SET_WAYS) {
			if (!*host_tid)
				continue;
			if (are_listed)
				buf_printf(filter, " && common_pid != %u", *host_tid);
			first = MIN(first, *host_tid);
			last = MAX(last, *host_tid);
		}
	if (!are_listed)
		buf_printf(filter, " && (common_pid < %u || common_pid > %u)", first, last);
}

int perf_sampler_enable(const struct perf_sampler *sampler, const struct thread_set *workload)
{
	AUTO_BUF struct buf filter = { 0 };

	/* A probe goes by its name: its number may change, or be unknown in a PID namespace. */
	buf_printf(&filter,
		   TICK_FILTER "(common_flags & %d || common_pid != 0 && !(COMM ~ \"quietcore/*\")",
		   FLAG_IN_SOFTIRQ);
	leave_out_workload(workload, &filter);
	buf_puts(&filter, ")");
	if (filter.failed)
		return -ENOMEM;
	if (ioctl(sampler->fd, PERF_EVENT_IOC_SET_FILTER, filter.data) < 0 ||
	    ioctl(sampler->fd, PERF_EVENT_IOC_ENABLE, 0) < 0)
		return -errno;
	return 0;
}

void perf_sampler_pause(const struct perf_sampler *sampler, bool is_paused)
{
	ioctl(sampler->fd, PERF_EVENT_IOC_PAUSE_OUTPUT, (unsigned long)is_paused);
}

void perf_sampler_close(struct perf_sampler *sampler)
{
	perf_ring_unmap(&sampler->ring);
	close_fd(&sampler->fd);
}

bool perf_sampler_parse(const struct perf_event_header *header, struct perf_record *out)
{
	if (header->type == PERF_RECORD_LOST)
		return perf_record_parse_lost(header, SAMPLE_TYPE, out);
	return header->type == PERF_RECORD_SAMPLE &&
	       perf_record_parse_sample(header, SAMPLE_TYPE, REGISTER_MASK, out);
}

void perf_sampler_read_stack(const struct perf_record *record, struct stack_table_sample *out)
{
	out->kernel = record->callchain;
	out->kernel_count = record->callchain_length;
	if (out->kernel_count && out->kernel[0] == (uint64_t)PERF_CONTEXT_KERNEL) {
		out->kernel++;
		out->kernel_count--;
	}
	out->is_of_interrupted = true;
	out->has_user_part = record->user_abi == PERF_SAMPLE_REGS_ABI_64;
	if (!out->has_user_part)
		return;
	for (int i = 0; i < __builtin_popcountll(REGISTER_MASK); i++)
		out->registers[DWARF_NUMBER(i)] = record->user_registers[i];
	out->user_stack = record->user_stack.bytes;
	out->user_stack_size = record->user_stack.size;
}
