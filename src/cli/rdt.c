/* The `rdt` command: cache occupancy and memory bandwidth, shown at an interval. */
#include "view/rdt.h"

#include "base/log.h"
#include "base/signals.h"
#include "cli/followed_flags.h"
#include "cli/intervals.h"
#include "cli/values.h"
#include "rdt/reader.h"

#define POLL_NS (100 * NS_PER_MS)
#define STALL_NS (3 * NS_PER_S)

struct texts {
	const char **items;
	size_t count;
};

struct rdt_run {
	struct intervals intervals;
	struct texts cores, processes;
	bool shows_existing, may_multiplex;

	struct rdt_plan plan;
	struct notices notices;
	struct rdt_reader *reader;
	bool has_value;
};

static int parse_group(const char *text, void *place, struct error *err)
{
	struct texts *texts = place;
	const char **item = ARRAY_PUSH(texts->items, texts->count);

	if (!item)
		return error_no_memory(err);
	*item = text;
	return 0;
}

static const struct cli_flag flags[] = {
	{ 0, "cores", "GROUP", parse_group, offsetof(struct rdt_run, cores),
	  "monitor these CPUs as one group, like 0-2,5, or each by itself, like [8-11]; may be "
	  "repeated (default: each CPU by itself)" },
	{ 0, "processes", "GROUP", parse_group, offsetof(struct rdt_run, processes),
	  "monitor the processes with these names as one group, like sshd,qemu; may be repeated" },
	FOLLOWED_FLAGS(offsetof(struct rdt_run, plan.selection)),
	{ 0, "existing", NULL, parse_switch, offsetof(struct rdt_run, shows_existing),
	  "show the groups that already exist in resctrl; this needs no root" },
	{ 0, "multiplex", NULL, parse_switch, offsetof(struct rdt_run, may_multiplex),
	  "let the kernel multiplex counters on isolated CPUs too, which interrupts them at every "
	  "jiffy" },
	{ 0 },
};

static int add_core_groups(struct rdt_run *run, const char *root, struct error *err)
{
	struct host host;
	int rc = host_read(root, &host, err);

	if (rc < 0)
		return rc;
	if (!run->cores.count && (run->processes.count || run->shows_existing ||
				  followed_selects_any(&run->plan.selection)))
		return 0;
	FOR_EACH(text, run->cores.items, run->cores.count) {
		rc = rdt_plan_add_cores(&run->plan, &host, *text, err);
		if (rc < 0)
			return error_wrap(err, rc, "--cores");
	}
	return rdt_plan_default_cores(&run->plan, &host, err);
}

static int make_plan(struct rdt_run *run, const char *root, struct error *err)
{
	struct error remark;
	int rc = add_core_groups(run, root, err);

	if (rc < 0)
		return rc;
	FOR_EACH(text, run->processes.items, run->processes.count) {
		rc = rdt_plan_add_processes(&run->plan, *text, err);
		if (rc < 0)
			return error_wrap(err, rc, "--processes");
	}
	if (run->shows_existing) {
		rc = rdt_plan_add_existing(&run->plan, root, err);
		if (rc < 0)
			return rc;
	}
	FOR_EACH(spec, run->plan.specs, run->plan.count)
		if (rdt_spec_remark(spec, &remark))
			log_line("%s", remark.text);
	return followed_check(root, &run->plan.selection, err);
}

/* Waits for a slow reading without limit, and for a stalled one until the run is due to end. */
static int take_reading(struct rdt_run *run, uint64_t elapsed_ns, const struct rdt **out,
			struct error *err)
{
	uint64_t end_ns = run->intervals.duration_ns ?: UINT64_MAX;
	uint64_t waited_ns = 0, stalled_ns = 0;

	rdt_reader_ask(run->reader);
	while (!(*out = rdt_reader_await(run->reader, POLL_NS))) {
		waited_ns += POLL_NS;
		stalled_ns = rdt_reader_has_moved(run->reader) ? 0 : stalled_ns + POLL_NS;
		if (waited_ns >= STALL_NS && signals_wait(0))
			return error_set(err, ETIMEDOUT, RDT_STALLED);
		if (stalled_ns >= STALL_NS && elapsed_ns + waited_ns - STALL_NS >= end_ns)
			return error_set(err, ETIMEDOUT, RDT_STALLED);
		if (stalled_ns == STALL_NS)
			log_line(RDT_STALLED);
	}
	return rdt_refusal(*out)
		       ? error_set(err, EPERM, "%s; --existing reads the groups that are there",
				   rdt_refusal(*out))
		       : 0;
}

static int show(void *context, uint64_t elapsed_ns, __attribute__((unused)) bool is_last,
		struct error *err)
{
	struct rdt_run *run = context;
	const struct rdt *rdt;
	int rc = take_reading(run, elapsed_ns, &rdt, err);

	if (rc < 0)
		return rc;
	for (size_t i = 0; i < rdt_count_groups(rdt); i++)
		FOR_EACH(value, rdt_values(rdt, i), RDT_MEASURES)
			run->has_value |= !value->absent;
	if (run->intervals.json)
		rdt_write_json(&run->intervals.lines, rdt, clock_ns(CLOCK_REALTIME));
	rc = intervals_write(&run->intervals, err);
	if (rc < 0 || !intervals_show_tables(&run->intervals))
		return rc;

	AUTO_PAGE struct page page = page_new();
	rdt_write_table(&page, rdt, elapsed_ns);
	return page_show(&page, err);
}

static int monitor(struct rdt_run *run, const char *root, struct error *err)
{
	const struct rdt *rdt;
	int rc = make_plan(run, root, err);

	if (rc < 0)
		return rc;

	struct rdt_request request = { root,
				       &run->plan,
				       .interval_ns = intervals_step(&run->intervals),
				       .notices = &run->notices,
				       .may_multiplex = run->may_multiplex,
				       .multiplex_switch = "--multiplex" };
	FOR_EACH(wants, request.wants, RDT_MEASURES)
		*wants = followed_selects_any(&run->plan.selection) ||
			 run->plan.specs[0].kind != RDT_EXISTING;
	rc = rdt_reader_open(&run->reader, &request, err);
	if (rc < 0)
		return rc;
	rc = intervals_open(&run->intervals, false, err);
	if (rc < 0)
		return rc;
	/* The first reading is the baseline of the rates. */
	rc = take_reading(run, 0, &rdt, err);
	if (rc < 0)
		return rc;
	rc = intervals_run(&run->intervals, show, run, err);
	if (rc < 0)
		return rc;
	return run->has_value ? 0 : error_set(err, ENODATA, "no group had a value");
}

static int run_rdt(const struct command *command, int argc, char **argv, struct error *err)
{
	/* This is static, because a reader thread that hangs goes on using it after we return. */
	static struct rdt_run lasting = { .notices = { log_new_notice } };
	struct rdt_run *run = &lasting;
	struct cli_arguments arguments;
	int rc = command_parse(command, argc, argv, run, &arguments, err);
	if (rc == 0 && !arguments.showed_help) {
		signals_hold();
		rc = monitor(run, arguments.root, err);
	}
	if (!rdt_reader_close(run->reader, rc == -ETIMEDOUT ? NS_PER_S : 60 * NS_PER_S))
		return error_set(err, ETIMEDOUT,
				 RDT_STALLED "; the next start removes our monitor groups");
	intervals_close(&run->intervals);
	rdt_plan_free(&run->plan);
	notices_free(&run->notices);
	free(run->cores.items);
	free(run->processes.items);
	return rc;
}

const struct command rdt_command = {
	.name = "rdt",
	.summary = "show the cache use and memory bandwidth of cores, processes or jobs",
	.description = "Shows who fills the last-level cache (LLC) and uses the memory bandwidth. "
		       "For each group of cores or processes, cgroup or Slurm job, it prints the "
		       "cache occupancy, the "
		       "bandwidth and the instructions per cycle (IPC). It needs root, a mounted "
		       "resctrl, and a CPU with Intel RDT, AMD PQoS or Arm MPAM. It changes no "
		       "cache allocation, and leaves other programs' resctrl groups alone. A value "
		       "that was not measured is shown as -, with the reason on standard error.",
	.flags = { flags, interval_flags },
	.examples =
		"  quietcore rdt -d 5\n"
		"  quietcore rdt --job all -I 10\n"
		"  quietcore rdt --cores 0-3 --cores '[4-7]' --processes qemu -I 500ms --json -\n",
	.run = run_rdt,
};
