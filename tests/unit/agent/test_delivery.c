/* The queue and the spool, on a simulated clock. */

#include <fcntl.h>

#include "delivery_rig.h"

static int start(UNUSED void **state)
{
	rig_begin(1);
	return 0;
}

static int stop(UNUSED void **state)
{
	rig_end();
	return 0;
}

static void assert_all_delivered_once(void)
{
	refuse_writes(false);
	assert_int_equal(flow().dropped, 0);
	assert_int_equal(flow().out, rig.offered);
	assert_int_equal(rig.acknowledged, rig.offered);
	assert_int_equal(rig.out_of_order, 0);
}

/* The lines wait for a store that is down, which then behaves as given. */
static void after_outage(uint64_t count, struct store_behaviour behaviour)
{
	rig.behaviour = (struct store_behaviour){ -EAGAIN };
	offer(count);
	sleep_ns(MINUTE_NS);
	rig.behaviour = behaviour;
}

TEST(a_backlog_drains_over_a_slow_link_with_few_timeouts)
{
	for (int keeps_ids = 0; keeps_ids <= 1; keeps_ids++) {
		rig.request.keeps_ids = keeps_ids;
		rig.timeouts = 0;
		start_queue(new_queue());
		after_outage(40000, (struct store_behaviour){ .bytes_per_s = 50000 });
		/* The link alone takes 80 s. */
		assert_true(drains_within(150 * NS_PER_S));
		assert_in_range(rig.timeouts, 1, 8);
		stop_queue(NULL);
	}
	assert_all_delivered_once();
}

TEST(batches_grow_again_after_each_cause)
{
	const struct store_behaviour causes[] = { { .latency_ns = HOUR_NS },
						  { .most_bytes = 2000 } };

	start_queue(new_queue());
	FOR_EACH(cause, causes, ARRAY_SIZE(causes)) {
		after_outage(1000, *cause);
		sleep_ns(10 * MINUTE_NS);
		assert_in_range(rig.last_bytes, 1, 2000);
		/* Too slow for its speed alone to show that a larger batch would do. */
		after_outage(20000, (struct store_behaviour){ .latency_ns = 2 * NS_PER_S });
		assert_true(drains_within(10 * MINUTE_NS));
		after_outage(10000, (struct store_behaviour){ 0 });
		assert_true(drains_within(MINUTE_NS));
		assert_int_equal(rig.last_bytes, 1000000);
	}
	assert_all_delivered_once();
}

TEST(a_lasting_limit_costs_few_refusals)
{
	start_queue(new_queue());
	after_outage(50000, (struct store_behaviour){ .most_bytes = 2000 });
	rig.requests = 0;
	assert_true(drains_within(MINUTE_NS));
	/* Halving may end at just over half of what fits. */
	assert_in_range(rig.requests, 2500, 5100);
	assert_all_delivered_once();
}

TEST(a_batch_keeps_its_id_over_timeouts_a_reload_and_a_restart)
{
	char id[sizeof(rig.last_id)];

	use_spool();
	rig.request.keeps_ids = true;
	rig.request.batch_lines = 100;
	start_queue(new_queue());
	after_outage(400, (struct store_behaviour){ .latency_ns = NS_PER_S });
	while (!rig.acknowledged)
		sleep_ns(NS_PER_S / 10);
	rig.behaviour.latency_ns = HOUR_NS;
	while (!rig.timeouts)
		sleep_ns(NS_PER_S / 10);
	STR_COPY(id, rig.last_id);
	for (int i = 0; i < 3; i++) {
		rig.last_id[0] = '\0';
		sleep_ns(20 * NS_PER_S);
		assert_string_equal(rig.last_id, id);
		(i ? restart : reload)();
	}
	rig.behaviour = (struct store_behaviour){ 0 };
	assert_true(drains_within(MINUTE_NS));
	assert_all_delivered_once();
}

TEST(a_store_that_fails_everything_for_a_day_costs_no_line)
{
	start_queue(new_queue());
	for (int hour = 0; hour < 48; hour++) {
		offer(hour ? 100 : 1);
		sleep_ns(HOUR_NS);
		rig.behaviour.failure = hour < 24 ? -EREMOTEIO : -EAGAIN;
	}
	rig.behaviour.failure = 0;
	assert_true(drains_within(11 * NS_PER_S));
	assert_all_delivered_once();
	assert_int_equal(rig.probes, 0);
}

TEST(a_store_that_fails_at_random_costs_no_line)
{
	start_queue(new_queue());
	for (int i = 0; i < 9000; i++) {
		rig.behaviour.flaky_percent = 10 + i / 1000 * 10;
		offer(1);
		assert_true(drains_within(HOUR_NS));
	}
	assert_all_delivered_once();
}

TEST(a_store_that_takes_only_what_it_has_costs_no_line)
{
	start_queue(new_queue());
	offer(100);
	assert_true(drains_within(MINUTE_NS));
	rig.behaviour.takes_no_new_line = true;
	for (int minute = 0; minute < 60; minute++) {
		offer(100);
		sleep_ns(MINUTE_NS);
	}
	rig.behaviour.takes_no_new_line = false;
	assert_true(drains_within(MINUTE_NS));
	assert_all_delivered_once();
}

TEST(a_balancer_with_a_dead_server_costs_no_line)
{
	start_queue(new_queue());
	offer(1);
	assert_true(drains_within(MINUTE_NS));
	for (unsigned i = 0; i < 24; i++) {
		rig.behaviour.failure = -EREMOTEIO;
		offer(100);
		sleep_ns(MINUTE_NS);
		rig.requests += i / 3;
		rig.behaviour = (struct store_behaviour){ .fails_one_in = 2 + i % 3 };
		assert_true(drains_within(10 * MINUTE_NS));
	}
	assert_all_delivered_once();
}

TEST(only_the_lines_that_are_never_taken_are_given_up)
{
	const int bad[] = { 0, 1, 777, 4999 };

	FOR_EACH(number, bad, ARRAY_SIZE(bad))
		rig.lines[*number].is_bad = true;
	start_queue(new_queue());
	offer(5000);
	assert_true(drains_within(30 * NS_PER_S));
	assert_int_equal(flow().dropped, 4);
	assert_int_equal(rig.acknowledged, 4996);
	assert_int_equal(rig.out_of_order, 0);
	assert_in_range(rig.requests, 1, 200);
}

TEST(a_spooled_batch_of_bad_lines_is_passed_by_after_a_restart)
{
	FOR_EACH(line, rig.lines, 10000)
		line->is_bad = true;
	use_spool();
	start_queue(new_queue());
	offer(10000);
	sleep_ns(HOUR_NS);
	/* Nothing shows yet that the store is well. */
	assert_int_equal(flow().queued, 10000);
	restart();
	rig.requests = 0;
	offer(1000);
	assert_true(drains_within(MINUTE_NS));
	assert_int_equal(flow().dropped, 10000);
	assert_int_equal(rig.acknowledged, 1000);
	assert_in_range(rig.requests, 1, 2000);
}

TEST(a_store_that_goes_down_during_a_search_costs_no_good_line)
{
	rig.lines[10].is_bad = rig.lines[900].is_bad = true;
	start_queue(new_queue());
	offer(1000);
	while (!flow().dropped)
		sleep_ns(NS_PER_MS);
	rig.behaviour.failure = -EREMOTEIO;
	sleep_ns(HOUR_NS);
	assert_int_equal(flow().dropped, 1);
	rig.behaviour.failure = 0;
	assert_true(drains_within(MINUTE_NS));
	assert_int_equal(rig.acknowledged, 998);
}

TEST(the_spool_leaves_a_tenth_of_the_disk_and_gives_its_room_back)
{
	use_spool();
	rig.disk_bytes = 4 << 20;
	start_queue(new_queue());
	rig.behaviour.failure = -EAGAIN;
	for (int i = 0; i < 100; i++) {
		offer(500);
		sleep_ns(NS_PER_S);
		assert_in_range(spool_bytes(), 0, rig.disk_bytes * 9 / 10);
	}
	assert_in_range(spool_bytes(), rig.disk_bytes * 6 / 10, rig.disk_bytes * 9 / 10);
	rig.behaviour.failure = 0;
	assert_true(drains_within(MINUTE_NS));
	assert_in_range(spool_bytes(), 0, 16384);
	assert_all_delivered_once();
}

TEST(a_disk_that_others_fill_repeats_nothing_over_restarts_and_is_left_empty)
{
	use_spool();
	rig.request.batch_bytes = 100000;
	rig.request.batch_lines = 70;
	start_queue(new_queue());
	after_outage(5000, (struct store_behaviour){ .latency_ns = 900 * NS_PER_MS });
	fill_disk(true);
	for (int i = 0; i < 5; i++) {
		sleep_ns(7 * NS_PER_S);
		restart();
	}

	uint64_t midway = rig.acknowledged;
	bool has_drained = drains_within(10 * MINUTE_NS);
	fill_disk(false);
	assert_true(has_drained);
	assert_in_range(midway, 1500, 4500);
	assert_in_range(spool_bytes() + file_bytes("s.spool-sent"), 0, 16384);
	after_outage(10, (struct store_behaviour){ -EAGAIN });
	restart();
	rig.behaviour.failure = 0;
	assert_true(drains_within(MINUTE_NS));
	assert_all_delivered_once();
}

TEST(a_sink_that_hangs_hands_its_lines_on_and_is_freed_when_it_ends)
{
	struct queue *hanging = new_queue(), *successor = new_queue();

	start_queue(hanging);
	rig.behaviour.hangs = true;
	offer(100);
	sleep_ns(MINUTE_NS);
	offer(100);

	uint64_t start_ns = simulated_ns;
	queue_begin_stop(hanging, start_ns + 3 * NS_PER_S, successor);
	assert_false(queue_stop(hanging));
	assert_in_range(simulated_ns - start_ns, 0, 4 * NS_PER_S);
	queue_inherit(successor, hanging);
	start_queue(successor);
	assert_false(queue_has_ended(hanging));
	rig.behaviour.hangs = false;
	assert_true(drains_within(MINUTE_NS));
	sleep_ns(MINUTE_NS);
	assert_true(queue_has_ended(hanging));
	queue_free(hanging);
	assert_all_delivered_once();
}

/* Each of the 20 rows has 500 lines. Returns how many arrive. */
static uint64_t after_damage(off_t zeroed_page, off_t cut_bytes)
{
	static const char zeros[4096];
	char path[128];

	rig_end();
	rig_begin(1);
	use_spool();
	rig.request.batch_bytes = 50000;
	start_queue(new_queue());
	after_outage(10000, (struct store_behaviour){ -EAGAIN });
	stop_queue(NULL);
	STR_FORMAT(path, "%s/s.spool", rig.tree.root);

	AUTO_CLOSE int fd = open(path, O_WRONLY | O_CLOEXEC);
	if (zeroed_page)
		assert_int_equal(pwrite(fd, zeros, 4096, (zeroed_page - 1) * 4096), 4096);
	assert_int_equal(ftruncate(fd, file_bytes("s.spool") - cut_bytes), 0);
	rig.behaviour.failure = 0;
	start_queue(new_queue());
	assert_true(drains_within(MINUTE_NS));
	assert_int_equal(rig.out_of_order, 0);
	assert_true(file_bytes("s.spool.damaged") > 0);
	return rig.acknowledged;
}

TEST(damage_costs_only_the_rows_that_it_touches)
{
	/* The file's header, and the root of the table. */
	assert_int_equal(after_damage(1, 0), 10000);
	assert_int_equal(after_damage(3, 0), 10000);
	assert_in_range(after_damage(0, 4096), 9000, 9500);
}

static uint64_t seed;

static uint64_t between(uint64_t low, uint64_t high)
{
	return random_between(&seed, low, high);
}

static struct store_behaviour any_behaviour(void)
{
	static const int failures[] = { -EAGAIN, -EREMOTEIO, -EACCES, -EINVAL };
	struct store_behaviour behaviour = { 0 };

	if (between(0, 1))
		behaviour.failure = failures[between(0, ARRAY_SIZE(failures) - 1)];
	if (!between(0, 3))
		behaviour.latency_ns = between(0, 8000) * NS_PER_MS;
	if (!between(0, 3))
		behaviour.bytes_per_s = between(100, 20000);
	if (!between(0, 3))
		behaviour.most_bytes = between(100, 20000);
	return behaviour;
}

/*
 * Returns how many lines it rightly cost: those that had no room in memory, or on disk at a stop.
 */
static uint64_t take_any_step(bool *is_disk_full)
{
	uint64_t before = flow().dropped;

	switch (between(0, 9)) {
	case 0:
	case 1:
		rig.behaviour = any_behaviour();
		return 0;
	case 2:
		reload();
		return 0;
	case 3:
		restart();
		return *is_disk_full || !rig.request.spool_folder ? flow().dropped - before : 0;
	case 4:
		*is_disk_full = between(0, 1);
		/* Either the disk is seen to be full, or writes fail without that warning. */
		fill_disk(*is_disk_full);
		rig.others_bytes *= between(0, 1);
		return 0;
	case 5:
	case 6:
		sleep_ns(between(1, UINT64_C(1) << between(1, 18)) * NS_PER_MS);
		return 0;
	default:
		offer(between(1, 1 << between(0, 9)));
		return flow().dropped - before;
	}
}

static const char *run_any_history(void)
{
	bool is_disk_full = false, adds_up = true;
	uint64_t excused = 0, missing = 0;

	if (between(0, 3))
		use_spool();
	rig.request.keeps_ids = !between(0, 3);
	rig.request.max_bytes = between(0, 3) ? 32 << 20 : between(1000, 100000);
	rig.request.batch_bytes = between(0, 1) ? 1 << 20 : between(100, 30000);
	rig.request.batch_lines = between(0, 1) ? 0 : between(1, 100);
	for (uint64_t left = between(0, 1) * between(0, 12); left; left--)
		rig.lines[between(0, 1000)].is_bad = true;
	start_queue(new_queue());
	for (int step = 0; step < 80; step++) {
		struct stats_flow now = { 0 };

		excused += take_any_step(&is_disk_full);
		queue_count(rig.queue, &now);
		adds_up &= now.in == now.out + now.dropped + now.queued;
	}
	fill_disk(false);
	rig.behaviour = (struct store_behaviour){ 0 };
	sleep_ns(2 * NS_PER_S);
	/* A good line, without which bad ones cannot be distinguished from a store that is down. */
	uint64_t before = flow().dropped;
	rig.lines[rig.offered].is_bad = false;
	offer(1);
	excused += flow().dropped - before;
	if (!drains_within(5 * MINUTE_NS))
		return "the queue does not drain";
	restart();
	sleep_ns(MINUTE_NS);
	FOR_EACH(line, rig.lines, rig.offered)
		missing += !line->is_acknowledged && !line->is_bad && !line->is_refused;
	if (!adds_up)
		return "the counts did not add up at some moment";
	if (rig.out_of_order)
		return "a line came twice, or out of order";
	if (flow().out != rig.acknowledged || flow().out + flow().dropped != rig.offered)
		return "a line is neither delivered nor counted";
	if (missing > excused)
		return "a line was given up without need";
	return spool_bytes() > 32768 ? "the spool keeps its room" : NULL;
}

/* QUIETCORE_SEEDS asks for more of them. */
TEST(under_any_history_each_line_is_delivered_in_order_or_counted)
{
	int64_t count = 100;

	parse_i64(getenv("QUIETCORE_SEEDS") ?: "", 1, INT64_MAX, &count);
	for (int64_t i = 1; i <= count; i++) {
		rig_end();
		rig_begin(seed = i);

		const char *fault = run_any_history();
		if (fault)
			fail_msg("seed %jd: %s", (intmax_t)i, fault);
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		RUN_FRESH(a_backlog_drains_over_a_slow_link_with_few_timeouts),
		RUN_FRESH(batches_grow_again_after_each_cause),
		RUN_FRESH(a_lasting_limit_costs_few_refusals),
		RUN_FRESH(a_batch_keeps_its_id_over_timeouts_a_reload_and_a_restart),
		RUN_FRESH(a_store_that_fails_everything_for_a_day_costs_no_line),
		RUN_FRESH(a_store_that_fails_at_random_costs_no_line),
		RUN_FRESH(a_store_that_takes_only_what_it_has_costs_no_line),
		RUN_FRESH(a_balancer_with_a_dead_server_costs_no_line),
		RUN_FRESH(only_the_lines_that_are_never_taken_are_given_up),
		RUN_FRESH(a_spooled_batch_of_bad_lines_is_passed_by_after_a_restart),
		RUN_FRESH(a_store_that_goes_down_during_a_search_costs_no_good_line),
		RUN_FRESH(the_spool_leaves_a_tenth_of_the_disk_and_gives_its_room_back),
		RUN_FRESH(a_disk_that_others_fill_repeats_nothing_over_restarts_and_is_left_empty),
		RUN_FRESH(a_sink_that_hangs_hands_its_lines_on_and_is_freed_when_it_ends),
		RUN_FRESH(damage_costs_only_the_rows_that_it_touches),
		RUN_FRESH(under_any_history_each_line_is_delivered_in_order_or_counted),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
