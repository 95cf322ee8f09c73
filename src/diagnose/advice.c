#include "diagnose/advice.h"

#include <ctype.h>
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

/* Splits "domain,managed_irq,2-5" into its flags, each with its comma, and its CPUs. */
static bool read_boot_option(const struct advice *advice, const char *option, struct buf *flags,
			     struct cpuset *cpus)
{
	AUTO_BUF struct buf value = { 0 };
	struct error ignored;

	*cpus = (struct cpuset){ 0 };
	if (!host_boot_option(advice->host, option, &value))
		return false;

	const char *list = buf_str(&value);
	while (islower((unsigned char)*list) && strchr(list, ','))
		list = strchr(list, ',') + 1;
	buf_add(flags, buf_str(&value), list - buf_str(&value));
	if (str_equal(list, "all"))
		*cpus = advice->host->present;
	else
		cpuset_parse(list, cpus, &ignored);
	return true;
}

struct cpuset advice_boot_cpus(const struct advice *advice, const char *option)
{
	AUTO_BUF struct buf flags = { 0 };
	struct cpuset cpus;

	read_boot_option(advice, option, &flags, &cpus);
	return cpus;
}

static void advise_boot_loader(struct advice *advice, const char *argument, bool replaces)
{
	const char *root = advice->host->root;

	if (advice->tasks->in_pid_namespace && !*root)
		return; /* the files that we see are a container's */
	if (kfile_exists(root, "/usr/sbin/grubby")) {
		advice_words(advice, "grubby --update-kernel=DEFAULT");
		advice_word(advice, "--args=%s", argument);
	} else if (!replaces && kfile_exists(root, GRUB_FOLDER) &&
		   kfile_exists(root, "/usr/sbin/update-grub")) {
		advice_words(advice, "sh -c");
		advice_word(
			advice,
			"echo GRUB_CMDLINE_LINUX=\\\"\\$GRUB_CMDLINE_LINUX %s\\\" >> " GRUB_FOLDER
			"/quietcore.cfg && update-grub",
			argument);
	}
}

void advice_boot(struct advice *advice, const char *option, const char *flag, const char *why)
{
	AUTO_BUF struct buf flags = { 0 };
	AUTO_BUF struct buf argument = { 0 };
	struct cpuset cpus;
	bool replaces = read_boot_option(advice, option, &flags, &cpus);

	/* The boot CPU keeps the timekeeping, and what the others are spared. */
	struct cpuset wanted = advice->suspect->cpus;
	cpuset_remove(&wanted, 0);
	if (cpuset_is_empty(&wanted)) {
		advice_remedy(advice, "CPU 0 boots the machine and keeps this work; run what must "
				      "be quiet on another CPU.");
		return;
	}
	/* A bare isolcpus= means "domain", which another flag would cancel. */
	if (flag && replaces && !flags.length)
		buf_puts(&flags, "domain,");
	if (flag && !strstr(buf_str(&flags), flag))
		buf_printf(&flags, "%s,", flag);
	cpus = cpuset_union(&cpus, &wanted);
	buf_printf(&argument, "%s=%s", option, buf_str(&flags));
	cpuset_format(&cpus, &argument);
	advice_remedy(advice, "Boot with %s%s, %s.", buf_str(&argument),
		      replaces ? " in place of the present value" : "", why);
	/* The old flags are copied from the command line, so only plain ones go in a command. */
	if (strspn(buf_str(&flags), "abcdefghijklmnopqrstuvwxyz_,") == flags.length)
		advise_boot_loader(advice, buf_str(&argument), replaces);
	advice->failed |= flags.failed || argument.failed;
}

bool advice_isolate(struct advice *advice)
{
	struct cpuset open = cpuset_minus(&advice->suspect->cpus, &advice->host->isolated);

	if (cpuset_is_empty(&open) || cpuset_is_empty(&advice->elsewhere))
		return false;
	advice_boot(advice, "isolcpus", "domain", "so that only what you pin there runs there");
	return true;
}
