#include "trace/cause_id.h"

const char *const cause_kind_names[CAUSE_KINDS + 1] = {
	[CAUSE_THREAD] = "thread",
	[CAUSE_IRQ] = "irq",
	[CAUSE_IPI] = "ipi",
	[CAUSE_SOFTIRQ] = "softirq",
	[CAUSE_NMI] = "nmi",
	[CAUSE_THROTTLE] = "throttle",
	[CAUSE_UNEXPLAINED] = "unexplained",
	[CAUSE_UNKNOWN] = "unknown",
	[CAUSE_OTHER] = "other",
};

struct cause_id cause_id_of_kind(enum cause_kind kind)
{
	struct cause_id id = { .kind = kind };

	STR_COPY(id.name, cause_kind_names[kind]);
	return id;
}

bool cause_id_equal(const struct cause_id *a, const struct cause_id *b)
{
	if (a->kind != b->kind)
		return false;
	if (a->kind == CAUSE_THREAD)
		return a->task.host_tid == b->task.host_tid;
	return a->is_workload == b->is_workload && a->is_device == b->is_device &&
	       a->irq == b->irq && str_equal(a->name, b->name);
}
