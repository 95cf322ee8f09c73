#include "view/report_compare.h"

#include <math.h>
#include <string.h>

#include "view/report.h"

#define DETAILED_CPUS 8
#define SHOWN_CAUSES 12
#define NAME_WIDTH 40

struct pair {
	const struct noise_cpu *cpu[SIDES];
};

/* Noise is compared as a rate, so that the lengths of the runs need not match. */
static double per_second(uint64_t amount, const struct noise_cpu *cpu)
{
	return (double)amount * (double)NS_PER_S / (double)cpu->runtime_ns;
}

struct page_label label_change(double before, double after)
{
	struct page_label label;

	if (before == after)
		STR_COPY(label.text, "same");
	else if (before == 0 || after == 0)
		STR_COPY(label.text, after == 0 ? "gone" : "new");
	else if (after >= 10 * before)
		STR_FORMAT(label.text, "x%.0f", after / before);
	else
		STR_FORMAT(label.text, "%+.1f%%", fmax(100 * (after / before - 1), -99.9));
	return label;
}

static void write_times(struct page *page, const char *name, double before_ns, double after_ns)
{
	char indented[sizeof(struct page_label) + 2];

	STR_FORMAT(indented, "  %s", name);
	page_row(page, STYLE_PLAIN, indented, NAME_WIDTH, " %12s %12s %12s",
		 before_ns > 0 ? duration_label(MAX(llround(before_ns), 1)).text : "none",
		 after_ns > 0 ? duration_label(MAX(llround(after_ns), 1)).text : "none",
		 label_change(before_ns, after_ns).text);
}

/* Numbers change with a restart or a reboot, and a kworker's name with every new one. */
static struct cause_id lasting_id(const struct cause_id *id)
{
	struct cause_id lasting = { .kind = id->kind };

	STR_COPY(lasting.name, id->name);
	if (id->kind == CAUSE_THREAD && str_after(id->name, "kworker/"))
		STR_COPY(lasting.name,
			 str_after(id->name, "kworker/u") ? "kworker (unbound)" : "kworker");
	return lasting;
}

static int compare_changes(const void *left, const void *right)
{
	const struct compare_change *a = left, *b = right;
	double size_a = fabs(a->ns_per_s[AFTER] - a->ns_per_s[BEFORE]);
	double size_b = fabs(b->ns_per_s[AFTER] - b->ns_per_s[BEFORE]);

	return size_a != size_b ? COMPARE(size_b, size_a) : strcmp(a->id.name, b->id.name);
}

struct compare_change *compare_causes(const struct noise_cpu *before, const struct noise_cpu *after,
				      size_t *count)
{
	const struct noise_cpu *cpus[SIDES] = { before, after };
	struct compare_change *changes =
		calloc(before->causes.count + after->causes.count + 1, sizeof(*changes));

	*count = 0;
	for (int side = BEFORE; changes && side < SIDES; side++)
		FOR_EACH(cause, cpus[side]->causes.causes, cpus[side]->causes.count) {
			struct cause_id id = lasting_id(&cause->id);
			size_t i = 0;

			while (i < *count && (changes[i].id.kind != id.kind ||
					      !str_equal(changes[i].id.name, id.name)))
				i++;
			*count += i == *count;
			changes[i].id = id;
			changes[i].ns_per_s[side] += per_second(cause->total_ns, cpus[side]);
		}
	ARRAY_SORT(changes, *count, compare_changes);
	return changes;
}

static void write_causes(struct page *page, const struct pair *pair)
{
	size_t count;
	AUTO_FREE struct compare_change *changes =
		compare_causes(pair->cpu[BEFORE], pair->cpu[AFTER], &count);
	struct compare_change rest = { 0 };

	page->text.failed |= !changes;
	if (count)
		page_paragraph(page, STYLE_DIM, "  ",
			       "Noise a second by cause, largest change first");
	FOR_EACH(change, changes, count) {
		if (change - changes < SHOWN_CAUSES)
			write_times(page, label_cause(&change->id).text, change->ns_per_s[BEFORE],
				    change->ns_per_s[AFTER]);
		for (int side = BEFORE; change - changes >= SHOWN_CAUSES && side < SIDES; side++)
			rest.ns_per_s[side] += change->ns_per_s[side];
	}
	if (count > SHOWN_CAUSES)
		write_times(page, "the rest", rest.ns_per_s[BEFORE], rest.ns_per_s[AFTER]);
}

static void write_pair(struct page *page, const struct pair *pair, bool with_causes)
{
	const struct noise_cpu *before = pair->cpu[BEFORE], *after = pair->cpu[AFTER];
	double gaps[] = { per_second(before->count, before), per_second(after->count, after) };
	char name[16];

	STR_FORMAT(name, "CPU %d", after->cpu);
	page_blank(page);
	page_row(page, STYLE_BOLD, name, NAME_WIDTH, " %12s %12s %12s", "before", "after",
		 "change");
	page_row(page, STYLE_PLAIN, "  available", NAME_WIDTH, " %12s %12s",
		 label_available(before).text, label_available(after).text);
	write_times(page, "noise a second", per_second(before->noise_ns, before),
		    per_second(after->noise_ns, after));
	page_row(page, STYLE_PLAIN, "  gaps a second", NAME_WIDTH, " %12.1f %12.1f %12s",
		 gaps[BEFORE], gaps[AFTER], label_change(gaps[BEFORE], gaps[AFTER]).text);
	write_times(page, "p50", (double)before->p50_ns, (double)after->p50_ns);
	write_times(page, "p99", (double)before->p99_ns, (double)after->p99_ns);
	write_times(page, "p99.9", (double)before->p999_ns, (double)after->p999_ns);
	write_times(page, "max", (double)before->max_ns, (double)after->max_ns);
	if (with_causes)
		write_causes(page, pair);
}

#define WARN(page, ...) page_paragraph(page, STYLE_WARNING, "Warning: ", __VA_ARGS__)

static void warn_if_different(struct page *page, const char *what, const char *before,
			      const char *after)
{
	if (!str_equal(before, after))
		WARN(page, "the runs are not comparable: the %s was %s before and %s after.", what,
		     *before ? before : "the default", *after ? after : "the default");
}

static void warn_of_holes(struct page *page, const char *side, const struct noise_result *own,
			  const struct noise_result *other)
{
	struct cpuset alone = { 0 }, lossy = { 0 };

	FOR_EACH(cpu, own->cpus, own->cpu_count) {
		const struct noise_cpu *twin = noise_result_cpu(other, cpu->cpu);

		if (noise_cpu_measured(cpu) && (!twin || !noise_cpu_measured(twin)))
			cpuset_add(&alone, cpu->cpu);
		if (cpu->lost_events || cpu->lost_gaps || cpu->caveat[0])
			cpuset_add(&lossy, cpu->cpu);
	}
	if (!cpuset_is_empty(&alone))
		WARN(page, "only the run %s measured %s.", side, cpuset_label(&alone).text);
	if (!cpuset_is_empty(&lossy))
		WARN(page, "the run %s lost events, gaps or time on %s.", side,
		     cpuset_label(&lossy).text);
	if (own->not_traced[0])
		WARN(page, "the run %s had no tracing, so causes are not comparable%s.", side,
		     other->not_traced[0] ? "" : ", and tracing lengthens each gap of the other");
}

static void write_warnings(struct page *page, const struct result *before,
			   const struct result *after)
{
	const struct noise_result *old = &before->noise, *new = &after->noise;

	warn_if_different(page, "host", before->host.name, after->host.name);
	warn_if_different(page, "CPU model", before->host.cpu_model, after->host.cpu_model);
	warn_if_different(page, "kernel", before->host.kernel, after->host.kernel);
	warn_if_different(page, "engine", old->engine, new->engine);
	warn_if_different(page, "priority", old->loop.priority, new->loop.priority);
	warn_if_different(page, "threshold", duration_label_exact(old->threshold_ns).text,
			  duration_label_exact(new->threshold_ns).text);
	if (MAX(old->duration_ns, new->duration_ns) / 3 >
	    MIN(old->duration_ns, new->duration_ns) / 2)
		WARN(page,
		     "the runs' durations differ, so their maxima are not comparable: a longer "
		     "run meets rarer gaps.");
	if (old->start_unix_ns > new->start_unix_ns)
		WARN(page, "the run before is the later one; are the files swapped?");
	warn_of_holes(page, "before", old, new);
	warn_of_holes(page, "after", new, old);
}

static void write_boot_changes(struct page *page, const char *lead, const char *own,
			       const char *other)
{
	AUTO_BUF struct buf words = { 0 };

	for (; *own; own += strspn(own, " ")) {
		int length = (int)strcspn(own, " ");
		char word[sizeof(((struct host_identity *)0)->cmdline)];

		STR_FORMAT(word, "%.*s", length, own);
		if (length && !str_has_word(other, word))
			buf_printf(&words, "%s%s", words.length ? " " : "", word);
		own += length;
	}
	if (words.length)
		page_paragraph(page, STYLE_PLAIN, lead, "%s", words.data);
}

/* The pairs come with the largest change first. A mean over the CPUs would hide the one that
 * matters. */
static void write_verdict(struct page *page, const struct pair *pairs, size_t count)
{
	char among[64] = "";

	if (!count) {
		page_paragraph(page, STYLE_BOLD, "", "No CPU was measured in both runs.");
		return;
	}

	const struct noise_cpu *before = pairs->cpu[BEFORE], *after = pairs->cpu[AFTER];
	AUTO_BUF struct buf others = { 0 };
	uint64_t max_ns[SIDES] = { 0 };
	FOR_EACH(pair, pairs + 1, count - 1)
		for (int side = BEFORE; side < SIDES; side++)
			max_ns[side] = MAX(max_ns[side], pair->cpu[side]->max_ns);
	if (count > 1) {
		STR_FORMAT(among, ", which changed most of %zu", count);
		buf_printf(&others, " On the rest, the longest gap went from %s to %s.",
			   duration_label(max_ns[BEFORE]).text, duration_label(max_ns[AFTER]).text);
	}
	page_paragraph(
		page, STYLE_BOLD, "",
		"On CPU %d%s, noise went from %s to %s of the time, and the longest gap from "
		"%s to %s.%s",
		after->cpu, among, label_percent(noise_cpu_share(before)).text,
		label_percent(noise_cpu_share(after)).text, duration_label(before->max_ns).text,
		duration_label(after->max_ns).text, buf_str(&others));
}

static double pair_change(const struct pair *pair)
{
	return fabs(noise_cpu_share(pair->cpu[AFTER]) - noise_cpu_share(pair->cpu[BEFORE]));
}

static int compare_pairs(const void *left, const void *right)
{
	const struct pair *a = left, *b = right;

	if (pair_change(a) != pair_change(b))
		return COMPARE(pair_change(b), pair_change(a));
	return COMPARE(a->cpu[AFTER]->cpu, b->cpu[AFTER]->cpu);
}

static void write_run(struct page *page, const char *lead, const struct result *result)
{
	page_paragraph(page, STYLE_DIM, lead, "%s, %s, for %s", result->host.name,
		       report_time(result, 0, true).text,
		       duration_label(result->noise.duration_ns).text);
}

static bool has_finding(const struct result_finding *findings, size_t count, const char *id)
{
	FOR_EACH(finding, findings, count)
		if (str_equal(finding->id, id))
			return true;
	return false;
}

/* These are no causes, so no table shows them. One is gone only if the other run could see it. */
static void write_lone_findings(struct page *page, const char *lead, const struct result *own,
				const struct result *other)
{
	AUTO_BUF struct buf ids = { 0 };

	if (own->missing_count != other->missing_count ||
	    !str_equal(own->noise.engine, other->noise.engine))
		return;
	FOR_EACH(finding, own->findings, own->finding_count)
		if ((finding->basis == BASIS_CORRELATED ||
		     str_has_word("page-faults throttled", finding->id)) &&
		    !has_finding(other->findings, other->finding_count, finding->id))
			buf_printf(&ids, "%s%s", ids.length ? ", " : "", finding->id);
	if (ids.length)
		page_paragraph(page, STYLE_PLAIN, lead, "%s", ids.data);
}

static void write_comparison(struct page *page, const struct result *before,
			     const struct result *after, bool is_brief)
{
	AUTO_FREE struct pair *pairs = calloc(after->noise.cpu_count + 1, sizeof(*pairs));
	size_t count = 0;

	if (!pairs) {
		page->text.failed = true;
		return;
	}
	FOR_EACH(cpu, after->noise.cpus, after->noise.cpu_count) {
		const struct noise_cpu *twin = noise_result_cpu(&before->noise, cpu->cpu);

		if (twin && noise_cpu_measured(twin) && noise_cpu_measured(cpu))
			pairs[count++] = (struct pair){ { twin, cpu } };
	}
	ARRAY_SORT(pairs, count, compare_pairs);
	write_verdict(page, pairs, count);
	write_warnings(page, before, after);
	page_blank(page);
	write_run(page, "Before: ", before);
	write_run(page, "After:  ", after);
	write_boot_changes(page, "Boot options added: ", after->host.cmdline, before->host.cmdline);
	write_boot_changes(page, "Boot options removed: ", before->host.cmdline,
			   after->host.cmdline);
	write_lone_findings(page, "Findings gone: ", before, after);
	write_lone_findings(page, "Findings new: ", after, before);
	if (is_brief)
		return;
	FOR_EACH(pair, pairs, MIN(count, DETAILED_CPUS))
		write_pair(page, pair, !before->noise.not_traced[0] && !after->noise.not_traced[0]);
	if (count > DETAILED_CPUS) {
		page_blank(page);
		page_paragraph(
			page, STYLE_PLAIN, "",
			"On each of the other %zu CPUs, noise changed by at most %s of the time.",
			count - DETAILED_CPUS,
			label_percent(pair_change(&pairs[DETAILED_CPUS])).text);
	}
}

void compare_write_summary(struct page *page, const struct result *before,
			   const struct result *after)
{
	write_comparison(page, before, after, true);
}

void compare_write(struct page *page, const struct result *before, const struct result *after)
{
	write_comparison(page, before, after, false);
}
