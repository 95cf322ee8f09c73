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
	{ "timer", "hrtimer_expire_entry", ROLE_FUNCTION, .fields = { "function" },
	  .scope = FUNCTION_OF_INTERRUPT },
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

static enum tracepoint_set set_of(const struct tracepoint_row *row)
{
	enum tracepoint_role role = row->role;

	if (row->is_for_threads)
		return TRACE_WANT_THREADS;
	if (role >= ROLE_NMI_NOISE)
		return TRACE_WANT_TRACER;
	if (role == ROLE_WAKING || role == ROLE_WAKEUP || role >= ROLE_FUNCTION)
		return TRACE_WANT_DETAILS;
	return role == ROLE_EXIT ? TRACE_WANT_EXITS : TRACE_WANT_ENTRIES;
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
	enum tracepoint_role role = point->row->role;

	return role == ROLE_WAKING || role == ROLE_WAKEUP || role == ROLE_IPI_TO_CPU ||
	       role == ROLE_IPI_TO_MASK || role == ROLE_MIGRATE || role == ROLE_FORK;
}

bool tracepoint_only_names(const struct tracepoint *point)
{
	enum tracepoint_role role = point->row->role;

	return role == ROLE_WAKING || role == ROLE_IPI_TO_CPU || role == ROLE_IPI_TO_MASK;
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
		else if (set_of(row) != TRACE_WANT_TRACER)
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

/* Lines are: 0xADDRESS : "TEXT" */
static void load_strings(const struct tracefs *tracefs, struct tracepoints *out)
{
	AUTO_BUF struct buf text = { 0 };

	kfile_read(tracefs->dir, &text, "/printk_formats");
	for (char *rest = text.data, *line; (line = strsep(&rest, "\n"));) {
		const char *quote = strchr(line, '"');
		struct trace_string *string =
			quote ? ARRAY_PUSH(out->strings, out->string_count) : NULL;

		if (string) {
			string->address = strtoull(line, NULL, 16);
			STR_FORMAT(string->text, "%.*s", (int)strcspn(quote + 1, "\""), quote + 1);
		}
	}
}

int tracepoints_load(const struct tracefs *tracefs, unsigned sets, struct tracepoints *out,
		     struct error *err)
{
	*out = (struct tracepoints){ 0 };
	for (size_t i = 0; i < ARRAY_SIZE(rows); i++) {
		const struct tracepoint_row *row = &rows[i];
		bool is_wanted =
			sets & set_of(row) && !(row->unless && has_point(out, row->unless));
		int rc = is_wanted ? load_row(tracefs, row, out) : 0;

		if (rc == -EACCES || rc == -EPERM)
			return error_set(err, EACCES,
					 "tracing needs root (run this with sudo), and a kernel "
					 "that is not locked down for confidentiality");
		if (rc < 0 && (rc != -ENOENT || row->is_required))
			return error_system(err, -rc, "cannot read the format of tracepoint %s:%s",
					    row->system, row->name);
	}
	if (has_point(out, "ipi_entry") || has_point(out, "ipi_raise"))
		load_strings(tracefs, out);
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
