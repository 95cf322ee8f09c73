/* Strips tracing's own frames from a kernel stack, and cuts it at the entries of interrupts. */
#include "trace/stacks/kernel_frames.h"

#include <string.h>

/* Tracing's frames are among so many of the innermost. */
#define TRACING_DEPTH 10

/* The lists hold the starts of names, as compilers add suffixes such as ".isra.0". */
static const char *const tracing[] = {
	"bpf_trace_run", "__bpf_trace_", "bpf_get_stack",  "__bpf_get_stack", "bpf_prog_",
	"__traceiter_",	 "perf_trace_",	 "do_perf_trace_", "perf_tp_event",   NULL,
};

/* From x86-64, x86-64 before Linux 5.8, Xen and arm64. An entry may have several such frames. */
static const char *const interrupt_entries[] = {
	"asm_sysvec_",
	"asm_common_interrupt",
	"asm_spurious_interrupt",
	"asm_exc_nmi",
	"end_repeat_nmi",
	"fred_sysvec_",
	"fred_extint",
	"sysvec_",
	"common_interrupt",
	"apic_timer_interrupt",
	"call_function_interrupt",
	"call_function_single_interrupt",
	"irq_work_interrupt",
	"reschedule_interrupt",
	"ret_from_intr",
	"exc_xen_hypervisor_callback",
	"el0t_64_irq",
	"el0t_64_fiq",
	"el0t_32_irq",
	"el1h_64_irq",
	"el1h_64_fiq",
	"el0_irq",
	"el1_irq",
	NULL,
};

/* FRED enters the kernel through these for any reason, and so they only continue an entry. */
static const char *const shared_entries[] = {
	"__fred_entry_from_",
	"fred_entry_from_",
	"asm_fred_entry",
	NULL,
};

/* On its way out of an interrupt, the thread works for itself again. */
static const char *const interrupt_exits[] = {
	"irqentry_exit",	"exit_to_user_mode",
	"preempt_schedule_irq", "arm64_preempt_schedule_irq",
	"do_notify_resume",	NULL,
};

static const char *const scheduler[] = { "__schedule", NULL };
static const char *const signal_delivery[] = { "get_signal", NULL };
/* From here on, the thread's registers and its memory belong to different programs. */
static const char *const exec[] = { "load_elf_binary", NULL };

struct walk {
	const char *names[STACK_TABLE_KERNEL_DEPTH];
	size_t count;
};

static bool is_one_of(const char *name, const char *const *starts)
{
	for (; *starts; starts++)
		if (name[0] == (*starts)[0] && str_after(name, *starts))
			return true;
	return false;
}

/* The first frame in [from, to) that is in the list, or `to`. */
static size_t find(const struct walk *walk, size_t from, size_t to, const char *const *starts)
{
	while (from < to && !is_one_of(walk->names[from], starts))
		from++;
	return from;
}

static bool has(const struct walk *walk, size_t from, size_t to, const char *const *starts)
{
	return find(walk, from, to, starts) < to;
}

/*
 * The first frame after the entry that starts at `at`. The entry ends with its assembly stub, as
 * the interrupted code may be the handler of another.
 */
static size_t skip_entry(const struct walk *walk, size_t at)
{
	while (at < walk->count && (is_one_of(walk->names[at], interrupt_entries) ||
				    is_one_of(walk->names[at], shared_entries)))
		if (str_after(walk->names[at++], "asm_"))
			break;
	return at;
}

/* A return address may be the first one past its function, and so the call is looked up. */
static void name_frames(const struct kernel_symbols *symbols,
			const struct stack_table_sample *sample, struct walk *walk)
{
	bool is_exact = true;

	for (size_t i = 0; i < walk->count; i++) {
		const char *name =
			kernel_symbols_find(symbols, sample->kernel[i] - !is_exact) ?: "";

		walk->names[i] = name;
		is_exact = str_after(name, "asm_") || str_after(name, "el1h_64_");
	}
}

static size_t skip_tracing(const struct walk *walk)
{
	size_t first = 0;

	for (size_t i = 0; i < MIN(walk->count, TRACING_DEPTH); i++) {
		if (is_one_of(walk->names[i], interrupt_entries))
			break;
		if (is_one_of(walk->names[i], tracing))
			first = i + 1;
	}
	return first;
}

void kernel_frames_find(struct kernel_symbols *symbols, const struct stack_table_sample *sample,
			struct kernel_frames *out)
{
	struct walk walk = { .count = MIN(sample->kernel_count, ARRAY_SIZE(walk.names)) };

	*out = (struct kernel_frames){ .leads_from_user = true };
	if (!walk.count)
		return;
	if (!kernel_symbols_prepare(symbols, sample->kernel, walk.count)) {
		out->is_hidden = true;
		out->leads_from_user = sample->is_of_interrupted;
		return;
	}
	name_frames(symbols, sample, &walk);

	size_t first = skip_tracing(&walk);
	size_t entry = find(&walk, first, walk.count, interrupt_entries);
	bool is_preempted =
		has(&walk, first, entry, scheduler) && !has(&walk, first, entry, signal_delivery);

	if (entry < walk.count && (sample->is_of_interrupted || is_preempted)) {
		first = skip_entry(&walk, entry);
		entry = find(&walk, first, walk.count, interrupt_entries);
	}

	size_t end = walk.count;
	if (entry < walk.count && !has(&walk, first, entry, interrupt_exits)) {
		end = skip_entry(&walk, entry);
		out->leads_from_user = false;
	}
	/* A stack that was cut short may have lost an entry. */
	if (walk.count == STACK_TABLE_KERNEL_DEPTH || has(&walk, first, end, exec))
		out->leads_from_user = false;
	out->count = end - first;
	memcpy(out->names, walk.names + first, out->count * sizeof(*out->names));
}
