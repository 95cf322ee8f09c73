/* The `stat` command: perf event counts of whole CPUs or of cgroups, shown at an interval. */
#include "view/stat.h"

#include "base/log.h"
#include "base/signals.h"
#include "cli/followed_flags.h"
#include "cli/intervals.h"
#include "cli/stat_counters.h"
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
	struct stat_counters *whole_cpus; /* NULL if cgroups or jobs are selected */
	struct followed_selection selection;
	struct followed_list followed; /* each one's state is its struct stat_counters */
	struct notices notices;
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
	FOLLOWED_FLAGS(AT(selection)),
	{ 0, "per", "LEVEL", parse_level, AT(level),
	  "sum the counts per hwthread (one CPU, the default), core, llc (last-level cache), die, "
	  "memoryDomain (NUMA node), socket or node (the whole machine, and the default for a "
	  "cgroup or a job)" },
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

static void forget_cgroup(struct followed_cgroup *cgroup)
{
	stat_counters_close(cgroup->state);
}

static int prepare(struct stat_run *run, const char *root, struct error *err)
{
	int rc = machine_read(&run->machine, root, NULL, err);

	if (rc < 0)
		return rc;
	rc = host_check_online(&run->machine.host, &run->cpus, err);
	if (rc < 0)
		return error_wrap(err, rc, "-c");
	rc = followed_check(root, &run->selection, err);
	if (rc < 0)
		return rc;
	run->followed =
		(struct followed_list){ root, &run->selection, &run->notices, forget_cgroup };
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

static enum topology_level wanted_level(const struct stat_run *run)
{
	if (run->level != LEVELS)
		return run->level;
	return followed_selects_any(&run->selection) ? LEVEL_NODE : LEVEL_HWTHREAD;
}

/* Opens the counters of the cgroups that have none. Only at the start is a failure an error. */
static int open_cgroups(struct stat_run *run, uint64_t elapsed_ns, struct error *err)
{
	FOR_EACH(entry, run->followed.cgroups, run->followed.count) {
		struct followed_cgroup *cgroup = *entry;
		struct stat_counters *counters;

		if (cgroup->state || cgroup->has_ended)
			continue;

		int rc = stat_counters_open(&counters, &run->request,
					    &run->groups.counts.together.request, cgroup, err);
		if (rc == 0) {
			counters->read_at_ns = elapsed_ns;
			cgroup->state = counters;
		} else if (elapsed_ns && rc != -ENOENT) {
			notices_report(&run->notices, "%s is not counted: %s",
				       followed_label(cgroup).text, err->text);
		} else if (rc != -ENOENT) {
			return error_wrap(err, rc, "%s", followed_label(cgroup).text);
		}
	}
	return 0;
}

static int open_counters(struct stat_run *run, struct error *err)
{
	if (followed_selects_any(&run->selection)) {
		followed_update(&run->followed);
		if (!run->followed.count && run->selection.has_all_jobs)
			log_line("no Slurm job runs here now; each reading looks for new ones");
		return open_cgroups(run, 0, err);
	}

	int rc = stat_counters_open(&run->whole_cpus, &run->request,
				    &run->groups.counts.together.request, NULL, err);
	if (rc == 0)
		stat_counters_warn_of_uncore(run->whole_cpus);
	return rc;
}

static int start(struct stat_run *run, struct error *err)
{
	FOR_EACH(event, run->events.events, run->events.count) {
		if (event->problem)
			continue;

		struct series *series = ARRAY_PUSH(run->series, run->series_count);
		if (!series ||
		    series_init(series, &run->machine.topology, event, wanted_level(run)) < 0)
			return error_no_memory(err);
		if (run->level != LEVELS && series->level != run->level)
			log_line("%s cannot be given per %s, so it is per %s", event->name,
				 level_names[run->level], level_names[series->level]);
		if (!series->count)
			return error_set(err, ENOENT, "--per: sysfs shows no %s on this machine",
					 level_names[series->level]);
	}
	move_to_housekeeping(run);

	int rc = open_counters(run, err);
	if (rc < 0)
		return rc;
	return intervals_open(&run->intervals, false, err);
}

/* One reading of all that is counted. */
struct reading {
	uint64_t elapsed_ns, unix_ns;
	bool is_last;
	struct page *page; /* NULL if no tables are shown */
};

static void write_series(struct stat_run *run, const struct reading *reading,
			 const struct followed_cgroup *cgroup, const struct series *all,
			 size_t count)
{
	FOR_EACH(series, all, run->intervals.json ? count : 0)
		stat_write_json(&run->intervals.lines, &run->machine.topology, series, cgroup,
				reading->unix_ns);
	if (reading->page)
		stat_write_table(reading->page, &run->machine.topology, all, count);
}

static void read_counters(struct stat_run *run, const struct reading *reading,
			  struct stat_counters *counters)
{
	uint64_t interval_ns = MAX(reading->elapsed_ns - counters->read_at_ns, 1);
	size_t count;

	/* Closing will interrupt the CPUs anyway, so the last reading may, and is complete. */
	counting_read(counters->of_events, reading->is_last);
	counters->read_at_ns = reading->elapsed_ns;
	run->has_value |= stat_counters_report(counters, &run->reported);
	run->has_value |=
		stat_groups_read(&run->groups, counters->of_groups, interval_ns, reading->is_last);

	const struct perf_counter *all = counting_counters(counters->of_events, &count);
	FOR_EACH(series, run->series, run->series_count)
		series_update(series, &run->machine.topology, all, count);
	if (reading->page && counters->cgroup)
		stat_write_cgroup(reading->page, counters->cgroup);
	write_series(run, reading, counters->cgroup, run->groups.series, run->groups.count);
	write_series(run, reading, counters->cgroup, run->series, run->series_count);
}

static int show(void *context, uint64_t elapsed_ns, bool is_last, struct error *err)
{
	struct stat_run *run = context;
	AUTO_PAGE struct page page = page_new();
	struct reading reading = { elapsed_ns, clock_ns(CLOCK_REALTIME), is_last,
				   intervals_show_tables(&run->intervals) ? &page : NULL };

	if (reading.page)
		stat_write_time(&page, elapsed_ns);
	if (run->whole_cpus)
		read_counters(run, &reading, run->whole_cpus);
	followed_update(&run->followed);
	FOR_EACH(cgroup, run->followed.cgroups, run->followed.count)
		if ((*cgroup)->state)
			read_counters(run, &reading, (*cgroup)->state);

	int rc = is_last ? 0 : open_cgroups(run, elapsed_ns, err);
	notices_end_round(&run->notices);
	if (rc == 0)
		rc = intervals_write(&run->intervals, err);
	if (rc < 0 || !reading.page)
		return rc;
	page_blank(&page);
	return page_show(&page, err);
}

static int count_to_the_end(struct stat_run *run, struct error *err)
{
	int rc = start(run, err);

	if (rc < 0)
		return rc;
	/* With no counter open, one reading shows the reasons. */
	if (!run->whole_cpus || stat_counters_has_open(run->whole_cpus))
		rc = intervals_run(&run->intervals, show, run, err);
	else
		rc = show(run, 0, true, err);
	if (rc < 0)
		return rc;
	return run->has_value ? STATUS_DONE : error_set(err, ENODATA, "nothing could be counted");
}

static void stat_run_free(struct stat_run *run)
{
	stat_counters_close(run->whole_cpus);
	followed_clear(&run->followed);
	followed_selection_free(&run->selection);
	notices_free(&run->notices);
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
	__attribute__((cleanup(stat_run_free))) struct stat_run run = {
		.level = LEVELS, .notices = { log_new_notice }
	};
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
					 wanted_level(&run), err);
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
	.description = "Counts hardware and software events on whole CPUs, like perf stat -a, or "
		       "for cgroups and Slurm jobs. "
		       "Unlike perf, it stays off isolated CPUs, and reads their counters without "
		       "interrupting them, so it can run beside a latency-critical workload. It "
		       "needs root or CAP_PERFMON. A value that was not counted is shown as -, "
		       "with the reason on standard error.",
	.flags = { flags, interval_flags },
	.examples = "  quietcore stat -d 5\n"
		    "  quietcore stat -g flops,memory --per socket -I 1\n"
		    "  quietcore stat -e '{cycles,instructions}:u' -c 2-5 -I 100ms --read tick\n"
		    "  quietcore stat --job all -g ipc -I 10\n"
		    "  quietcore stat -e imc/cas_count_read/ --per socket --json -\n",
	.run = run_stat,
};
