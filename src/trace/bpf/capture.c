/* Maps the ring of stacks and the shared state, and serves both at each drain. */

#include "trace/bpf/capture.h"

#include <sys/mman.h>

#include "trace/bpf/libbpf.h"

/* A stack takes 9 kB. This is room for what the budgets allow in a few polls. */
#define RING_BYTES_FOR_TARGET (128U << 10)
#define SMALLEST_RING_BYTES (1U << 20)
#define LARGEST_RING_BYTES (16U << 20)

static size_t ring_bytes(const struct trace_request *request)
{
	size_t bytes = SMALLEST_RING_BYTES;

	while (request->stacks && bytes < LARGEST_RING_BYTES &&
	       bytes < request->targets->count * RING_BYTES_FOR_TARGET)
		bytes *= 2;
	return bytes;
}

void capture_size_maps(struct object *object, const struct trace_request *request)
{
	struct bpf_map *ring =
		libbpf.bpf_object__find_map_by_name(object_handle(object), "capture_stacks");

	if (request->stacks || request->traces_calls)
		libbpf.bpf_map__set_max_entries(ring, ring_bytes(request));
}

int capture_open(struct capture *capture, const struct object *object,
		 const struct trace_request *request, const struct timebase *timebase,
		 struct error *err)
{
	if (!request->stacks && !request->traces_calls)
		return 0;
	capture->decoder.stacks = request->stacks;
	capture->workload = &request->targets->workload;
	capture->timebase = timebase;

	int rc = ring_reader_map(&capture->ring, object_map_fd(object, "capture_stacks"),
				 ring_bytes(request));
	if (rc < 0)
		return error_system(err, -rc, "cannot map the ring buffer for stacks");

	void *shared = mmap(NULL, sizeof(*capture->shared), PROT_READ | PROT_WRITE, MAP_SHARED,
			    object_map_fd(object, "capture_shared"), 0);
	if (shared == MAP_FAILED)
		return error_system(err, errno, "cannot map the state for stacks");
	madvise(shared, sizeof(*capture->shared), MADV_DONTFORK);
	capture->shared = shared;
	return 0;
}

void capture_close(struct capture *capture)
{
	ring_reader_unmap(&capture->ring);
	if (capture->shared)
		munmap(MOVE(capture->shared), sizeof(*capture->shared));
}

static void take_stack(void *context, const void *record, size_t size)
{
	struct capture *capture = context;
	const struct capture_stack *stack = record;

	if (size >= sizeof(*stack))
		capture_decoder_add_stack(&capture->decoder, stack,
					  timebase_noise_ns(capture->timebase, stack->time_ns));
}

void capture_drain(struct capture *capture)
{
	struct capture_shared *shared = capture->shared;

	if (!shared)
		return;
	if (shared->workload.changes != capture->workload->changes)
		shared->workload = *capture->workload;
	ring_reader_snapshot(&capture->ring);
	ring_reader_drain(&capture->ring, take_stack, capture);

	uint64_t skipped = __atomic_load_n(&shared->skipped, __ATOMIC_RELAXED);
	if (skipped != capture->counted_skipped)
		stack_table_count_skipped(capture->decoder.stacks,
					  skipped - capture->counted_skipped);
	capture->counted_skipped = skipped;
}
