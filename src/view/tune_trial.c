/* Every figure comes with its range over the repeated runs. */
#include "view/tune_trial.h"

#include "view/report_compare.h"
#include "view/tune.h"

#define STEP_WIDTH 23
#define CAUSES_SHOWN 5

static struct page_label label_shares(const struct tune_spread *spread)
{
	struct page_label label;

	STR_FORMAT(label.text, "%s (%s-%s)", label_percent(spread->median).text,
		   label_percent(spread->least).text, label_percent(spread->most).text);
	return label;
}

static struct page_label label_lengths(const struct tune_spread *spread)
{
	struct page_label label;

	STR_FORMAT(label.text, "%s (%s-%s)", duration_label((uint64_t)spread->median).text,
		   duration_label((uint64_t)spread->least).text,
		   duration_label((uint64_t)spread->most).text);
	return label;
}

static void write_row(struct page *page, const char *name, const struct tune_spread *lost,
		      const struct tune_spread *longest_ns)
{
	page_indented_row(page, STYLE_PLAIN, name, STEP_WIDTH, "%-28s %s", label_shares(lost).text,
			  label_lengths(longest_ns).text);
}

static void write_step(struct page *page, const struct tune_step *step)
{
	static const struct {
		enum page_style style;
		const char *words;
	} effects[] = {
		[TUNE_HELPED] = { STYLE_GOOD, "It helped." },
		[TUNE_UNCLEAR] = { STYLE_DIM, "No gain stands out from the spread." },
		[TUNE_HURT] = { STYLE_BAD, "More time was lost with it, so it was taken back." },
	};
	AUTO_BUF struct buf text = { 0 };
	char name[48];

	STR_FORMAT(name, "+ %s", knob_get(step->knob)->name);
	if (step->failure.text[0]) {
		page_paragraph(page, STYLE_WARNING, "  ", "%s could not be applied: %s.", name,
			       step->failure.text);
		return;
	}
	write_row(page, name, &step->lost, &step->longest_ns);
	buf_puts(&text, effects[step->effect].words);
	if (step->causes_before.most > 0 || step->causes_after.most > 0)
		buf_printf(&text, " Its causes took %s before, and %s after.",
			   label_shares(&step->causes_before).text,
			   label_shares(&step->causes_after).text);
	page_paragraph_of(page, effects[step->effect].style, "      ", &text);
}

static void write_steps(struct page *page, const struct tune_trial *trial)
{
	page_paragraph(page, STYLE_BOLD, "",
		       "Trial on %s, with %ju runs of %s after each step. Each figure is their "
		       "median, and their range.",
		       cpuset_label(&trial->request.cpus).text, (uintmax_t)trial->method.runs,
		       duration_label_exact(trial->method.duration_ns).text);
	page_blank(page);
	page_indented_row(page, STYLE_DIM, "Step", STEP_WIDTH, "%-28s %s", "Time lost",
			  "Longest gap");
	write_row(page, "before", &trial->before.lost, &trial->before.longest_ns);
	FOR_EACH(step, trial->steps, trial->step_count)
		write_step(page, step);
	if (!trial->step_count && !trial->cut_short.text[0])
		page_paragraph(page, STYLE_PLAIN, "  ",
			       "No measured cause points to a default knob.");
}

static int write_comparison(struct page *page, const struct tune_trial *trial, struct error *err)
{
	AUTO_COMPARE struct compare compare = { 0 };

	if (!trial->has_after)
		return 0;

	int rc = compare_results(&trial->before.last, &trial->after.last, &compare, err);
	if (rc < 0)
		return rc;
	page_heading(page, "The last run before, and the last run with every step");
	report_compare_write(page, &compare);
	return 0;
}

static int write_remainder(struct page *page, const struct tune_trial *trial, struct error *err)
{
	const struct noise_result *noise = &tune_trial_latest(trial)->last.noise;
	AUTO_RANK struct rank rank = { 0 };
	int rc = rank_cpus(noise, &rank, err);

	if (rc < 0 || !rank.count)
		return rc;

	const struct noise_cpu *cpu = rank.cpus[0];
	page_heading(page, "What remains on the noisiest CPU, %d, in the last run", cpu->cpu);
	if (!cpu->causes.count)
		page_paragraph(page, STYLE_PLAIN, "  ", "Nothing took its time.");
	FOR_EACH(cause, cpu->causes.causes, MIN(cpu->causes.count, page_limit(page, CAUSES_SHOWN)))
		page_indented_row(
			page, STYLE_PLAIN, label_cause(&cause->id).text, 44, "%9s, at most %s",
			label_percent((double)cause->total_ns / (double)cpu->runtime_ns).text,
			duration_label(cause->max_ns).text);
	return 0;
}

static void write_reboot(struct page *page, const struct tune_trial *trial)
{
	static const char *const words[TUNE_BOOT_CHECKS] = {
		"The tick, which nohz_full= stops while one thread runs,",
		"RCU's work, which rcu_nocbs= moves for the most part,",
		"Managed IRQs, which isolcpus=managed_irq moves if they have another CPU,",
	};
	const struct tune_measurement *latest = tune_trial_latest(trial);
	bool has_any = false;

	page_heading(page, "What a reboot would remove (not tried)");
	for (size_t i = 0; i < TUNE_BOOT_CHECKS; i++)
		if (latest->by_boot_check[i].most > 0 && latest->lacks_boot_option[i]) {
			page_paragraph(page, STYLE_PLAIN, "  ", "%s took %s.", words[i],
				       label_shares(&latest->by_boot_check[i]).text);
			has_any = true;
		}
	page_paragraph(page, STYLE_PLAIN, "  ",
		       has_any ? "'quietcore tune export cmdline' has the boot options."
			       : "No measured cause points to a boot option.");
}

static void write_advice(struct page *page, const struct tune_trial *trial)
{
	struct tune_request request = trial->request;

	page_heading(page, "What to apply");
	if (tune_trial_choose(trial, &request.choice)) {
		buf_puts(&page->text, "  ");
		tune_add_command(&page->text, "apply", &request);
		page_blank(page);
	} else {
		page_paragraph(page, STYLE_PLAIN, "  ", "No knob has clearly helped.");
	}
	for (enum knob_id id = 0; id < KNOBS; id++) {
		const struct knob *knob = knob_get(id);

		if (tune_trial_latest(trial)->is_advised[id] && knob->use == KNOB_TUNED_BY_NAME &&
		    !tune_trial_step_of(trial, id))
			page_paragraph(page, STYLE_WARNING, "  ",
				       "A cause points to %s, which is tried only with --with. %s",
				       knob->name, knob->danger ?: "");
	}
}

int tune_trial_write(struct page *page, const struct tune_trial *trial, struct error *err)
{
	write_steps(page, trial);

	int rc = write_comparison(page, trial, err);
	if (rc == 0)
		rc = write_remainder(page, trial, err);
	if (rc < 0)
		return rc;
	write_reboot(page, trial);
	write_advice(page, trial);
	tune_write_exceptions(page, &trial->undone);
	if (trial->cut_short.text[0])
		page_paragraph(page, STYLE_WARNING, "", "The trial has ended early: %s.",
			       trial->cut_short.text);
	return 0;
}
