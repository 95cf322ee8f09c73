/* The kernel's events around a recorded spike, for the text and for the HTML page. */
#include "view/html_text.h"
#include "view/report.h"

/* The text shows this many on each side of the spike's start, and again of its end. */
#define SHOWN_AT_EDGE 3
/* Within the spike it also shows the switches, if there are no more than this. */
#define SHOWN_SWITCHES 12
/* The page starts this many events before the spike. */
#define PAGE_LEAD 6

static size_t index_at(const struct noise_cpu *cpu, uint64_t at_ns)
{
	size_t index = 0;

	while (index < cpu->event_count && cpu->events[index].at_ns < at_ns)
		index++;
	return index;
}

static bool is_near(size_t index, size_t edge)
{
	return index + SHOWN_AT_EDGE >= edge && index < edge + SHOWN_AT_EDGE;
}

static void write_event(struct page *page, const struct noise_recorded_event *event,
			uint64_t from_ns, bool is_inside)
{
	bool is_before = event->at_ns < from_ns;
	char offset[40], lead[48], text[sizeof(event->type) + sizeof(struct page_label)];
	struct page_label what = label_cause(&event->id);

	/* An exit has no name, and a wake-up has its waker's in place of that of the woken thread.
	 */
	if (str_equal(event->type, "exit"))
		STR_COPY(what.text, cause_id_kind_name(&event->id));
	else if (str_has_word("wakeup waking", event->type))
		STR_FORMAT(what.text, "of thread %d %s", task_shown_tid(&event->id.task),
			   event->id.name);
	else if (str_equal(event->type, "switch"))
		STR_FORMAT(what.text, "to %.180s",
			   event->id.task.host_tid ? label_cause(&event->id).text : "idle");
	STR_FORMAT(text, "%s %s", event->type, what.text);
	STR_FORMAT(
		offset, "%c%s", is_before ? '-' : '+',
		duration_label(is_before ? from_ns - event->at_ns : event->at_ns - from_ns).text);
	if (page->is_html) {
		buf_printf(&page->text, "<tr%s><td>%s", is_inside ? "" : " class='dim'", offset);
		html_add_element(&page->text, "<td class='name'>", text, "\n");
		return;
	}
	STR_FORMAT(lead, "  %11s  ", offset);
	page_paragraph(page, is_inside ? STYLE_PLAIN : STYLE_DIM, lead, "%s", text);
}

static bool is_switch(const struct noise_recorded_event *event)
{
	return str_equal(event->type, "switch");
}

static void write_cpu(struct page *page, const struct result *result, const struct noise_cpu *cpu)
{
	uint64_t from_ns = result->recording.trigger_at_ns;
	size_t first = index_at(cpu, from_ns);
	size_t end = index_at(cpu, from_ns + result->recording.trigger_ns + 1), skipped = 0;
	const struct stall *stall = &result->noise.workload.spike;
	size_t switches = 0;
	bool was_skipped = false;

	FOR_EACH(event, cpu->events + first, end - MIN(first, end))
		switches += is_switch(event);
	page_heading(page, "Events on CPU %d%s, from the spike's start", cpu->cpu,
		     stall->chain_count && stall->cpu != cpu->cpu ? " (the waker's)" : "");
	buf_puts(&page->text, page->is_html ? "<div class='events'><table>\n" : "");
	for (size_t i = 0; i < cpu->event_count; i++) {
		bool is_inside = i >= first && i < end;
		bool is_shown =
			page->shows_all || (page->is_html && i + PAGE_LEAD >= first) ||
			is_near(i, first) || is_near(i, end) ||
			(is_inside && switches <= SHOWN_SWITCHES && is_switch(&cpu->events[i]));

		if (is_shown && was_skipped && is_inside && !page->is_html)
			page_paragraph(page, STYLE_DIM, "          ", "...");
		if (is_shown)
			write_event(page, &cpu->events[i], from_ns, is_inside);
		skipped += !is_shown;
		was_skipped = !is_shown;
	}
	buf_puts(&page->text, page->is_html ? "</table></div>\n" : "");
	if (skipped)
		page_paragraph(page, STYLE_DIM, "  ", "%s", label_more(skipped, "event").text);
}

void report_write_events(struct page *page, const struct result *result)
{
	FOR_EACH(cpu, result->noise.cpus, result->noise.cpu_count)
		if (result->recording.trigger_ns && cpu->event_count)
			write_cpu(page, result, cpu);
}
