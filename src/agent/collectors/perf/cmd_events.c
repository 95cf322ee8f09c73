/* Spells events for perf's command line, and matches perf's rows to them. */
#include "agent/collectors/perf/cmd_events.h"

#include <string.h>

#include "agent/collectors/perf/cmd_output.h"
#include "base/duration.h"
#include "base/kfile.h"
#include "perf/scope.h"

static const char no_row[] = "perf printed no count for it";
static const char twice[] = "perf printed two counts under its name";
static const char cut_short[] =
	"it did not count for the whole window; its CPU may have been offline";

struct perf_item *perf_events_find(const struct perf_events *events, const char *typed)
{
	FOR_EACH(item, events->items, events->count)
		if (str_equal(item->typed, typed))
			return item;
	return NULL;
}

/* perf renames what it prints, but keeps a label. Only an event with terms can take one. */
static void spell(struct perf_item *item, size_t number)
{
	const char *typed = item->typed, *close = strrchr(typed, '/');
	const char *own = strstr(typed, "/name=") ?: strstr(typed, ",name=");
	AUTO_BUF struct buf text = { 0 };

	if (!close) {
		item->spelling = strdup(typed);
		return;
	}
	STR_FORMAT(item->label, "quietcore%zu", number);

	const char *rest = own ? own + 1 + strcspn(own + 1, ",/") : close;
	const char *end = own ? own + 1 : close;
	buf_printf(&text, "%.*s%sname=%s%s", (int)(end - typed), typed,
		   strchr(",/", end[-1]) ? "" : ",", item->label, rest);
	item->spelling = buf_take(&text);
}

/* Wherever perf opens an uncore event, the kernel runs it on the PMU's own CPU. */
static void check_quiet(const struct perf_events *events, struct perf_item *item)
{
	FOR_EACH(part, item->event->parts, item->event->part_count) {
		struct cpuset cpus = cpuset_common(&part->cpus, &events->machine->host.quiet);

		if (part->pmu && part->pmu->is_uncore && !cpuset_is_empty(&cpus))
			error_format(&item->problem,
				     "the kernel would read it on the quiet %s; perf_event can, "
				     "with quiet_max_age",
				     cpuset_label(&cpus).text);
	}
}

int perf_events_add(struct perf_events *events, const char *typed, struct error *err)
{
	if (perf_events_find(events, typed))
		return 0;

	struct perf_item *item = ARRAY_PUSH(events->items, events->count);
	if (!item)
		return error_no_memory(err);
	item->typed = typed;
	if (events_parse(&item->parsed, &events->machine->pmus, typed, &item->problem) < 0)
		return 0;
	if (item->parsed.count != 1 || item->parsed.groups) {
		error_format(&item->problem, "a metric takes one event, without braces");
		return 0;
	}
	if (str_has_word("duration_time user_time system_time", typed)) {
		error_format(
			&item->problem,
			"perf's own clocks do not stop between windows; use time in an expression");
		return 0;
	}
	const struct event *event = item->parsed.events;
	if (!strchr(typed, '/') &&
	    (strpbrk(typed, "*?[") ||
	     (event->part_count && event->parts->attr.type == PERF_TYPE_TRACEPOINT &&
	      strchr(typed, ':') != strrchr(typed, ':')))) {
		error_format(&item->problem, "perf prints a wildcard, or a tracepoint with "
					     "modifiers, under another event's name");
		return 0;
	}
	item->event = item->parsed.events;
	item->is_perf_only = item->event->problem;
	item->event->unit[0] = '\0';
	spell(item, events->count);
	check_quiet(events, item);
	return item->spelling ? 0 : error_no_memory(err);
}

int perf_events_learn(struct perf_events *events, struct perf_item *item, const char *messages,
		      struct error *err)
{
	const struct pmus *pmus = &events->machine->pmus;
	struct event *event = item->event;

	FOR_EACH(pmu, pmus->pmus, pmus->count) {
		bool is_used = false;
		uint64_t type;

		for (const char *at = messages;
		     pmu->is_uncore && (at = kfile_find_key(at, "  type"));)
			is_used |= scan_u64(&at, &type) && type == pmu->type;
		if (!is_used)
			continue;

		struct event_part *part = ARRAY_PUSH(event->parts, event->part_count);
		if (!part)
			return error_no_memory(err);
		*part = (struct event_part){ .pmu = pmu, .cpus = pmu->cpus };
	}
	check_quiet(events, item);
	return 0;
}

static bool is_uncore(const struct event *event)
{
	return event->part_count && event->parts->pmu && event->parts->pmu->is_uncore;
}

/*
 * Makes a counter for each event and CPU. Those for which perf must print a row start out absent,
 * and the others have no event yet.
 */
static int lay_out(struct perf_events *events)
{
	const struct machine *machine = events->machine;
	struct cpuset wanted = cpuset_minus(&machine->topology.cpus, &machine->host.quiet);
	size_t limit = machine->topology.cpu_limit;

	free(events->counters);
	events->counter_count = 0;
	if (!(events->counters = calloc(events->count * limit + 1, sizeof(*events->counters))))
		return -ENOMEM;
	FOR_EACH(item, events->items, events->count) {
		item->first_counter = events->counter_count;
		if (item->problem.text[0])
			continue;
		events->counter_count += limit;
		FOR_EACH(part, item->event->parts, item->event->part_count) {
			struct cpuset cpus =
				scope_cpus(&machine->topology, item->event, part, &wanted);

			CPUSET_FOR_EACH(cpu, &cpus)
				events->counters[item->first_counter + cpu] =
					(struct perf_counter){ item->event, .cpu = cpu,
							       .count.absent = no_row };
		}
	}
	return 0;
}

static struct perf_item *owner_of(const struct perf_events *events, const struct perf_row *row)
{
	struct perf_item *best = NULL;

	FOR_EACH(item, events->items, events->count) {
		if (item->problem.text[0])
			continue;
		if (str_equal(row->event, item->label[0] ? item->label : item->typed))
			return item;
		if (perf_row_is_of(row, item->typed) && (!best || !item->label[0]))
			best = item;
	}
	return best;
}

/* Instances of an uncore PMU add up. Of the rows for the kinds of core, one counts on each CPU. */
static void add_row(struct perf_counter *counter, const struct perf_row *row, uint64_t window_ns)
{
	struct perf_count *count = &counter->count;
	bool is_first = count->absent == no_row, adds_up = is_uncore(counter->event);

	if (count->absent == twice ||
	    (!is_first && (adds_up ? count->absent != NULL : row->absent != NULL)))
		return;
	if (!adds_up && !count->absent) {
		count->absent = twice;
		return;
	}
	count->absent = row->absent;
	count->value += row->value;
	/* The time of merged instances is their sum, and a share has only four digits. */
	count->enabled_ns =
		adds_up || row->running < 1 || !row->running_ns ? window_ns : row->running_ns;

	uint64_t running_ns = (uint64_t)((double)count->enabled_ns * MIN(row->running, 1));
	count->running_ns = is_first || !adds_up ? running_ns : MIN(count->running_ns, running_ns);
}

/* Hotplug disables a CPU's counters for good, and their running time then stays at 0. */
static void find_dead(struct perf_events *events, struct perf_counter *counter,
		      const struct perf_row *row, uint64_t window_ns)
{
	if (row->running < 1 || (row->absent && !strstr(row->absent, "did not count")))
		return;
	if (row->running_ns + MAX(window_ns / 10, 50 * NS_PER_MS) < window_ns || row->absent) {
		counter->count.absent = cut_short;
		events->has_dead_counter = true;
	}
}

/* The CPUs of an event that only perf knows are unknown, but it must have at least one row. */
static void expect_some_row(struct perf_events *events, const struct perf_item *item)
{
	struct perf_counter *counters = &events->counters[item->first_counter];
	int cpu = cpuset_next(&events->machine->topology.cpus, 0);

	FOR_EACH(counter, counters, events->machine->topology.cpu_limit)
		if (counter->event)
			return;
	counters[cpu] = (struct perf_counter){ item->event, .cpu = cpu, .count.absent = no_row };
}

int perf_events_read(struct perf_events *events, char *rows, const struct perf_window *window,
		     struct error *err)
{
	struct perf_row row;
	char stamp[sizeof(row.stamp)] = "";

	events->has_dead_counter = false;
	if (lay_out(events) < 0)
		return error_no_memory(err);
	for (char *line; (line = strsep(&rows, "\n"));) {
		enum perf_line kind = perf_row_parse(line, &row);

		if (kind == PERF_LINE_AMBIGUOUS)
			return error_set(err, EINVAL,
					 "perf prints commas both in and between numbers; "
					 "perf_command must keep LC_ALL=C");
		if (kind != PERF_LINE_COUNT || (stamp[0] && !str_equal(stamp, row.stamp)))
			continue;
		STR_COPY(stamp, row.stamp);

		struct perf_item *item = owner_of(events, &row);
		if (!item || row.cpu < 0 || row.cpu >= events->machine->topology.cpu_limit)
			continue;

		/* With -C, perf 6.1 repeats an uncore PMU's whole count on every CPU. */
		struct perf_counter *counter = &events->counters[item->first_counter + row.cpu];
		if (!counter->event && item->event->part_count)
			continue;
		if (!counter->event)
			*counter = (struct perf_counter){ item->event, .cpu = row.cpu,
							  .count.absent = no_row };
		STR_COPY(item->event->unit, row.unit);
		add_row(counter, &row, window->ns);
		if (item->event->part_count == 1)
			find_dead(events, counter, &row, window->least_ns);
	}
	FOR_EACH(item, events->items, events->count)
		if (!item->problem.text[0] && item->is_perf_only)
			expect_some_row(events, item);
	return 0;
}

void perf_events_free(struct perf_events *events)
{
	FOR_EACH(item, events->items, events->count) {
		events_free(&item->parsed);
		free(item->spelling);
	}
	free(events->items);
	free(events->counters);
	*events = (struct perf_events){ 0 };
}
