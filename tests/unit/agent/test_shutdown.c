/* The order of a collector's hooks at a reload, also when the old thread ends late. */
#include <stdatomic.h>

#include "agent/shutdown.h"
#include "base/duration.h"
#include "unit.h"

struct test_collector {
	struct collector collector;
	struct collector *predecessor;
	atomic_bool has_successor;
};

static atomic_bool must_hang, has_collected, has_finished, has_finished_with_successor;
static int closed_count;

static int collect(UNUSED struct collector *collector, UNUSED const struct collector_tick *tick,
		   UNUSED struct error *err)
{
	has_collected = true;
	while (must_hang)
		sleep_ns(NS_PER_MS);
	return 0;
}

static void inherit(struct collector *successor, struct collector *predecessor)
{
	((struct test_collector *)successor)->predecessor = predecessor;
	((struct test_collector *)predecessor)->has_successor = true;
}

static void finish(struct collector *collector)
{
	has_finished_with_successor = ((struct test_collector *)collector)->has_successor;
	has_finished = true;
}

static void close_collector(UNUSED struct collector *collector)
{
	closed_count++;
}

#define HOOKS                                                                          \
	.size = sizeof(struct test_collector), .inherit = inherit, .collect = collect, \
	.finish = finish, .close = close_collector
static const struct collector_type one_type = { "one", HOOKS }, other_type = { "other", HOOKS };

static struct setup *setup_with(const struct collector_type *type)
{
	static const struct config_node no_options = { NODE_NULL };
	struct setup *setup = calloc(1, sizeof(*setup));
	struct collector **slot = ARRAY_PUSH(setup->collectors, setup->collector_count);
	struct error err;

	setup->layout.settings.interval_ns = 3600 * NS_PER_S;
	setup->router.start_ns = clock_ns(CLOCK_MONOTONIC);
	assert_int_equal(collector_new(type, &no_options, &setup->layout.settings, slot, &err), 0);
	return setup;
}

/* Runs a collector of `one_type`, and replaces it with `next`. Returns whether that inherited. */
static bool reload(struct shutdown *shutdown, const struct setup *next)
{
	struct setup *running = setup_with(&one_type);
	struct schedule *schedule;
	struct error err;

	has_collected = has_finished = has_finished_with_successor = false;
	closed_count = 0;
	assert_int_equal(schedule_new(running, false, false, &schedule, &err), 0);
	assert_int_equal(schedule_start(schedule, &err), 0);
	while (!has_collected)
		sleep_ns(NS_PER_MS);
	assert_true(shutdown_setup(shutdown, running, schedule, next));
	return ((const struct test_collector *)next->collectors[0])->predecessor;
}

static void await_end(struct shutdown *shutdown)
{
	while (shutdown->hanging) {
		sleep_ns(NS_PER_MS);
		shutdown_reap(shutdown);
	}
	assert_true(has_finished);
	assert_int_equal(closed_count, 1);
}

TEST(only_a_collector_of_the_same_type_inherits)
{
	AUTO(setup_free) struct setup *same = setup_with(&one_type);
	AUTO(setup_free) struct setup *other = setup_with(&other_type);
	struct shutdown shutdown = { 0 };

	assert_true(reload(&shutdown, same));
	await_end(&shutdown);
	assert_true(has_finished_with_successor);
	assert_false(reload(&shutdown, other));
	await_end(&shutdown);
	assert_false(has_finished_with_successor);
}

TEST(a_collector_that_hangs_is_inherited_from_and_closed_only_when_it_ends)
{
	AUTO(setup_free) struct setup *next = setup_with(&one_type);
	struct shutdown shutdown = { 0 };

	must_hang = true;
	assert_true(reload(&shutdown, next));
	shutdown_reap(&shutdown);
	assert_int_equal(closed_count, 0);
	must_hang = false;
	await_end(&shutdown);
	assert_true(has_finished_with_successor);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		RUN(only_a_collector_of_the_same_type_inherits),
		RUN(a_collector_that_hangs_is_inherited_from_and_closed_only_when_it_ends)
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
