/* The report's parts on a real workload: its threads, and what surrounded its CPUs. */

#include "view/report.h"

#define SHOWN_THREADS 8
#define NAME_WIDTH 24

void report_add_contention(struct buf *out, const struct noise_contention *seen)
{
	const struct {
		const struct result_optional_double *known;
		double unit;
		const char *format;
	} parts[] = {
		{ &seen->ipc, 1, "IPC %.2f" },
		{ &seen->misses_per_kilo_instruction, 1, "%.1f misses per 1000 instructions" },
		{ &seen->frequency_hz, 1e9, "%.2f GHz" },
		{ &seen->thermal_throttles, 1, "%.0f thermal throttles" },
		{ &seen->package_watts, 1, "package %.0f W" },
		{ &seen->package_limit_watts, 1, "limit %.0f W" },
		{ &seen->sibling_busy, 0.01, "sibling %.0f%% busy" },
		{ &seen->llc_bytes, 1 << 20, "cache %.1f MiB" },
		{ &seen->memory_bytes_per_s, 1e9, "memory %.2f GB/s" },
		{ &seen->neighbours_llc_bytes, 1 << 20, "neighbours' cache %.1f MiB" },
		{ &seen->neighbours_memory_bytes_per_s, 1e9, "neighbours' memory %.2f GB/s" },
	};

	FOR_EACH(part, parts, ARRAY_SIZE(parts))
		if (part->known->is_known) {
			buf_puts(out, out->length ? ", " : "");
			buf_printf(out, part->format, part->known->value / part->unit);
		}
}

static struct duration_label label_if(bool is_there, uint64_t ns)
{
	return is_there ? duration_label(ns) : (struct duration_label){ "-" };
}

void report_write_threads(struct page *page, const struct noise_result *noise)
{
	uint64_t more = noise->workload.threads_left_out + noise->workload.thread_count -
			MIN(noise->workload.thread_count, SHOWN_THREADS);
	bool has_unwatched = false;

	if (!noise->workload.thread_count)
		return;
	page_blank(page);
	page_row(page, STYLE_BOLD, "Watched threads", NAME_WIDTH, " %8s %8s %8s %17s %10s", "ran",
		 "lost", "longest", "wake-up mean/max", "faults");
	FOR_EACH(thread, noise->workload.threads,
		 MIN(noise->workload.thread_count, SHOWN_THREADS)) {
		char name[sizeof(thread->name) + 16], waking[64] = "-";

		STR_FORMAT(name, "  %d %s", thread->ids.tid ?: thread->ids.host_tid, thread->name);
		if (thread->is_unwatched) {
			has_unwatched = true;
			page_row(page, STYLE_DIM, name, NAME_WIDTH, " %8s %8s %8s %17s %10s", "-",
				 "-", "-", "-", "-");
			continue;
		}
		if (thread->wakeups)
			STR_FORMAT(waking, "%s/%s",
				   duration_label(thread->wakeup_ns / thread->wakeups).text,
				   duration_label(thread->wakeup_max_ns).text);
		page_row(page, STYLE_PLAIN, name, NAME_WIDTH, " %8s %8s %8s %17s %10ju",
			 duration_label(thread->run_ns).text, duration_label(thread->noise_ns).text,
			 label_if(thread->count, thread->max_ns).text, waking,
			 (uintmax_t)(thread->minor_faults + thread->major_faults));
	}
	if (has_unwatched)
		page_paragraph(page, STYLE_DIM, "  ",
			       "A thread without figures stayed on a CPU outside -c.");
	if (more)
		page_paragraph(page, STYLE_DIM, "  ", "%ju more lost less.", (uintmax_t)more);
	if (noise->throttled_ns)
		page_paragraph(page, STYLE_WARNING, "  ",
			       "A CPU quota throttled their cgroup for %s.",
			       duration_label(noise->throttled_ns).text);
}
