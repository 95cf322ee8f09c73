#include "diagnose/draft.h"

#include <string.h>

#include "base/kfile.h"
#include "base/text.h"

/* A longer run of numbers is written with seq. */
#define LONGEST_SPELLED_RANGE 8

#define ADD_SENTENCE(buf, format)                        \
	do {                                             \
		va_list args;                            \
		va_start(args, format);                  \
		buf_puts(buf, (buf)->length ? " " : ""); \
		buf_vprintf(buf, format, args);          \
		va_end(args);                            \
	} while (0)

void draft_evidence(struct draft *draft, const char *format, ...)
{
	ADD_SENTENCE(&draft->evidence, format);
}

void draft_remedy(struct draft *draft, const char *format, ...)
{
	ADD_SENTENCE(&draft->remedy, format);
}

void draft_summary(struct draft *draft, const char *id, const char *unit, const char *subject, ...)
{
	const struct candidate *candidate = draft->candidate;

	draft->id = id;
	ADD_SENTENCE(&draft->evidence, subject);
	buf_printf(&draft->evidence, " took %s of %s in %ju %s%s",
		   duration_label(candidate->total_ns).text, draft->where.text,
		   (uintmax_t)candidate->count, unit, candidate->count == 1 ? "" : "s");
	if (candidate->max_ns && candidate->count > 1)
		buf_printf(&draft->evidence, ", the longest %s",
			   duration_label(candidate->max_ns).text);
	buf_puts(&draft->evidence, ".");
}

void advice_word(struct draft *draft, const char *format, ...)
{
	AUTO_BUF struct buf word = { 0 };
	struct result_finding *finding = draft->finding;

	ADD_SENTENCE(&word, format);
	if (word.failed ||
	    lines_add(&finding->command, &finding->command_count, "%s", buf_str(&word)) < 0)
		draft->failed = true;
}

void advice_words(struct draft *draft, const char *words)
{
	for (; *words; words += strspn(words, " ")) {
		int length = (int)strcspn(words, " ");

		advice_word(draft, "%.*s", length, words);
		words += length;
	}
}

void advice_word_cpus(struct draft *draft, const struct cpuset *cpus)
{
	AUTO_BUF struct buf list = { 0 };

	cpuset_format(cpus, &list);
	advice_word(draft, "%s", buf_str(&list));
	draft->failed |= list.failed;
}

void advice_write_cpus(struct draft *draft, const struct cpuset *cpus, bool as_mask,
		       const char *path)
{
	AUTO_BUF struct buf script = { 0 };

	buf_puts(&script, "echo ");
	(as_mask ? cpuset_format_mask : cpuset_format)(cpus, &script);
	buf_puts(&script, " > ");
	text_add_shell_word(&script, path);
	advice_words(draft, "sh -c");
	advice_word(draft, "%s", buf_str(&script));
	draft->failed |= script.failed;
}

bool draft_sysctl(struct draft *draft, const char *name, int64_t value, const char *why)
{
	char path[64];
	int64_t now;

	STR_COPY(path, name);
	*strchrnul(path, '.') = '/';
	/* A setting above 1 is an interval, and a longer one is as good. */
	if (kfile_number(draft->host->root, &now, "/proc/sys/%s", path) < 0 || now == value ||
	    (value > 1 && now > value))
		return false;
	draft_remedy(draft, "%s", why);
	advice_words(draft, "sysctl -w");
	advice_word(draft, "%s=%jd", name, (intmax_t)value);
	return true;
}

void advice_add_range(struct buf *words, int first, int last)
{
	if (last - first >= LONGEST_SPELLED_RANGE) {
		buf_printf(words, " $(seq %d %d)", first, last);
		return;
	}
	for (int offset = 0; offset <= last - first; offset++)
		buf_printf(words, " %d", first + offset);
}

void draft_hint_record(struct draft *draft, const char *event)
{
	advice_words(draft, "perf record -g -e");
	advice_word(draft, "%s", event);
	advice_words(draft, "-C");
	advice_word_cpus(draft, &draft->candidate->cpus);
	advice_words(draft, "sleep 10");
}

void advice_write_each_cpu(struct draft *draft, const struct cpuset *cpus, const char *text,
			   const char *folder, const char *file)
{
	AUTO_BUF struct buf numbers = { 0 };

	CPUSET_FOR_EACH(cpu, cpus)
		if (!cpuset_has(cpus, cpu - 1))
			advice_add_range(&numbers, cpu, cpuset_run_end(cpus, cpu));
	advice_words(draft, "sh -c");
	if (cpuset_count(cpus) == 1)
		advice_word(draft, "echo %s > %s/cpu%d/%s", text, folder, cpuset_next(cpus, 0),
			    file);
	else
		advice_word(draft, "for n in%s; do echo %s > %s/cpu$n/%s; done", buf_str(&numbers),
			    text, folder, file);
	draft->failed |= numbers.failed;
}

bool draft_is_within(const struct draft *draft, const struct cpuset *cpus)
{
	struct cpuset rest = cpuset_minus(&draft->candidate->cpus, cpus);

	return cpuset_is_empty(&rest);
}

uint64_t draft_workload_wakeups(const struct draft *draft)
{
	const struct noise_result *noise = &draft->result->noise;
	uint64_t wakeups = 0;

	FOR_EACH(thread, noise->workload.threads, noise->workload.thread_count)
		if (cpuset_has(&draft->candidate->cpus, thread->cpu))
			wakeups += thread->wakeups;
	return wakeups;
}

int advice_add_finding(struct draft *draft, struct result_finding **findings, size_t *count)
{
	struct result_finding finding = { 0 };
	struct buf cpus = { 0 };

	draft->finding = &finding;
	draft->candidate->advise(draft);
	draft->finding = NULL;

	bool is_stated = draft->evidence.length || draft->evidence.failed;
	cpuset_format(&draft->candidate->cpus, &cpus);
	STR_COPY(finding.id, draft->id ?: "");
	finding.total_ns = draft->candidate->total_ns;
	finding.basis = draft->candidate->basis;
	finding.cpus = buf_take(&cpus);
	finding.evidence = buf_take(&draft->evidence);
	finding.remedy = buf_take(&draft->remedy);

	bool is_whole = !draft->failed && finding.cpus && finding.evidence && finding.remedy;
	struct result_finding *slot = is_stated && is_whole ? ARRAY_PUSH(*findings, *count) : NULL;
	if (!slot) {
		finding_free(&finding);
		return is_stated ? -ENOMEM : 0;
	}
	*slot = finding;
	return 0;
}
