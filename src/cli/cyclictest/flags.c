/* Parses cyclictest's flags. Unlike cyclictest, it takes only whole, valid values. */

#include "cli/cyclictest/flags.h"

#include <sched.h>
#include <string.h>

#include "base/log.h"
#include "cli/values.h"

#define MAX_THREADS 8192
#define MAX_BUCKETS 1000000
#define MAX_US INT32_MAX

COUNT_PARSER(parse_level, 0, 99, 1)
COUNT_PARSER(parse_interval, 1, MAX_US, NS_PER_US)
COUNT_PARSER(parse_distance, 0, MAX_US, NS_PER_US)
COUNT_PARSER(parse_number, 0, INT64_MAX, 1)
COUNT_PARSER(parse_buckets, 0, MAX_BUCKETS, 1)
COUNT_PARSER(parse_some, 1, MAX_BUCKETS, 1)
COUNT_PARSER(parse_clock, 0, 1, 1)

static int parse_threads(const char *text, void *place, struct error *err)
{
	struct cyclictest_optional *threads = place;

	*threads = (struct cyclictest_optional){ true };
	return text ? parse_count(text, 1, MAX_THREADS, 1, &threads->value, err) : 0;
}

static int parse_offset(const char *text, void *place, struct error *err)
{
	struct cyclictest_optional *offset = place;

	*offset = (struct cyclictest_optional){ true };
	return text ? parse_distance(text, &offset->value, err) : 0;
}

static int parse_affinity(const char *text, void *place, struct error *err)
{
	*(const char **)place = "";
	return text ? parse_path(text + strspn(text, " "), place, err) : 0;
}

static int parse_policy(const char *text, void *place, struct error *err)
{
	*(const char **)place = text;
	if (str_has_word("other normal batch idle fifo rr", text))
		return 0;
	return error_set(err, EINVAL, "'%.40s' is not other, normal, batch, idle, fifo or rr",
			 text);
}

static int parse_length(const char *text, void *place, struct error *err)
{
	return parse_time(text + strspn(text, " "), place, err);
}

static int parse_buckets_with_sum(const char *text, void *place, struct error *err)
{
	struct cyclictest_options *options = place;

	options->has_sum = true;
	return parse_buckets(text, &options->buckets, err);
}

#define AT(member) offsetof(struct cyclictest_options, member)

const struct cli_flag cyclictest_flags[] = {
	{ 't', "threads", "[N]", parse_threads, AT(threads),
	  "the number of threads (default: 1); without N, one for each usable CPU" },
	{ 'a', "affinity", "[CPUS]", parse_affinity, AT(affinity),
	  "pin the threads to these CPUs in turn: a list like 1,3-5, all, !LIST for the others, or "
	  "+LIST for positions among the usable ones; without CPUS, the usable ones" },
	{ 'S', "smp", NULL, parse_switch, AT(is_smp), "short for -a -t" },
	{ 0, "mainaffinity", "CPUS", parse_path, AT(main_affinity),
	  "the CPUs of the main thread (default: those that are not measured)" },
	{ 'p', "priority", "N", parse_level, AT(priority),
	  "the threads' real-time priority; without it they are ordinary threads" },
	{ 0, "priospread", NULL, parse_switch, AT(spreads_priority),
	  "give each further thread a priority that is lower by one" },
	{ 0, "policy", "NAME", parse_policy, AT(policy_name),
	  "fifo, rr or other; normal, batch and idle act as other" },
	{ 'i', "interval", "US", parse_interval, AT(interval_ns),
	  "the time from one deadline of the first thread to the next (default: 1000)" },
	{ 'd', "distance", "US", parse_distance, AT(distance_ns),
	  "each further thread's interval is longer by this (default: 500; with a histogram, 0)" },
	{ 'l', "loops", "N", parse_number, AT(loops),
	  "end when a thread has had this many wake-ups (default: no end)" },
	{ 'D', "duration", "TIME", parse_length, AT(duration_ns),
	  "end after this long, such as 30 (seconds), 10m, 2h or 1d" },
	{ 'h', "histogram", "N", parse_buckets, AT(buckets),
	  "print a histogram with N buckets of one unit" },
	{ 'H', "histofall", "N", parse_buckets_with_sum, 0, "the same, with a column of sums" },
	{ 0, "histfile", "FILE", parse_output_path, AT(histogram_file),
	  "write the histogram to this file" },
	{ 0, "json", "FILE", parse_output_path, AT(json), "also write the results to this file" },
	{ 'q', "quiet", NULL, parse_switch, AT(is_quiet), "print the results only at the end" },
	{ 'v', "verbose", NULL, parse_switch, AT(is_verbose),
	  "print every wake-up, as thread:cycle:latency" },
	{ 'o', "oscope", "N", parse_some, AT(reduction),
	  "with -v, print only the longest of every N wake-ups" },
	{ 'M', "refresh_on_max", NULL, parse_switch, AT(redraws_on_max),
	  "redraw the status only when there is a new maximum" },
	{ 'N', "nsecs", NULL, parse_switch, AT(is_in_ns),
	  "the unit is nanoseconds, also for the buckets, -b and --spike" },
	{ 'b', "breaktrace", "US", parse_number, AT(break_above),
	  "stop at a latency above this; the exit status stays 0" },
	{ 0, "tracemark", NULL, parse_switch, AT(marks_trace),
	  "with -b, also write a mark to ftrace's trace, and stop that" },
	{ 0, "spike", "US", parse_number, AT(spike_above), "list the latencies above this" },
	{ 0, "spike-nodes", "N", parse_some, AT(spikes), "list at most this many (default: 1024)" },
	{ 'm', "mlockall", NULL, parse_switch, AT(locks_memory),
	  "fail unless the threads' memory can be locked; that is always tried" },
	{ 'c', "clock", "N", parse_clock, AT(clock),
	  "0 for CLOCK_MONOTONIC (the default), or 1 for CLOCK_REALTIME" },
	{ 'r', "relative", NULL, parse_switch, AT(is_relative),
	  "sleep for the interval, and not until a deadline" },
	{ 's', "system", NULL, parse_switch, AT(uses_system),
	  "sleep with nanosleep, or with -x use setitimer" },
	{ 'x', "posix_timers", NULL, parse_switch, AT(uses_timers),
	  "wait for the signal of a POSIX timer" },
	{ 'A', "aligned", "[US]", parse_offset, AT(aligned_ns),
	  "start the threads together, each this long after the one before" },
	{ 0, "secaligned", "[US]", parse_offset, AT(second_aligned_ns),
	  "start the threads this long after the next full second" },
	{ 0, "latency", "US", idle_flags_parse_request, AT(idle),
	  "allow only idle states that are left within this time, on all CPUs (default: 0)" },
	{ 0, "default-system", NULL, parse_switch, AT(leaves_idle_states),
	  "do not limit the idle states in that way" },
	{ 0, "laptop", NULL, parse_switch, AT(leaves_idle_states), "the same" },
	DEEPEST_IDLE_STATE_FLAG(AT(idle)),
	{ 0, "smi", NULL, parse_switch, AT(counts_smis),
	  "count system management interrupts; needs -a, an Intel CPU and the msr module" },
	{ 'R', "resolution", NULL, parse_switch, AT(checks_resolution),
	  "show the clock's resolution on standard error" },
	{ 'F', "fifo", "PATH", parse_path, AT(fifo),
	  "create a named pipe, whose reader gets the status" },
	{ 0, "dbg_cyclictest", NULL, parse_switch, AT(debug),
	  "show each thread's settings on standard error" },
	{ 'u', "unbuffered", NULL, parse_switch, AT(is_ignored),
	  "has no effect, as output is never held back" },
	{ 'n', "nanosleep", NULL, parse_switch, AT(is_ignored),
	  "has no effect, as clock_nanosleep is the default" },
	/* These are quietcore's own, and must not take an abbreviation from one above. */
	{ 0, "explain", NULL, parse_switch, AT(explains),
	  "trace the threads' CPUs, and explain the latencies on standard error", CLI_ADDED_0_2 },
	{ 0, "max-latency", "US", parse_gap, AT(max_latency_ns),
	  "exit with 2 if a latency was above this; it is in microseconds even with -N",
	  CLI_ADDED_0_2 },
	{ 0 },
};

static struct cpuset at_positions(const struct cpuset *usable, const struct cpuset *positions)
{
	struct cpuset cpus = { 0 };
	int position = 0;

	CPUSET_FOR_EACH(cpu, usable)
		if (cpuset_has(positions, position++))
			cpuset_add(&cpus, cpu);
	return cpus;
}

/* The syntax is that of libnuma. */
static int read_cpus(const char *text, const struct host *host, const struct cpuset *usable,
		     struct cpuset *out, struct error *err)
{
	bool is_inverted = *text == '!', is_relative = text[is_inverted] == '+';
	const char *list = text + is_inverted + is_relative;
	int rc = 0;

	if (str_equal(list, "all"))
		*out = is_relative ? *usable : host->online;
	else if ((rc = parse_cpus(list, out, err)) < 0)
		return rc;
	else if (is_relative && cpuset_next(out, cpuset_count(usable)) >= 0)
		return error_set(err, EINVAL, "only %d CPUs are usable, and positions count from 0",
				 cpuset_count(usable));
	else if (is_relative)
		*out = at_positions(usable, out);
	if (is_inverted)
		*out = cpuset_minus(&host->online, out);
	if (cpuset_is_empty(out))
		return error_set(err, EINVAL, "'%.40s' leaves no CPU", text);
	return host_check_online(host, out, err);
}

static int complete_cpus(struct cyclictest_options *options, const struct host *host,
			 struct error *err)
{
	struct cpuset usable = { 0 }, chosen;

	cpuset_get_affinity(0, &usable);
	chosen = usable = cpuset_common(&usable, &host->online);

	int rc = options->affinity && *options->affinity
			 ? read_cpus(options->affinity, host, &usable, &chosen, err)
			 : 0;
	if (rc < 0)
		return error_wrap(err, rc, "-a/--affinity");
	if (options->is_smp && options->threads.value)
		log_line("warning: -t is ignored with -S");
	if (options->is_smp || (options->threads.is_given && !options->threads.value))
		options->threads.value = cpuset_count(&chosen);
	options->threads.value = MAX(options->threads.value, 1);
	if (options->affinity || options->is_smp || options->explains)
		CPUSET_FOR_EACH(cpu, &chosen)
			if ((uint64_t)cpuset_count(&options->cpus) < options->threads.value)
				cpuset_add(&options->cpus, cpu);
	if (!options->main_affinity) {
		options->main_cpus = cpuset_minus(&usable, &options->cpus);
		return 0;
	}
	rc = read_cpus(options->main_affinity, host, &usable, &options->main_cpus, err);
	return rc < 0 ? error_wrap(err, rc, "--mainaffinity") : 0;
}

static void complete_priority(struct cyclictest_options *options)
{
	bool is_realtime = str_has_word("fifo rr", options->policy_name);

	if (!options->priority && (is_realtime || options->spreads_priority)) {
		options->priority = MIN(options->threads.value + 1, 99);
		log_line("the real-time priority defaults to %ju", (uintmax_t)options->priority);
	}
	if (options->priority && !is_realtime && *options->policy_name)
		log_line("warning: --policy %s has no priority, so the policy is fifo",
			 options->policy_name);
	if (options->priority)
		options->policy = str_equal(options->policy_name, "rr") ? SCHED_RR : SCHED_FIFO;
	else
		log_line(
			"warning: without -p the threads are ordinary ones, whose latency includes "
			"the timer slack and other threads' turns");
}

static int check_conflicts(const struct cyclictest_options *options, struct error *err)
{
	const struct {
		bool applies;
		const char *text;
	} conflicts[] = {
		{ options->reduction > 1 && !options->is_verbose, "-o/--oscope needs -v" },
		{ options->aligned_ns.is_given && options->second_aligned_ns.is_given,
		  "give either -A or --secaligned, not both" },
		{ options->histogram_file && !options->buckets, "--histfile needs -h or -H" },
		{ options->counts_smis && cpuset_is_empty(&options->cpus),
		  "--smi needs pinned threads; give -a or -S" },
		{ options->explains &&
			  options->threads.value > (uint64_t)cpuset_count(&options->cpus),
		  "--explain needs a CPU for each thread; give fewer threads, or more CPUs with "
		  "-a" },
	};

	FOR_EACH(conflict, conflicts, ARRAY_SIZE(conflicts))
		if (conflict->applies)
			return error_set(err, EINVAL, "%s", conflict->text);
	return 0;
}

int cyclictest_options_complete(struct cyclictest_options *options, const struct host *host,
				struct error *err)
{
	int rc = complete_cpus(options, host, err) ?: check_conflicts(options, err);

	if (rc < 0)
		return rc;
	complete_priority(options);
	if (options->buckets)
		options->distance_ns = 0;
	if (options->leaves_idle_states)
		options->idle.has_request = false;
	if (options->marks_trace && !options->break_above)
		log_line("warning: --tracemark does nothing without -b");
	return 0;
}
