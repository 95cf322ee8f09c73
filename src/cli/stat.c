/* The `stat` command: perf event counts of whole CPUs, shown at an interval. */
#include "view/stat.h"

#include <string.h>

#include "base/log.h"
#include "base/signals.h"
#include "cli/intervals.h"
#include "cli/stat_groups.h"
#include "cli/values.h"
#include "host/tlb.h"
#include "perf/machine.h"

#define SOFTWARE_EVENTS "context-switches,cpu-migrations,page-faults"
#define HARDWARE_EVENTS "{cycles,instructions}:W,cache-misses,branch-misses"

struct stat_run {
	struct intervals intervals;
	struct buf list;
	struct stat_groups groups;
	struct cpuset cpus;
	enum topology_level level; /* LEVELS if none was given */
	enum group_read_mode mode;
	bool may_multiplex, is_dry_run;
	struct machine machine;
	struct events events;
	struct counting_request request;
	struct perf_counting *counting;
	struct series *series;
	size_t series_count;
	struct buf reported; /* the reasons for absent values that have been logged */
	bool has_value;
};

static int parse_events(const char *text, void *place, struct error *err)
{
	struct buf *list = place;

	buf_printf(list, "%s%s", list->length ? "," : "", text);
	if (list->failed)
		return error_no_memory(err);
	return *text ? 0 : error_set(err, EINVAL, "the list of events is empty");
}

static int parse_level(const char *text, void *place, struct error *err)
{
	return level_parse(text, place, err);
}

static int parse_mode(const char *text, void *place, struct error *err)
{
	static const char *const names[] = { "auto", "interrupt", "tick" };

	for (enum group_read_mode mode = 0; mode < ARRAY_SIZE(names); mode++)
		if (str_equal(text, names[mode])) {
			*(enum group_read_mode *)place = mode;
			return 0;
		}
	return error_set(err, EINVAL, "'%.40s' is none of auto, tick and interrupt", text);
}

#define AT(member) offsetof(struct stat_run, member)

static const struct cli_flag flags[] = {
	{ 'e', "event", "EVENTS", parse_events, AT(list),
	  "the events to count, written as for perf stat or by LIKWID's names; may be repeated "
	  "(default: cycles, "
	  "instructions, cache and branch misses, context switches, migrations and page faults)" },
	{ 'g', "group", "GROUPS", parse_groups, AT(groups),
	  "show ready-made metrics: flops, memory, energy or ipc; may be repeated, or have commas",
	  CLI_ADDED_0_2 },
	{ 'c', "cpus", "CPUS", parse_cpus, AT(cpus),
	  "count on these CPUs, like 1,3-5 (default: all)" },
	{ 0, "per", "LEVEL", parse_level, AT(level),
	  "sum the counts per hwthread (one CPU, the default), core, llc (last-level cache), die, "
	  "memoryDomain (NUMA node), socket or node (the whole machine)" },
	{ 0, "read", "HOW", parse_mode, AT(mode),
	  "how to read the counters: interrupt sends each CPU an IPI; tick lets each CPU store its "
	  "counts at its own timer tick; auto, the default, is tick on isolated CPUs and interrupt "
	  "on the others" },
	{ 0, "multiplex", NULL, parse_switch, AT(may_multiplex),
	  "let the kernel multiplex counters on isolated CPUs too, which interrupts them at every "
	  "jiffy" },
	{ 0, "dry-run", NULL, parse_switch, AT(is_dry_run),
	  "count nothing; print each event's encoding and CPUs as JSON" },
	{ 0 },
};

static const char *default_events(const struct stat_run *run)
{
	if (run->machine.pmus.core_count)
		return HARDWARE_EVENTS "," SOFTWARE_EVENTS;
	log_line("the kernel has found no PMU, so only software events are counted");
	return SOFTWARE_EVENTS;
}

/* Logs the events that cannot be counted, and returns how many they are. Fails if all are. */
static int check_events(const struct events *events, struct error *err)
{
	int wrong = 0;

	FOR_EACH(event, events->events, events->count) {
		if (!event->problem) {
			if (event->has_overlap)
				log_line("%s: two terms set the same field, and are ORed, as by "
					 "perf",
					 event->name);
			continue;
		}
		if (++wrong == (int)events->count)
			return error_set(err, EINVAL, "%.100s: %.400s", event->name,
					 event->problem);
		log_line("%s: %s", event->name, event->problem);
	}
	return wrong;
}

static int prepare(struct stat_run *run, const char *root, struct error *err)
{
	int rc = machine_read(&run->machine, root, NULL, err);

	if (rc < 0)
		return rc;
	rc = host_check_online(&run->machine.host, &run->cpus, err);
	if (rc < 0)
		return error_wrap(err, rc, "-c");
	if (cpuset_is_empty(&run->cpus))
		run->cpus = run->machine.host.online;
	run->request = (struct counting_request){
		.topology = &run->machine.topology,
		.host = &run->machine.host,
		.events = &run->events,
		.cpus = run->cpus,
		.mode = run->mode,
		.interval_ns = intervals_step(&run->intervals),
		.multiplexing = run->may_multiplex ? MULTIPLEX_ANYWHERE : MULTIPLEX_UNLESS_QUIET,
		.multiplex_switch = "--multiplex",
	};
	if (run->groups.chosen && !run->list.data)
		return 0;

	const char *list = run->list.data ? run->list.data : default_events(run);
	rc = events_parse(&run->events, &run->machine.pmus, list, err);
	if (rc < 0)
		return error_wrap(err, rc, "-e");
	return 0;
}

static int dry_run(struct stat_run *run, struct error *err)
{
	const struct events *lists[] = { &run->groups.counts.together.events, &run->events };

	FOR_EACH(list, lists, ARRAY_SIZE(lists))
		FOR_EACH(event, (*list)->events, (*list)->count)
			stat_write_dry_run(&run->intervals.lines, &run->machine.topology, event,
					   &run->cpus);

	int rc = intervals_open(&run->intervals, true, err);
	if (rc < 0)
		return rc;
	return intervals_write(&run->intervals, err);
}

/* Moves us off the quiet CPUs, and off the counted ones too if any other CPU is left. */
static void move_to_housekeeping(const struct stat_run *run)
{
	struct cpuset ours = { 0 };

	cpuset_get_affinity(0, &ours);

	struct cpuset housekeeping =
		cpuset_minus(&run->machine.host.online, &run->machine.host.quiet);
	struct cpuset others = cpuset_minus(&housekeeping, &run->cpus);
	const struct cpuset choices[] = { cpuset_common(&ours, &others), others,
					  cpuset_common(&ours, &housekeeping), housekeeping };
	FOR_EACH(choice, choices, ARRAY_SIZE(choices))
		if (cpuset_set_affinity(0, choice) == 0)
			break;
	tlb_forget_old_cpus();
}

static int start(struct stat_run *run, struct error *err)
{
	FOR_EACH(event, run->events.events, run->events.count) {
		if (event->problem)
			continue;

		struct series *series = ARRAY_PUSH(run->series, run->series_count);
		if (!series || series_init(series, &run->machine.topology, event,
					   run->level == LEVELS ? LEVEL_HWTHREAD : run->level) < 0)
			return error_no_memory(err);
		if (run->level != LEVELS && series->level != run->level)
			log_line("%s cannot be given per %s, so it is per %s", event->name,
				 level_names[run->level], level_names[series->level]);
		if (!series->count)
			return error_set(err, ENOENT, "--per: sysfs shows no %s on this machine",
					 level_names[series->level]);
	}
	move_to_housekeeping(run);

	int rc = counting_open(&run->counting, &run->request, err);
	if (rc == 0)
		rc = likwid_counts_open(&run->groups.counts, err);
	if (rc < 0)
		return rc;

	struct cpuset disturbed = counting_quiet_uncore(run->counting);
	if (run->groups.counts.together.counting) {
		struct cpuset more = counting_quiet_uncore(run->groups.counts.together.counting);

		disturbed = cpuset_union(&disturbed, &more);
	}
	if (!cpuset_is_empty(&disturbed))
		log_line("the kernel reads uncore events on the isolated %s, so each reading may "
			 "cause an interrupt there",
			 cpuset_label(&disturbed).text);
	return intervals_open(&run->intervals, false, err);
}

/* A table has only a dash for an absent value, so each reason is given once beside it. */
static void report_reasons(struct stat_run *run, const struct perf_counter *counters, size_t count)
{
	FOR_EACH(counter, counters, count) {
		run->has_value |= !counter->count.absent;
		if (!counter->count.absent)
			continue;

		AUTO_BUF struct buf key = { 0 };
		struct cpuset cpus = { 0 };
		buf_printf(&key, "\n%s %s\n", counter->event->name, counter->count.absent);
		if (strstr(buf_str(&run->reported), buf_str(&key)))
			continue;
		buf_puts(&run->reported, buf_str(&key));
		FOR_EACH(other, counters, count)
			if (other->event == counter->event && other->count.absent &&
			    str_equal(other->count.absent, counter->count.absent))
				cpuset_add(&cpus, other->cpu);
		log_line("%s has no value on %s: %s", counter->event->name,
			 cpuset_label(&cpus).text, counter->count.absent);
	}
}

static int show(void *context, uint64_t elapsed_ns, bool is_last, struct error *err)
{
	struct stat_run *run = context;
	size_t count;

	/* Closing will interrupt the CPUs anyway, so the last reading may, and is complete. */
	counting_read(run->counting, is_last);

	uint64_t unix_ns = clock_ns(CLOCK_REALTIME);
	const struct perf_counter *counters = counting_counters(run->counting, &count);

	report_reasons(run, counters, count);
	run->has_value |= stat_groups_read(&run->groups, elapsed_ns, is_last);
	FOR_EACH(series, run->groups.series, run->intervals.json ? run->groups.count : 0)
		stat_write_json(&run->intervals.lines, &run->machine.topology, series, unix_ns);
	FOR_EACH(series, run->series, run->series_count) {
		series_update(series, &run->machine.topology, counters, count);
		if (run->intervals.json)
			stat_write_json(&run->intervals.lines, &run->machine.topology, series,
					unix_ns);
	}

	int rc = intervals_write(&run->intervals, err);
	if (rc < 0 || !intervals_show_tables(&run->intervals))
		return rc;
	AUTO_PAGE struct page page = page_new();
	stat_write_time(&page, elapsed_ns);
	stat_write_table(&page, &run->machine.topology, run->groups.series, run->groups.count);
	stat_write_table(&page, &run->machine.topology, run->series, run->series_count);
	page_blank(&page);
	return page_show(&page, err);
}

static bool any_is_open(const struct perf_counting *counting)
{
	size_t count = 0;
	const struct perf_counter *counters = counting ? counting_counters(counting, &count) : NULL;

	FOR_EACH(counter, counters, count)
		if (!counter->failure)
			return true;
	return false;
}

static int count_to_the_end(struct stat_run *run, struct error *err)
{
	int rc = start(run, err);

	if (rc < 0)
		return rc;
	/* With no counter open, one reading shows the reasons. */
	if (any_is_open(run->counting) || any_is_open(run->groups.counts.together.counting))
		rc = intervals_run(&run->intervals, show, run, err);
	else
		rc = show(run, 0, true, err);
	if (rc < 0)
		return rc;
	return run->has_value ? STATUS_DONE : error_set(err, ENODATA, "nothing could be counted");
}

static void stat_run_free(struct stat_run *run)
{
	counting_close(run->counting);
	stat_groups_free(&run->groups);
	FOR_EACH(series, run->series, run->series_count)
		series_free(series);
	free(run->series);
	events_free(&run->events);
	machine_free(&run->machine);
	buf_free(&run->list);
	buf_free(&run->reported);
	intervals_close(&run->intervals);
}

static int run_stat(const struct command *command, int argc, char **argv, struct error *err)
{
	__attribute__((cleanup(stat_run_free))) struct stat_run run = { .level = LEVELS };
	struct cli_arguments arguments;
	int rc = command_parse(command, argc, argv, &run, &arguments, err);

	if (rc < 0 || arguments.showed_help)
		return rc;
	signals_hold();
	rc = prepare(&run, arguments.root, err);
	if (rc < 0)
		return rc;

	int wrong = check_events(&run.events, err);
	if (wrong < 0)
		return wrong;
	if (run.groups.chosen) {
		rc = stat_groups_prepare(&run.groups, &run.machine, &run.request,
					 run.level == LEVELS ? LEVEL_HWTHREAD : run.level, err);
		if (rc < 0)
			return rc;
		wrong += rc;
	}
	if (!run.events.count && !run.groups.count)
		return error_set(err, ENODATA, "-g: none of these metrics can be had here");
	if (!run.is_dry_run)
		return count_to_the_end(&run, err);
	rc = dry_run(&run, err);
	if (rc < 0)
		return rc;
	return wrong ? STATUS_ERROR : STATUS_DONE;
}

const struct command stat_command = {
	.name = "stat",
	.summary = "count perf events without disturbing isolated CPUs",
	.description = "Counts hardware and software events on whole CPUs, like perf stat -a. "
		       "Unlike perf, it stays off isolated CPUs, and reads their counters without "
		       "interrupting them, so it can run beside a latency-critical workload. It "
		       "needs root or CAP_PERFMON. A value that was not counted is shown as -, "
		       "with the reason on standard error.",
	.flags = { flags, interval_flags },
	.examples = "  quietcore stat -d 5\n"
		    "  quietcore stat -g flops,memory --per socket -I 1\n"
		    "  quietcore stat -e '{cycles,instructions}:u' -c 2-5 -I 100ms --read tick\n"
		    "  quietcore stat -e imc/cas_count_read/ --per socket --json -\n",
	.run = run_stat,
};
