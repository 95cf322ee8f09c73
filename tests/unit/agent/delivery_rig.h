/* A real queue and spool on the simulated clock, between a source of numbered lines and a store. */
#pragma once

#include <signal.h>
#include <sys/resource.h>
#include <sys/statvfs.h>
#include <unistd.h>

#include "agent/delivery/queue.h"
#include "agent/delivery/spool.h"
#include "base/log.h"
#include "simulation.h"

#define LINE_COUNT_LIMIT 100000
#define LINE_BYTES 100
#define NUMBER_OFFSET 80
#define TIMEOUT_NS (5 * NS_PER_S)
#define MINUTE_NS (60 * NS_PER_S)
#define HOUR_NS (60 * MINUTE_NS)

/* How the store behaves. All zero is a store that is well. */
struct store_behaviour {
	int failure;		/* its answer to everything */
	unsigned flaky_percent; /* of requests get -EREMOTEIO */
	unsigned fails_one_in;	/* one request in so many gets it, in turn, as behind a balancer */
	bool takes_no_new_line; /* those get it, as when no shard can be made */
	uint64_t latency_ns, bytes_per_s;
	size_t most_bytes;
	bool hangs; /* and cannot be cancelled */
};

static struct rig {
	struct tree tree;
	struct queue_request request;
	struct queue *queue;
	struct stats_flow past; /* of the queues that have stopped */
	uint64_t disk_bytes, others_bytes;

	struct store_behaviour behaviour;
	struct line_fate {
		bool is_bad; /* the store fails each request that holds it */
		bool is_acknowledged, is_refused;
	} lines[LINE_COUNT_LIMIT];
	uint64_t offered, acknowledged, next_in_order, out_of_order;
	uint64_t requests, timeouts, probes;
	size_t last_bytes;
	char last_id[128];
} rig;

static uint64_t file_bytes(const char *name)
{
	struct stat file = { 0 };
	char path[128];

	STR_FORMAT(path, "%s/%s", rig.tree.root, name);
	lstat(path, &file);
	return file.st_size;
}

static uint64_t spool_bytes(void)
{
	return file_bytes("s.spool") + file_bytes("s.spool-wal");
}

WRAPPED(statvfs, UNUSED const char *path, struct statvfs *out)
{
	uint64_t used = MIN(rig.others_bytes + spool_bytes(), rig.disk_bytes);

	*out = (struct statvfs){ .f_frsize = 1,
				 .f_blocks = rig.disk_bytes,
				 .f_bavail = rig.disk_bytes - used };
	return 0;
}

/* The name that it has with 64-bit file offsets. */
WRAPPED(statvfs64, const char *path, struct statvfs *out)
{
	return __wrap_statvfs(path, out);
}

/* Every write to a file then fails in earnest, within SQLite too. */
static void refuse_writes(bool refuses)
{
	struct rlimit limit;

	getrlimit(RLIMIT_FSIZE, &limit);
	limit.rlim_cur = refuses ? 0 : limit.rlim_max;
	signal(SIGXFSZ, SIG_IGN);
	setrlimit(RLIMIT_FSIZE, &limit);
}

static void fill_disk(bool is_full)
{
	rig.others_bytes = is_full ? rig.disk_bytes : 0;
	refuse_writes(is_full);
}

/* From the first with NULL. Returns NULL after the last. */
static const char *next_line(const struct queue_batch *batch, const char *line)
{
	line = line ? line + LINE_BYTES : batch->lines;
	return line < batch->lines + batch->length ? line : NULL;
}

/* Without the string functions, for which the sanitizer would measure the whole batch each time. */
static uint64_t number_of(const char *line)
{
	const char *digits = line + NUMBER_OFFSET;
	uint64_t number = 0;

	scan_u64(&digits, &number);
	return number;
}

/* Returns false if it is cancelled first. */
static bool take_time(const struct queue_batch *batch, uint64_t ns)
{
	for (uint64_t end_ns = simulated_ns + ns; simulated_ns < end_ns && !*batch->is_cancelled;)
		sleep_ns(MIN(end_ns - simulated_ns, 250 * NS_PER_MS));
	return !*batch->is_cancelled;
}

static int answer(const struct queue_batch *batch)
{
	struct store_behaviour behaviour = rig.behaviour;
	uint64_t ns =
		NS_PER_MS + behaviour.latency_ns +
		(behaviour.bytes_per_s ? batch->length * NS_PER_S / behaviour.bytes_per_s : 0);

	while (rig.behaviour.hangs)
		sleep_ns(NS_PER_S);
	if (!take_time(batch, MIN(ns, TIMEOUT_NS)))
		return -EAGAIN;
	if (ns > TIMEOUT_NS)
		return -ETIMEDOUT;
	if (behaviour.failure)
		return behaviour.failure;
	if (behaviour.most_bytes && batch->length > behaviour.most_bytes)
		return -EMSGSIZE;
	if (random_between(&simulation_seed, 1, 100) <= behaviour.flaky_percent)
		return -EREMOTEIO;
	if (behaviour.fails_one_in && rig.requests % behaviour.fails_one_in == 0)
		return -EREMOTEIO;
	for (const char *line = NULL; (line = next_line(batch, line));) {
		const struct line_fate *fate = &rig.lines[number_of(line)];

		if (fate->is_bad || (behaviour.takes_no_new_line && !fate->is_acknowledged))
			return -EREMOTEIO;
	}
	return 0;
}

static int send_to_store(UNUSED void *context, struct queue_batch *batch, struct error *err)
{
	int rc = answer(batch);

	rig.requests++;
	rig.timeouts += rc == -ETIMEDOUT;
	rig.last_bytes = batch->length;
	STR_COPY(rig.last_id, batch->id);
	error_format(err, "the store answers %d", rc);
	if (str_after(batch->id, "probe-")) {
		rig.probes += rc == 0;
		return rc;
	}
	for (const char *line = NULL; (line = next_line(batch, line));) {
		uint64_t number = number_of(line);

		if (rc == -EINVAL || (rc == -EACCES && !rig.request.spool_folder))
			rig.lines[number].is_refused = true;
		if (rc < 0)
			continue;
		rig.lines[number].is_acknowledged = true;
		rig.acknowledged++;
		rig.out_of_order += number < rig.next_in_order;
		rig.next_in_order = number + 1;
	}
	return rc;
}

/* Of all queues so far. */
static struct stats_flow flow(void)
{
	struct stats_flow sum = rig.past;

	if (rig.queue)
		queue_count(rig.queue, &sum);
	return sum;
}

/* The lines follow LINE_BYTES and NUMBER_OFFSET. */
static void offer(uint64_t count)
{
	AUTO_BUF struct buf text = { 0 };

	while (count) {
		uint64_t part = MIN(count, 500);

		buf_clear(&text);
		for (uint64_t i = 0; i < part; i++)
			buf_printf(&text, "m,pad=%067d value=%07jui 1700000000\n", 0,
				   (uintmax_t)rig.offered++);
		queue_add(rig.queue, &text, part, false);
		count -= part;
	}
}

static struct queue *new_queue(void)
{
	struct queue *queue = NULL;
	struct error err;

	assert_int_equal(queue_new(&rig.request, &queue, &err), 0);
	return queue;
}

static void start_queue(struct queue *queue)
{
	struct error err;

	rig.queue = queue;
	assert_int_equal(queue_start(queue, &err), 0);
}

static void stop_queue(struct queue *successor)
{
	queue_begin_stop(rig.queue, simulated_ns + 3 * NS_PER_S, successor);
	assert_true(queue_stop(rig.queue));
	if (successor)
		queue_inherit(successor, rig.queue);
	rig.past = flow();
	rig.past.queued = 0;
	queue_free(MOVE(rig.queue));
}

static void reload(void)
{
	struct queue *successor = new_queue();

	stop_queue(successor);
	start_queue(successor);
}

static void restart(void)
{
	stop_queue(NULL);
	start_queue(new_queue());
}

static bool drains_within(uint64_t ns)
{
	for (uint64_t end_ns = simulated_ns + ns; flow().queued && simulated_ns < end_ns;)
		sleep_ns(NS_PER_S / 2);
	return !flow().queued;
}

/* With the keys' defaults. The folder is in memory if it can be, as the spool syncs each write. */
static void rig_begin(uint64_t seed)
{
	memset(&rig, 0, sizeof(rig));
	simulation_seed = seed;
	STR_COPY(rig.tree.root, "/dev/shm/quietcore-test-XXXXXX");
	if (!mkdtemp(rig.tree.root))
		rig.tree = tree_new();
	rig.disk_bytes = UINT64_C(1) << 40;
	rig.request = (struct queue_request){ "s",
					      { NS_PER_S },
					      .max_bytes = 32 << 20,
					      .delay_ns = 5 * NS_PER_S,
					      .batch_bytes = 1 << 20,
					      .first_pause_ns = NS_PER_S / 2,
					      .longest_pause_ns = 10 * NS_PER_S,
					      .pause_factor = 2,
					      .max_spool_bytes = 1 << 30,
					      .send = send_to_store };
	log_set_level(LOG_LEVEL_FATAL);
}

static void rig_end(void)
{
	refuse_writes(false);
	if (rig.queue)
		stop_queue(NULL);
	tree_remove(&rig.tree);
}

static void use_spool(void)
{
	struct error err;

	assert_int_equal(spool_prepare(&err), 0);
	rig.request.spool_folder = rig.tree.root;
}
