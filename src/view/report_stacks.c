/* The parts of a cause's time and the code behind a gap: key frames or, with --all, every frame. */
#include <math.h>
#include <string.h>

#include "result/kernel_functions.h"
#include "result/key_frames.h"
#include "view/report.h"

#define LEADING_CAUSES 3
/* A cause after the leading ones has its stacks shown if it made this part of the CPU's noise. */
#define LEAST_CAUSE_SHARE 0.02
#define SHOWN_OWN_GROUPS 3
#define SHOWN_ORIGIN_GROUPS 2
/* A group after a relation's first is shown if it has this part of the cause's time. */
#define LEAST_GROUP_SHARE 0.1
/* Below this part even the main group says nothing about its cause. */
#define LEAST_MAIN_SHARE 0.03
/* A link that does not lead its gap has its stacks shown if it took this part of it. */
#define LEAST_LINK_SHARE 0.25
#define SHARE_LEAD "      %4s "
#define FRAME_LEAD "             "
#define LINK_LEAD "                 "

static const struct page_label at_sleep = { "ran, then went to sleep" };

/* A share is never rounded up to the whole, or down to nothing. */
static struct page_label label_share(uint64_t part_ns, uint64_t whole_ns)
{
	double percent = 100 * (double)part_ns / (double)MAX(whole_ns, 1);
	struct page_label label = { "<1%" };

	if (part_ns >= whole_ns)
		STR_COPY(label.text, "100%");
	else if (percent >= 1)
		STR_FORMAT(label.text, "%.0f%%", fmin(percent, 99));
	return label;
}

static void write_share(struct page *page, struct page_label share, const struct buf *text)
{
	char lead[32];

	STR_FORMAT(lead, SHARE_LEAD, share.text);
	page_paragraph_of(page, STYLE_PLAIN, lead, text);
}

/* "in f <- g", or "hrtimer_wakeup armed by backup in f <- g". */
static void add_place(struct buf *text, struct page_label origin, const struct key_frames *key)
{
	buf_printf(text, "%s%sin ", origin.text, origin.text[0] ? " " : "");
	key_frames_add(text, key);
}

static void write_whole_stack(struct page *page, const char *lead, const struct frames *frames)
{
	buf_puts(&page->text, page->is_html ? "<div class='frames'>" : "");
	for (size_t i = 0; i < frames->count; i++)
		page_paragraph(page, STYLE_DIM, lead, "%s%s", frames->entries[i].name,
			       i < frames->kernel_count ? " [kernel]" : "");
	buf_puts(&page->text, page->is_html ? "</div>" : "");
}

static void write_every_stack(struct page *page, const struct cause *cause)
{
	FOR_EACH(stack, cause->stacks, cause->stack_count) {
		struct key_frames key = key_frames_of(&stack->frames);
		uint64_t total_ns = cause_stack_estimate_ns(cause, stack);
		AUTO_BUF struct buf text = { 0 };

		if (!stack->frames.count)
			continue;
		add_place(&text,
			  stack->is_at_sleep
				  ? at_sleep
				  : label_origin(stack->relation, stack->unrecognised_relation,
						 stack->origin, stack->function),
			  &key);
		buf_printf(&text, " (%s)", duration_label(total_ns).text);
		write_share(page, label_share(total_ns, cause->total_ns), &text);
		write_whole_stack(page, FRAME_LEAD, &stack->frames);
	}
}

static void write_group(struct page *page, const struct cause *cause, struct page_label origin,
			const struct key_frames_group *group)
{
	AUTO_BUF struct buf text = { 0 };

	add_place(&text, origin, &group->frames);
	write_share(page, label_share(group->total_ns, cause->total_ns), &text);
}

/* A sleeper's timer, or try_to_wake_up alone, adds nothing to "woken by local_timer". */
static bool is_plain_wakeup(const struct key_frames *key)
{
	const char *function = key->names[KEY_FRAME_FUNCTION];

	return key->is_plumbing || (key->is_of_kernel && function &&
				    kernel_function_purpose(function) == PURPOSE_SLEEPER);
}

static void write_groups(struct page *page, const struct cause *cause, enum cause_relation relation)
{
	struct key_frames_group groups[SHOWN_OWN_GROUPS];
	size_t limit = relation == RELATION_FUNCTION ? SHOWN_OWN_GROUPS : SHOWN_ORIGIN_GROUPS;
	bool is_waker = relation == RELATION_WOKEN_BY;
	size_t count = key_frames_groups(cause, relation, groups, is_waker ? 1 : limit);

	FOR_EACH(group, groups, count) {
		bool is_main = group == groups && relation == key_frames_main_relation(cause);

		if (is_waker && is_plain_wakeup(&group->frames))
			continue;
		if (group->share >= (is_main ? LEAST_MAIN_SHARE : LEAST_GROUP_SHARE))
			write_group(page, cause,
				    label_origin(relation, NULL, group->origin, group->function),
				    group);
	}
}

/* A kernel thread always sleeps in its main loop, which says nothing. */
static void write_sleep(struct page *page, const struct cause *cause)
{
	struct key_frames_group group;

	if (key_frames_groups_at_sleep(cause, &group, 1) && !group.frames.is_of_kernel &&
	    group.share >= LEAST_GROUP_SHARE)
		write_group(page, cause, at_sleep, &group);
}

static bool is_leading(const struct noise_cpu *cpu, const struct cause *cause)
{
	return cause - cpu->causes.causes < LEADING_CAUSES ||
	       (double)cause->total_ns >= LEAST_CAUSE_SHARE * (double)cpu->noise_ns;
}

void report_write_cause_stacks(struct page *page, const struct noise_cpu *cpu,
			       const struct cause *cause)
{
	if (page->shows_all) {
		write_every_stack(page, cause);
		return;
	}
	if (!is_leading(cpu, cause))
		return;
	write_groups(page, cause, RELATION_FUNCTION);
	write_sleep(page, cause);
	for (enum cause_relation relation = RELATION_FUNCTION + 1; relation < RELATIONS; relation++)
		write_groups(page, cause, relation);
}

void report_write_stacks_remark(struct page *page, const struct noise_cpu *cpu)
{
	bool has_stacks = false;

	FOR_EACH(cause, cpu->causes.causes, cpu->causes.count)
		has_stacks |= cause->stack_count && (page->shows_all || is_leading(cpu, cause));
	if (has_stacks)
		page_paragraph(page, STYLE_DIM, "  ",
			       "\"60%% in f <- g\" is 60%% of that cause, in f called from g%s",
			       page->shows_all ? "" : " (--all has more)");
}

void report_write_unexplained_parts(struct page *page, const struct noise_cpu *cpu,
				    const struct cause *cause)
{
	AUTO_BUF struct buf steal = { 0 };

	FOR_EACH(train, cpu->trains, cpu->train_count) {
		AUTO_BUF struct buf text = { 0 };
		bool is_minor =
			train != cpu->trains &&
			(double)train->total_ns < LEAST_MAIN_SHARE * (double)cause->total_ns;

		if (!train->count || (is_minor && !page->shows_all))
			continue;
		buf_printf(&text, "every %s, %s each (%ju times)",
			   duration_label(train->period_ns).text,
			   duration_label(train->total_ns / train->count).text,
			   (uintmax_t)train->count);
		write_share(page, label_share(train->total_ns, cause->total_ns), &text);
	}
	if (cpu->unexplained_steal_ns)
		buf_printf(&steal, "steal time (%s), in which the host ran something else",
			   duration_label(cpu->unexplained_steal_ns).text);
	write_share(page, label_share(cpu->unexplained_steal_ns, cause->total_ns), &steal);
}

void report_write_stack(struct page *page, const char *words, const struct frames *frames)
{
	AUTO_BUF struct buf text = { 0 };

	if (!frames || !frames->count)
		return;

	struct key_frames key = key_frames_of(frames);
	if (!page->shows_all && is_plain_wakeup(&key))
		return;
	buf_printf(&text, "%s ", words);
	key_frames_add(&text, &key);
	page_paragraph_of(page, STYLE_DIM, LINK_LEAD, &text);
	if (page->shows_all)
		write_whole_stack(page, LINK_LEAD "  ", frames);
}

void report_write_link_stacks(struct page *page, const struct noise_result *noise,
			      const struct noise_gap *gap, const struct noise_link *link)
{
	const char *words = key_frames_relation_words(noise_link_relation(link));
	char origin[32] = "origin in";

	if (!page->shows_all && link != noise_gap_leader(gap) &&
	    (double)link->duration_ns < LEAST_LINK_SHARE * (double)gap->duration_ns)
		return;
	/* "woken by" becomes "woken from". */
	if (noise_link_relation(link) == RELATION_DURING)
		STR_COPY(origin, "it came in");
	else if (words)
		STR_FORMAT(origin, "%.*s from", (int)strcspn(words, " "), words);
	report_write_stack(page, link->is_at_sleep ? "went to sleep in" : "seen in",
			   noise_result_gap_stack(noise, link->stack));
	report_write_stack(page, origin, noise_result_gap_stack(noise, link->origin_stack));
}
