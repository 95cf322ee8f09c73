/* The report's parts on a real workload: its threads, and the contention on its CPUs. */
#include "view/report.h"

#define SHOWN_THREADS 8
#define NAME_WIDTH 24
#define COLUMNS " %8s %8s %8s %17s %10s"

void report_add_contention(struct buf *out, const struct noise_contention *contention)
{
	const struct {
		const struct result_optional_double *optional;
		double unit;
		const char *format;
	} parts[] = {
		{ &contention->ipc, 1, "IPC %.2f" },
		{ &contention->misses_per_kilo_instruction, 1,
		  "%.1f misses per 1000 instructions" },
		{ &contention->frequency_hz, 1e9, "%.2f GHz" },
		{ &contention->thermal_throttles, 1, "%.0f thermal throttles" },
		{ &contention->package_watts, 1, "package %.0f W" },
		{ &contention->package_limit_watts, 1, "limit %.0f W" },
		{ &contention->sibling_busy, 0.01, "sibling %.0f%% busy" },
		{ &contention->llc_bytes, 1 << 20, "cache %.1f MiB" },
		{ &contention->memory_bytes_per_s, 1e9, "memory %.2f GB/s" },
		{ &contention->neighbours_llc_bytes, 1 << 20, "neighbours' cache %.1f MiB" },
		{ &contention->neighbours_memory_bytes_per_s, 1e9, "neighbours' memory %.2f GB/s" },
	};

	FOR_EACH(part, parts, ARRAY_SIZE(parts))
		if (part->optional->is_known) {
			buf_puts(out, out->length ? ", " : "");
			buf_printf(out, part->format, part->optional->value / part->unit);
		}
}

void report_add_owner(struct buf *out, const struct owner *owner, const char *cgroup)
{
	if (owner_is_known(owner))
		buf_puts(out, owner_label(owner).text);
	else if (cgroup[0] && !str_equal(cgroup, "/"))
		buf_printf(out, "cgroup %s", cgroup);
}

static bool have_one_owner(const struct noise_workload *workload)
{
	const struct noise_thread *first = workload->threads;

	FOR_EACH(thread, workload->threads, workload->thread_count)
		if (!owner_equal(&first->owner, &thread->owner) ||
		    (!owner_is_known(&first->owner) && !str_equal(first->cgroup, thread->cgroup)))
			return false;
	return true;
}

void report_write_thread_owner(struct page *page, const struct noise_workload *workload,
			       const struct noise_thread *thread)
{
	AUTO_BUF struct buf owner = { 0 };

	if (have_one_owner(workload))
		return;
	report_add_owner(&owner, &thread->owner, thread->cgroup);
	page_paragraph_of(page, STYLE_DIM, "      ", &owner);
}

static void write_common_owner(struct page *page, const struct noise_workload *workload)
{
	const struct noise_thread *first = workload->threads;
	AUTO_BUF struct buf owner = { 0 };

	if (!first || !have_one_owner(workload))
		return;
	report_add_owner(&owner, &first->owner, first->cgroup);
	if (owner.length)
		page_paragraph(page, STYLE_DIM, "  ", "%s to %s.",
			       workload->thread_count > 1 ? "They belong" : "It belongs",
			       buf_str(&owner));
	page->text.failed |= owner.failed;
}

void report_write_thread_remarks(struct page *page, const struct noise_result *noise, size_t shown)
{
	const struct noise_workload *workload = &noise->workload;
	bool has_unwatched = false;

	FOR_EACH(thread, workload->threads, shown)
		has_unwatched |= thread->is_unwatched;
	if (workload->thread_count > shown)
		page_paragraph(page, STYLE_DIM, "  ", "%s",
			       label_more(workload->thread_count - shown, "thread").text);
	write_common_owner(page, workload);
	if (workload->threads_left_out)
		page_paragraph(
			page, STYLE_DIM, "  ",
			"The result has no rows for %ju other thread%s, which %s.",
			(uintmax_t)workload->threads_left_out, plural(workload->threads_left_out),
			workload->sight.are_followed ? "had shorter stalls" : "lost less time");
	if (has_unwatched)
		page_paragraph(page, STYLE_DIM, "  ",
			       "A thread without figures stayed on a CPU outside -c.");
	if (noise->throttled_ns)
		page_paragraph(page, STYLE_WARNING, "  ",
			       "A CPU quota throttled the threads' cgroup for %s.",
			       duration_label(noise->throttled_ns).text);
}

static void write_thread(struct page *page, const struct noise_thread *thread)
{
	char name[sizeof(thread->name) + 16], wakeups[64] = "-", faults[24];

	STR_FORMAT(name, "%d %s", task_shown_tid(&thread->ids), thread->name);
	if (thread->is_unwatched) {
		page_indented_row(page, STYLE_DIM, name, NAME_WIDTH, COLUMNS, "-", "-", "-", "-",
				  "-");
		return;
	}
	if (thread->wakeups)
		STR_FORMAT(wakeups, "%s/%s",
			   duration_label(thread->wakeup_ns / thread->wakeups).text,
			   duration_label(thread->wakeup_max_ns).text);
	STR_FORMAT(faults, "%ju", (uintmax_t)(thread->minor_faults + thread->major_faults));
	page_indented_row(
		page, STYLE_PLAIN, name, NAME_WIDTH, COLUMNS, duration_label(thread->run_ns).text,
		duration_label(thread->noise_ns).text,
		thread->count ? duration_label(thread->max_ns).text : "-", wakeups, faults);
}

void report_write_threads(struct page *page, const struct noise_result *noise)
{
	size_t shown = MIN(noise->workload.thread_count, page_limit(page, SHOWN_THREADS));

	if (!shown)
		return;
	page_blank(page);
	page_row(page, STYLE_BOLD, "Watched threads", NAME_WIDTH, COLUMNS, "ran", "lost", "longest",
		 "wake-up mean/max", "faults");
	FOR_EACH(thread, noise->workload.threads, shown) {
		write_thread(page, thread);
		report_write_thread_owner(page, &noise->workload, thread);
	}
	report_write_thread_remarks(page, noise, shown);
}
