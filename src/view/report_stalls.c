/* The report's parts on stalls: the headline, the worst stalls, and where each thread's time went.
 */
#include "result/stall_words.h"
#include "result/tail.h"
#include "view/report.h"

#define SHOWN_STALLS 5
#define ALL_STALLS 64
#define SHOWN_THREADS 8
#define SHOWN_GROUPS 4
/* A link with less than one such part of its stall is left to --all. */
#define SHOWN_LINK_SHARE 50
#define NAME_WIDTH 26
#define COLUMNS " %4s %9s %8s %8s %8s %8s"

static struct page_label label_time(const struct result *result, const struct stall *stall)
{
	return report_gap_time(result,
			       &(struct noise_gap){ stall->at_ns, .unix_ns = stall->unix_ns });
}

static const char *words_before_length(const struct stall *stall)
{
	if (stall->is_unfinished)
		return "at least ";
	return stall->is_sampled ? "about " : "";
}

bool report_write_stall_headline(struct page *page, const struct result *result)
{
	const struct noise_workload *workload = &result->noise.workload;
	AUTO_BUF struct buf text = { 0 };
	struct tail_stall worst;

	if (!tail_worst_stalls(workload, false, &worst, 1))
		return false;
	buf_puts(&text, "Thread ");
	stall_words_add_party(&text, &worst.victim);
	buf_printf(&text, " stalled for %s%s at %s, ", words_before_length(worst.stall),
		   duration_label(worst.stall->duration_ns).text,
		   label_time(result, worst.stall).text);
	if (worst.stall->chain->duration_ns < worst.stall->duration_ns / 2)
		buf_printf(&text, "for %s of it ",
			   duration_label(worst.stall->chain->duration_ns).text);
	stall_words_add_link(&text, worst.stall->chain);
	buf_puts(&text, ".");
	stall_words_add_root(&text, worst.stall);
	if (worst.stall->chain->is_inversion)
		buf_puts(&text, " That is a priority inversion.");
	page_paragraph_of(page, STYLE_BOLD, "", &text);
	return true;
}

static void write_link(struct page *page, const struct result *result,
		       const struct stall_link *link)
{
	AUTO_BUF struct buf text = { 0 };
	char lead[40];

	STR_FORMAT(lead, "  %11s  ", duration_label(link->duration_ns).text);
	if (page->is_html)
		buf_printf(&text, "%s: ", duration_label(link->duration_ns).text);
	if (link->depth)
		buf_printf(&text, "meanwhile, %s was ", link->thread.id.name);
	stall_words_add_link(&text, link);
	if (link->is_inversion)
		buf_puts(&text, " (priority inversion)");
	if (page->shows_all && link->address)
		buf_printf(&text, "; address %#jx", (uintmax_t)link->address);
	page_paragraph_of(page, STYLE_PLAIN, page->is_html ? "  " : lead, &text);
	report_write_stack(page, "in", noise_result_gap_stack(&result->noise, link->stack));
	report_write_stack(page, "ended from",
			   noise_result_gap_stack(&result->noise, link->other_stack));
}

static void write_stall(struct page *page, const struct result *result,
			const struct tail_stall *entry)
{
	const struct stall *stall = entry->stall;
	AUTO_BUF struct buf text = { 0 };

	buf_printf(&text, "%s%s at %s: ", words_before_length(stall),
		   duration_label(stall->duration_ns).text, label_time(result, stall).text);
	stall_words_add_party(&text, &entry->victim);
	buf_printf(&text, " on CPU %d", stall->cpu);
	page_paragraph_of(page, page->is_html ? STYLE_BOLD : STYLE_PLAIN, page->is_html ? "" : "  ",
			  &text);
	buf_puts(&page->text, page->is_html ? "<div class='stall'>" : "");
	FOR_EACH(link, stall->chain, stall->chain_count)
		if (page->shows_all || link == stall->chain || link->depth ||
		    link->duration_ns >= stall->duration_ns / SHOWN_LINK_SHARE)
			write_link(page, result, link);
	buf_puts(&page->text, page->is_html ? "</div>\n" : "");
}

void report_write_worst_stalls(struct page *page, const struct result *result)
{
	struct tail_stall worst[ALL_STALLS];
	size_t count = tail_worst_stalls(&result->noise.workload, !page->shows_all, worst,
					 page->shows_all ? ALL_STALLS : SHOWN_STALLS);
	bool is_sampled = false;

	if (!count)
		return;
	page_heading(page, "%s",
		     result->recording.is_of_stall ? "The stall"
		     : page->shows_all		   ? "Worst stalls"
						   : "Worst stalls, one for each thread and cause");
	FOR_EACH(entry, worst, count) {
		write_stall(page, result, entry);
		is_sampled |= entry->stall->is_sampled;
	}
	if (is_sampled)
		page_paragraph(page, STYLE_DIM, "  ",
			       "\"about\" is within one tick; --syscalls times the calls exactly.");
}

static void add_time(struct buf *text, const char *words, uint64_t ns)
{
	if (ns)
		buf_printf(text, "%s%s %s", text->length ? ", " : "", words,
			   duration_label(ns).text);
}

static void write_group(struct page *page, const struct stall_group *group)
{
	struct stall_link kind = group->longest;
	AUTO_BUF struct buf text = { 0 };

	/* The group has all preemptions, whoever caused the longest. */
	if (kind.reason == STALL_PREEMPTED)
		kind.other = (struct stall_party){ 0 };
	buf_printf(&text, "%s: %ju in %s, longest %s", stall_label_of(&kind).text,
		   (uintmax_t)group->count, duration_label(group->total_ns).text,
		   duration_label(group->max_ns).text);
	if (group->over_limit)
		buf_printf(&text, ", %ju over the limit", (uintmax_t)group->over_limit);
	if (group->is_unjudged)
		buf_puts(&text, " (not judged)");
	page_paragraph_of(page, group->is_unjudged ? STYLE_DIM : STYLE_PLAIN, "      ", &text);
}

void report_write_thread_time(struct page *page, const struct noise_thread *thread)
{
	const struct stall_summary *stalls = &thread->stalls;
	size_t shown = MIN(stalls->group_count, page_limit(page, SHOWN_GROUPS));
	AUTO_BUF struct buf text = { 0 };

	add_time(&text, "own code", stalls->times.own_ns);
	add_time(&text, "stalled", stalls->total_ns);
	add_time(&text, "idle", stalls->times.idle_ns);
	add_time(&text, "waking", stalls->times.waking_ns);
	add_time(&text, "asleep for no known reason", stalls->times.unclassified_ns);
	add_time(&text, "not seen", stalls->times.unseen_ns);
	page_paragraph_of(page, STYLE_DIM, "      ", &text);
	FOR_EACH(group, stalls->groups, shown)
		write_group(page, group);
	if (stalls->group_count > shown)
		page_paragraph(page, STYLE_DIM, "      ", "%s",
			       label_more(stalls->group_count - shown, "kind").text);
}

struct report_row report_stall_row_of(const struct noise_thread *thread)
{
	const struct stall_summary *stalls = &thread->stalls;
	const uint64_t lengths_ns[] = { stalls->p50_ns, stalls->p99_ns, stalls->max_ns };
	struct report_row row = { { "-", "-", "-", "-", "-", "-" } };

	if (thread->cpu >= 0)
		STR_FORMAT(row.cells[0], "%d", thread->cpu);
	/* A file may hold any text there, and a row's cells must be our own. */
	if (str_has_word("other fifo rr batch idle deadline", thread->policy))
		STR_FORMAT(row.cells[1], "%s %d", thread->policy, thread->priority);
	if (!thread->is_unwatched)
		STR_FORMAT(row.cells[2], "%ju", (uintmax_t)stalls->count);
	for (size_t i = 0; stalls->count && i < ARRAY_SIZE(lengths_ns); i++)
		STR_COPY(row.cells[3 + i], duration_label(lengths_ns[i]).text);
	return row;
}

void report_write_stalled_threads(struct page *page, const struct noise_workload *workload)
{
	size_t shown = MIN(workload->thread_count, page_limit(page, SHOWN_THREADS));

	if (!shown || !workload->sight.are_followed)
		return;
	page_blank(page);
	page_row(page, STYLE_BOLD, "Stalls by thread", NAME_WIDTH, COLUMNS, "CPU", "policy",
		 "stalls", "p50", "p99", "max");
	FOR_EACH(thread, workload->threads, shown) {
		struct report_row row = report_stall_row_of(thread);
		char name[sizeof(thread->name) + 16];

		STR_FORMAT(name, "%d %s", task_shown_tid(&thread->ids), thread->name);
		page_indented_row(page, STYLE_PLAIN, name, NAME_WIDTH, COLUMNS, row.cells[0],
				  row.cells[1], row.cells[2], row.cells[3], row.cells[4],
				  row.cells[5]);
		if (!thread->is_unwatched)
			report_write_thread_time(page, thread);
	}
	if (workload->thread_count > shown)
		page_paragraph(page, STYLE_DIM, "  ", "%s",
			       label_more(workload->thread_count - shown, "thread").text);
}
