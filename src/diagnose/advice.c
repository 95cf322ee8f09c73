#include "diagnose/advice.h"

#include <string.h>

#include "base/kfile.h"
#include "base/text.h"

#define GRUB_FOLDER "/etc/default/grub.d"

#define ADD_SENTENCE(buf, format)                        \
	do {                                             \
		va_list args;                            \
		va_start(args, format);                  \
		buf_puts(buf, (buf)->length ? " " : ""); \
		buf_vprintf(buf, format, args);          \
		va_end(args);                            \
	} while (0)

void advice_evidence(struct advice *advice, const char *format, ...)
{
	ADD_SENTENCE(&advice->evidence, format);
}

void advice_remedy(struct advice *advice, const char *format, ...)
{
	ADD_SENTENCE(&advice->remedy, format);
}

void advice_state(struct advice *advice, const char *id, const char *unit, const char *subject, ...)
{
	const struct suspect *suspect = advice->suspect;

	advice->id = id;
	ADD_SENTENCE(&advice->evidence, subject);
	buf_printf(&advice->evidence, " took %s of %s in %ju %s%s",
		   duration_label(suspect->total_ns).text, advice->where.text,
		   (uintmax_t)suspect->count, unit, suspect->count == 1 ? "" : "s");
	if (suspect->max_ns && suspect->count > 1)
		buf_printf(&advice->evidence, ", the longest %s",
			   duration_label(suspect->max_ns).text);
	buf_puts(&advice->evidence, ".");
}

void advice_word(struct advice *advice, const char *format, ...)
{
	AUTO_BUF struct buf word = { 0 };
	struct finding *finding = advice->finding;

	ADD_SENTENCE(&word, format);
	if (word.failed ||
	    lines_add(&finding->command, &finding->command_count, "%s", buf_str(&word)) < 0)
		advice->failed = true;
}

void advice_words(struct advice *advice, const char *words)
{
	for (; *words; words += strspn(words, " ")) {
		int length = (int)strcspn(words, " ");

		advice_word(advice, "%.*s", length, words);
		words += length;
	}
}

void advice_word_cpus(struct advice *advice, const struct cpuset *cpus)
{
	AUTO_BUF struct buf list = { 0 };

	cpuset_format(cpus, &list);
	advice_word(advice, "%s", buf_str(&list));
	advice->failed |= list.failed;
}

void advice_write_cpus(struct advice *advice, const struct cpuset *cpus, bool as_mask,
		       const char *path)
{
	AUTO_BUF struct buf script = { 0 };

	buf_puts(&script, "echo ");
	(as_mask ? cpuset_format_mask : cpuset_format)(cpus, &script);
	buf_puts(&script, " > ");
	text_add_shell_word(&script, path);
	advice_words(advice, "sh -c");
	advice_word(advice, "%s", buf_str(&script));
	advice->failed |= script.failed;
}

bool advice_sysctl(struct advice *advice, const char *name, int64_t value, const char *why)
{
	char path[64];
	int64_t now;

	STR_COPY(path, name);
	*strchrnul(path, '.') = '/';
	/* A setting above 1 is an interval, and a longer one is as good. */
	if (kfile_number(advice->host->root, &now, "/proc/sys/%s", path) < 0 || now == value ||
	    (value > 1 && now > value))
		return false;
	advice_remedy(advice, "%s", why);
	advice_words(advice, "sysctl -w");
	advice_word(advice, "%s=%jd", name, (intmax_t)value);
	return true;
}

struct cpuset advice_target(const struct advice *advice, const struct cpuset *allowed)
{
	return cpuset_overlaps(allowed, &advice->elsewhere)
		       ? cpuset_common(allowed, &advice->elsewhere)
		       : advice->elsewhere;
}

/* One item of a list as the kernel reads it: "3", "2-N", "all", or "8-63:1/2" for every other. */
static bool parse_boot_range(const char *item, int last_cpu, struct cpuset *cpus)
{
	uint64_t numbers[] = { 0, last_cpu, 1, 1 }; /* first, last, used, of each group of */
	const char *at = str_after(item, "all");
	size_t count = at ? 2 : 0;

	for (at = at ? at : item; count < ARRAY_SIZE(numbers); count++) {
		if (count && *at != "-:/"[count - 1])
			break;
		at += count > 0;
		if (*at == 'N')
			numbers[count] = last_cpu;
		else if (!scan_u64(&at, &numbers[count]))
			return false;
		at += *at == 'N';
	}
	if (count == 1)
		numbers[1] = numbers[0];
	if (*at || count == 3 || !numbers[3])
		return false;
	for (uint64_t cpu = numbers[0]; cpu <= MIN(numbers[1], CPUSET_LIMIT); cpu++)
		if ((cpu - numbers[0]) % numbers[3] < numbers[2])
			cpuset_add(cpus, (int)cpu);
	return true;
}

/* An option like isolcpus=domain,managed_irq,2-5, as it is on the command line now. */
struct boot_option {
	bool is_set, is_understood;
	char flags[64]; /* each with its comma */
	struct cpuset cpus;
};

static struct boot_option read_boot_option(const struct advice *advice, const char *name)
{
	AUTO_BUF struct buf value = { 0 };
	struct boot_option option = { .is_set = host_boot_option(advice->host, name, &value),
				      .is_understood = true };
	int last_cpu = 0;

	CPUSET_FOR_EACH(cpu, &advice->host->present)
		last_cpu = cpu;
	for (char *rest = value.data, *item; (item = strsep(&rest, ","));) {
		size_t used = strlen(option.flags);

		if (!*item || parse_boot_range(item, last_cpu, &option.cpus))
			continue;
		if (str_has_word("domain managed_irq nohz", item))
			str_format(option.flags + used, sizeof(option.flags) - used, "%s,", item);
		else
			option.is_understood = false;
	}
	return option;
}

struct cpuset advice_boot_cpus(const struct advice *advice, const char *option)
{
	return read_boot_option(advice, option).cpus;
}

static void advise_boot_loader(struct advice *advice, const char *option, const char *argument,
			       bool is_set)
{
	const char *root = advice->host->root;
	char file[128];

	STR_FORMAT(file, GRUB_FOLDER "/quietcore-%s.cfg", option);
	if (advice->tasks->in_pid_namespace && !*root)
		return; /* the files that we see are a container's */
	if (kfile_exists(root, "/usr/sbin/grubby")) {
		advice_words(advice, "grubby --update-kernel=DEFAULT");
		advice_word(advice, "--args=%s", argument);
	} else if (kfile_exists(root, "%s", is_set ? file : GRUB_FOLDER) &&
		   kfile_exists(root, "/usr/sbin/update-grub")) {
		/* A file of its own can be written twice, but cannot replace a value set elsewhere.
		 */
		advice_words(advice, "sh -c");
		advice_word(advice,
			    "echo GRUB_CMDLINE_LINUX=\\\"\\$GRUB_CMDLINE_LINUX %s\\\" > %s && "
			    "update-grub",
			    argument, file);
	}
}

static void add_isolation_flags(const struct advice *advice, const struct boot_option *now,
				struct buf *argument)
{
	/* A bare isolcpus= means "domain", which another flag would cancel. */
	bool has_domain = advice->plan->wants_domain || (now->is_set && !now->flags[0]);

	if (has_domain && !strstr(now->flags, "domain"))
		buf_puts(argument, "domain,");
	if (advice->plan->wants_managed_irq && !strstr(now->flags, "managed_irq"))
		buf_puts(argument, "managed_irq,");
}

void advice_boot(struct advice *advice, const char *option, const char *flag, const char *why)
{
	AUTO_BUF struct buf argument = { 0 };
	struct boot_option now = read_boot_option(advice, option);
	struct cpuset cpus = cpuset_union(&now.cpus, &advice->plan->cpus);

	if (cpuset_count(&advice->suspect->cpus) == 1 && cpuset_has(&advice->suspect->cpus, 0)) {
		advice_remedy(advice, "CPU 0 boots the machine and keeps this work; run what must "
				      "be quiet on another CPU.");
		return;
	}
	if (cpuset_is_empty(&advice->plan->cpus) || !now.is_understood) {
		advice_remedy(advice,
			      "Add the CPUs that must be quiet to the boot option %s=%s%s, %s.",
			      option, flag ? flag : "", flag ? ",CPUS" : "CPUS", why);
		if (now.is_understood)
			advice_remedy(advice, "Measure just those, with -c, to get the command.");
		return;
	}
	buf_printf(&argument, "%s=%s", option, now.flags);
	if (flag) {
		*(str_equal(flag, "domain") ? &advice->plan->wants_domain
					    : &advice->plan->wants_managed_irq) = true;
		add_isolation_flags(advice, &now, &argument);
	}
	cpuset_format(&cpus, &argument);
	advice_remedy(advice, "Boot with %s%s, %s.", buf_str(&argument),
		      now.is_set ? " in place of the present value" : "", why);
	advise_boot_loader(advice, option, buf_str(&argument), now.is_set);
	advice->failed |= argument.failed;
}

bool advice_isolate(struct advice *advice)
{
	struct cpuset open = cpuset_minus(&advice->suspect->cpus, &advice->host->isolated);

	if (cpuset_is_empty(&open) || cpuset_is_empty(&advice->elsewhere))
		return false;
	advice_boot(advice, "isolcpus", "domain", "so that only what you pin there runs there");
	return true;
}
