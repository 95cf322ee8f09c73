/* The kinds of cause, and when two causes are the same. */
#include "trace/cause_id.h"

#include <assert.h>
#include <string.h>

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
	[CAUSE_WAKEUP] = "wakeup",
};

struct cause_id cause_id_of_kind(enum cause_kind kind)
{
	struct cause_id id = { .kind = kind };

	assert(kind != CAUSE_UNRECOGNISED);
	STR_COPY(id.name, cause_kind_names[kind]);
	return id;
}

const char *cause_id_kind_name(const struct cause_id *id)
{
	return id->kind == CAUSE_UNRECOGNISED ? id->unrecognised_kind : cause_kind_names[id->kind];
}

bool cause_id_is_specific(const struct cause_id *id)
{
	static const bool is_class[CAUSE_KINDS] = {
		[CAUSE_THROTTLE] = true,
		[CAUSE_UNEXPLAINED] = true,
		[CAUSE_UNKNOWN] = true,
		[CAUSE_OTHER] = true,
	};

	return id->kind == CAUSE_UNRECOGNISED || !is_class[id->kind];
}

bool cause_id_equal(const struct cause_id *a, const struct cause_id *b)
{
	if (a->kind != b->kind)
		return false;
	if (a->kind == CAUSE_THREAD)
		return a->task.host_tid == b->task.host_tid;
	if (a->kind == CAUSE_UNRECOGNISED)
		return cause_id_compare(a, b) == 0;
	return a->is_workload == b->is_workload && a->is_device == b->is_device &&
	       a->irq == b->irq && str_equal(a->name, b->name);
}

int cause_id_compare(const struct cause_id *a, const struct cause_id *b)
{
	int by_kind = strcmp(cause_id_kind_name(a), cause_id_kind_name(b));

	if (by_kind)
		return by_kind;
	if (a->task.host_tid != b->task.host_tid)
		return COMPARE(a->task.host_tid, b->task.host_tid);
	if (a->kind == CAUSE_THREAD && a->task.host_tid)
		return 0;

	int by_name = strcmp(a->name, b->name);
	if (by_name)
		return by_name;
	if (a->irq != b->irq)
		return COMPARE(a->irq, b->irq);
	if (a->is_device != b->is_device)
		return COMPARE(a->is_device, b->is_device);
	return COMPARE(a->is_workload, b->is_workload);
}

struct cause_id cause_id_lasting(const struct cause_id *id)
{
	struct cause_id lasting = { .kind = id->kind, .unrecognised_kind = id->unrecognised_kind };

	if (id->kind == CAUSE_THREAD && str_after(id->name, "kworker/u"))
		STR_COPY(lasting.name, "kworker (unbound)");
	else if (id->kind == CAUSE_THREAD && str_after(id->name, "kworker/"))
		STR_COPY(lasting.name, "kworker");
	else
		STR_COPY(lasting.name, id->name);
	return lasting;
}

struct cause_id cause_id_on_any_cpu(const struct cause_id *id)
{
	struct cause_id lasting = cause_id_lasting(id);
	char *slash = strrchr(lasting.name, '/');

	if (id->kind == CAUSE_THREAD && slash && slash > lasting.name && slash[1] &&
	    !slash[1 + strspn(slash + 1, "0123456789")])
		*slash = '\0';
	return lasting;
}
