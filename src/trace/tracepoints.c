/*
 * The table of tracepoints. A new tracepoint takes a row here; one with a new role also takes a row
 * in `roles` and a case in trace/decode.c.
 */

#include "trace/tracepoints.h"

#include <string.h>

#include "base/kfile.h"

#define FILTER_LIMIT 2048

#define VECTOR(name, cause, ipi)                                                          \
	{ "irq_vectors", name "_entry", ROLE_VECTOR, .kind = (cause), .channel = (ipi) }, \
	{                                                                                 \
		"irq_vectors", name "_exit", ROLE_EXIT, .kind = (cause)                   \
	}
/* Each tracepoint takes the kernel two grace periods to release, so rare ones go without exits. */
#define VECTOR_ENTRY(name, cause, ipi)                                                        \
	{                                                                                     \
		"irq_vectors", name "_entry", ROLE_VECTOR, .kind = (cause), .channel = (ipi), \
							   .has_no_exit = true                \
	}

static const struct tracepoint_row rows[] = {
	{ "sched", "sched_switch", ROLE_SWITCH, .is_required = true,
	  .fields = { "prev_comm", "prev_state", "next_comm", "next_pid", "prev_prio" } },
	{ "irq", "irq_handler_entry", ROLE_DEVICE, .fields = { "irq", "name" },
	  .is_required = true },
	{ "irq", "irq_handler_exit", ROLE_EXIT, .kind = CAUSE_IRQ, .is_required = true },
	{ "irq", "softirq_entry", ROLE_SOFTIRQ, .fields = { "vec" }, .is_required = true },
	{ "irq", "softirq_exit", ROLE_EXIT, .kind = CAUSE_SOFTIRQ, .is_required = true },
	VECTOR("local_timer", CAUSE_IRQ, IPI_NO_CHANNEL),
	VECTOR("reschedule", CAUSE_IPI, IPI_RESCHEDULE),
	VECTOR("call_function", CAUSE_IPI, IPI_CALL),
	VECTOR("call_function_single", CAUSE_IPI, IPI_CALL),
	/* perf refuses to sample this one's exit: the sample could raise the interrupt again. */
	VECTOR_ENTRY("irq_work", CAUSE_IPI, IPI_WORK),
	VECTOR_ENTRY("x86_platform_ipi", CAUSE_IPI, IPI_NO_CHANNEL),
	VECTOR_ENTRY("thermal_apic", CAUSE_IRQ, IPI_NO_CHANNEL),
	VECTOR_ENTRY("threshold_apic", CAUSE_IRQ, IPI_NO_CHANNEL),
	VECTOR_ENTRY("deferred_error_apic", CAUSE_IRQ, IPI_NO_CHANNEL),
	VECTOR_ENTRY("error_apic", CAUSE_IRQ, IPI_NO_CHANNEL),
	VECTOR_ENTRY("spurious_apic", CAUSE_IRQ, IPI_NO_CHANNEL),
	/* Arm's IPIs. x86 has these tracepoints too, but never fires them. */
	{ "ipi", "ipi_entry", ROLE_NAMED_IPI, .fields = { "reason" },
	  .unless = "reschedule_entry" },
	{ "ipi", "ipi_exit", ROLE_EXIT, .kind = CAUSE_IPI, .unless = "reschedule_entry" },
	{ "nmi", "nmi_handler", ROLE_NMI, .fields = { "handler", "delta_ns" } },

	{ "workqueue", "workqueue_execute_start", ROLE_FUNCTION, .fields = { "function" },
	  .scope = FUNCTION_OF_ANY },
	{ "timer", "hrtimer_expire_entry", ROLE_FUNCTION,
	  .fields = { "function", "hrtimer", "now" }, .scope = FUNCTION_OF_INTERRUPT },
	/* Only the tick and the scheduler's own timers have mode 10. */
	{ "timer", "hrtimer_start", ROLE_TIMER_START,
	  .fields = { "hrtimer", "softexpires", "expires" }, .filter = "mode != 10" },
	{ "timer", "timer_expire_entry", ROLE_FUNCTION, .fields = { "function" },
	  .scope = FUNCTION_OF_INTERRUPT },
	{ "csd", "csd_function_entry", ROLE_FUNCTION, .fields = { "func" },
	  .scope = FUNCTION_OF_IPI },
	/* Reason 1 is a shootdown from another CPU. */
	{ "tlb", "tlb_flush", ROLE_FUNCTION, .scope = FUNCTION_OF_IPI, .filter = "reason == 1",
	  .unless = "csd_function_entry" },

	{ "sched", "sched_waking", ROLE_WAKING, .fields = { "target_cpu", "pid" } },
	{ "sched", "sched_wakeup", ROLE_WAKEUP, .is_required = true,
	  .fields = { "target_cpu", "pid", "comm", "prio" } },
	{ "sched", "sched_wakeup_new", ROLE_WAKEUP,
	  .fields = { "target_cpu", "pid", "comm", "prio" }, .is_for_threads = true,
	  .is_required = true },
	{ "sched", "sched_migrate_task", ROLE_MIGRATE,
	  .fields = { "dest_cpu", "pid", "comm", "prio", "orig_cpu" }, .is_for_threads = true,
	  .is_required = true },
	{ "task", "task_newtask", ROLE_FORK, .fields = { "clone_flags", "pid" },
	  .is_for_threads = true, .is_required = true },
	{ "ipi", "ipi_send_cpu", ROLE_IPI_TO_CPU, .fields = { "cpu", "callback" } },
	{ "ipi", "ipi_send_cpumask", ROLE_IPI_TO_MASK, .fields = { "cpumask", "callback" } },
	{ "ipi", "ipi_raise", ROLE_IPI_TO_MASK, .fields = { "target_cpus", "reason" },
	  .unless = "ipi_send_cpu" },

	{ "osnoise", "nmi_noise", ROLE_NMI_NOISE, .fields = { "start" }, .is_required = true },
	{ "osnoise", "irq_noise", ROLE_IRQ_NOISE, .fields = { "start", "vector", "desc" },
	  .is_required = true },
	{ "osnoise", "softirq_noise", ROLE_SOFTIRQ_NOISE, .fields = { "start", "vector" },
	  .is_required = true },
	{ "osnoise", "thread_noise", ROLE_THREAD_NOISE, .fields = { "start", "pid", "comm" },
	  .is_required = true },
};

static const struct role_traits {
	enum trace_want want;
	bool is_remote;	 /* see tracepoint_is_remote */
	bool only_names; /* see tracepoint_only_names */
} roles[] = {
	[ROLE_SWITCH] = { TRACE_WANT_ENTRIES },
	[ROLE_VECTOR] = { TRACE_WANT_ENTRIES },
	[ROLE_DEVICE] = { TRACE_WANT_ENTRIES },
	[ROLE_SOFTIRQ] = { TRACE_WANT_ENTRIES },
	[ROLE_NAMED_IPI] = { TRACE_WANT_ENTRIES },
	[ROLE_NMI] = { TRACE_WANT_ENTRIES },
	[ROLE_EXIT] = { TRACE_WANT_EXITS },
	[ROLE_FUNCTION] = { TRACE_WANT_DETAILS },
	[ROLE_TIMER_START] = { TRACE_WANT_TIMERS },
	[ROLE_WAKING] = { TRACE_WANT_DETAILS, .is_remote = true, .only_names = true },
	[ROLE_WAKEUP] = { TRACE_WANT_DETAILS, .is_remote = true },
	[ROLE_IPI_TO_CPU] = { TRACE_WANT_DETAILS, .is_remote = true, .only_names = true },
	[ROLE_IPI_TO_MASK] = { TRACE_WANT_DETAILS, .is_remote = true, .only_names = true },
	[ROLE_MIGRATE] = { TRACE_WANT_THREADS, .is_remote = true },
	[ROLE_FORK] = { TRACE_WANT_THREADS, .is_remote = true },
	[ROLE_NMI_NOISE] = { TRACE_WANT_TRACER },
	[ROLE_IRQ_NOISE] = { TRACE_WANT_TRACER },
	[ROLE_SOFTIRQ_NOISE] = { TRACE_WANT_TRACER },
	[ROLE_THREAD_NOISE] = { TRACE_WANT_TRACER },
};

static const struct role_traits *traits_of(const struct tracepoint_row *row)
{
	assert(row->role < ARRAY_SIZE(roles) && roles[row->role].want && "every role has a row");
	return &roles[row->role];
}

enum trace_want tracepoint_want(const struct tracepoint_row *row)
{
	return row->is_for_threads ? TRACE_WANT_THREADS : traits_of(row)->want;
}

const struct tracepoint_row *tracepoints_find(const char *name)
{
	FOR_EACH(row, rows, ARRAY_SIZE(rows))
		if (str_equal(row->name, name))
			return row;
	return NULL;
}

const struct tracepoint_row *tracepoints_vector(const char *name)
{
	FOR_EACH(row, rows, ARRAY_SIZE(rows)) {
		const char *rest = row->role == ROLE_VECTOR ? str_after(row->name, name) : NULL;

		if (rest && str_equal(rest, "_entry"))
			return row;
	}
	return NULL;
}

bool tracepoint_is_remote(const struct tracepoint *point)
{
	return traits_of(point->row)->is_remote;
}

bool tracepoint_only_names(const struct tracepoint *point)
{
	return traits_of(point->row)->only_names;
}

void tracepoint_filter(const struct tracepoint *point, const char *field, const struct cpuset *cpus,
		       struct buf *filter)
{
	int first = cpuset_next(cpus, 0), last = first;

	if (point->row->role == ROLE_IPI_TO_MASK) {
		buf_printf(filter, "%s & CPUS{", field);
		cpuset_format(cpus, filter);
		buf_puts(filter, "}");
		return;
	}
	for (int from = first; from >= 0; from = cpuset_next(cpus, last + 1)) {
		last = cpuset_run_end(cpus, from);
		buf_printf(filter, "%s(%s >= %d && %s <= %d)", from == first ? "" : " || ", field,
			   from, field, last);
	}
	if (filter->length > FILTER_LIMIT) {
		buf_clear(filter);
		buf_printf(filter, "%s >= %d && %s <= %d", field, first, field, last);
	}
}

int tracepoints_enable(const struct tracepoints *points, const struct tracefs_instance *instance,
		       const struct cpuset *cpus, struct error *err)
{
	FOR_EACH(point, points->points, points->count) {
		const struct tracepoint_row *row = point->row;
		AUTO_BUF struct buf filter = { 0 };

		if (row->filter)
			buf_puts(&filter, row->filter);
		else if (tracepoint_want(row) != TRACE_WANT_TRACER)
			tracepoint_filter(point,
					  tracepoint_is_remote(point) ? row->fields[0] : "CPU",
					  cpus, &filter);

		int rc = tracefs_instance_enable(instance, row->system, row->name, buf_str(&filter),
						 err);
		if (rc < 0)
			return rc;
	}
	return 0;
}

static bool has_point(const struct tracepoints *points, const char *name)
{
	FOR_EACH(point, points->points, points->count)
		if (str_equal(point->row->name, name))
			return true;
	return false;
}

static int load_row(const struct tracefs *tracefs, const struct tracepoint_row *row,
		    struct tracepoints *out)
{
	struct tracepoint point = { .row = row };
	int rc = trace_format_read(tracefs, row->system, row->name, row->fields, &point.format);

	if (rc < 0)
		return rc;
	if (row->role == ROLE_VECTOR)
		STR_FORMAT(point.label, "%.*s", (int)(strlen(row->name) - strlen("_entry")),
			   row->name);

	struct tracepoint *slot = ARRAY_PUSH(out->points, out->count);
	if (!slot)
		return -ENOMEM;
	*slot = point;
	return 0;
}

/* Each line of printk_formats is: 0xADDRESS : "TEXT" */
static void load_strings(const struct tracefs *tracefs, struct tracepoints *out)
{
	AUTO_BUF struct buf text = { 0 };

	kfile_read(tracefs->dir, &text, "/printk_formats");
	for (char *rest = text.data, *line; (line = strsep(&rest, "\n"));) {
		const char *quote = strchr(line, '"');
		if (!quote)
			continue;

		struct trace_string *string = ARRAY_PUSH(out->strings, out->string_count);
		if (!string)
			return;
		string->address = strtoull(line, NULL, 16);
		STR_FORMAT(string->text, "%.*s", (int)strcspn(quote + 1, "\""), quote + 1);
	}
}

static int load_rows(const struct tracefs *tracefs, unsigned wants, struct tracepoints *points,
		     struct error *err)
{
	FOR_EACH(row, rows, ARRAY_SIZE(rows)) {
		if (!(wants & tracepoint_want(row)) ||
		    (row->unless && has_point(points, row->unless)))
			continue;

		int rc = load_row(tracefs, row, points);
		if (rc == -EACCES || rc == -EPERM)
			return error_set(err, EACCES,
					 "tracing needs root (run this with sudo), and a kernel "
					 "that is not locked down for confidentiality");
		if (rc < 0 && (rc != -ENOENT || row->is_required))
			return error_system(err, -rc, "cannot read the format of tracepoint %s:%s",
					    row->system, row->name);
	}
	return 0;
}

int tracepoints_load(const struct tracefs *tracefs, unsigned wants, struct tracepoints *out,
		     struct error *err)
{
	struct tracepoints points = { 0 };
	int rc = load_rows(tracefs, wants, &points, err);

	if (rc < 0) {
		tracepoints_free(&points);
		return rc;
	}
	if (has_point(&points, "ipi_entry") || has_point(&points, "ipi_raise"))
		load_strings(tracefs, &points);
	*out = points;
	return 0;
}

void tracepoints_free(struct tracepoints *points)
{
	free(points->points);
	free(points->strings);
	*points = (struct tracepoints){ 0 };
}

const char *tracepoints_string(const struct tracepoints *points, uint64_t address)
{
	FOR_EACH(string, points->strings, points->string_count)
		if (string->address == address)
			return string->text;
	return "";
}
