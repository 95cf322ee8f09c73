/* Parses a kernel command line, and the CPU lists of isolcpus=, nohz_full= and rcu_nocbs=. */
#include "host/cmdline.h"

#include <ctype.h>
#include <string.h>

#include "base/kfile.h"

#define BLANKS " \t\n"

const char *const boot_names[BOOT_NAMES] = { "isolcpus", "nohz_full", "rcu_nocbs" };

/* The flags of isolcpus=, each with the comma that must follow it. */
static const char *const flag_names[] = {
	[ISOLATION_TICK] = "nohz,",
	[ISOLATION_DOMAIN] = "domain,",
	[ISOLATION_MANAGED_IRQ] = "managed_irq,",
};

/* A blank between double quotes does not end a word. */
static const char *find_word_end(const char *at)
{
	bool is_quoted = false;

	for (; *at && (is_quoted || !strchr(BLANKS, *at)); at++)
		if (*at == '"')
			is_quoted = !is_quoted;
	return at;
}

bool cmdline_next(const char **cursor, struct cmdline_word *out)
{
	const char *start = *cursor + strspn(*cursor, BLANKS), *end = find_word_end(start);

	if (start == end)
		return false;
	*cursor = end;

	/* Quotes may be around the whole word, or around its value. */
	const char *name = start + (*start == '"');
	const char *equals = memchr(name, '=', end - name);
	const char *value = equals ? equals + 1 + (equals[1] == '"') : NULL;
	bool is_quoted = name > start || (equals && equals[1] == '"');
	if (is_quoted && end > (value ? value : name) && end[-1] == '"')
		end--;

	STR_FORMAT(out->name, "%.*s", (int)((equals ? equals : end) - name), name);
	STR_FORMAT(out->value, "%.*s", value ? (int)(end - value) : 0, value ? value : "");
	out->has_value = equals;
	out->is_plain = !is_quoted && !strchr(out->name, '-');
	if (!equals && str_equal(out->name, "--"))
		return false;
	for (char *dash = out->name; (dash = strchr(dash, '-'));)
		*dash = '_';
	return true;
}

bool cmdline_has(const char *line, const char *name, const char *value)
{
	struct cmdline_word word;

	while (cmdline_next(&line, &word))
		if (str_equal(word.name, name) && (!value || str_equal(word.value, value)))
			return true;
	return false;
}

/* What a CPU list may hold on this machine. */
struct list_rules {
	uint64_t last_cpu; /* what "N" stands for */
	uint64_t limit;	   /* the highest number that is accepted */
	bool has_n, has_all;
};

static struct list_rules read_list_rules(const struct host *host)
{
	struct list_rules rules = { .limit = CPUSET_LIMIT - 1,
				    .has_n = !host_kernel_is_before(host, 5, 13),
				    .has_all = !host_kernel_is_before(host, 5, 14) };
	struct cpuset possible;
	bool is_known = kfile_cpus(host->root, &possible, "/sys/devices/system/cpu/possible") == 0;

	CPUSET_FOR_EACH(cpu, is_known ? &possible : &host->present)
		rules.last_cpu = cpu;
	if (is_known)
		rules.limit = rules.last_cpu;
	return rules;
}

static bool scan_number(const char **at, const struct list_rules *rules, uint64_t *out)
{
	if (**at != 'N' || !rules->has_n)
		return scan_u64(at, out);
	*out = rules->last_cpu;
	++*at;
	return true;
}

static bool skip(const char **at, char letter)
{
	if (**at != letter)
		return false;
	++*at;
	return true;
}

/* One item of a list: "3", "2-N", "all", or "8-63:1/2" for the first of every two. */
static bool scan_range(const char **at, const struct list_rules *rules, struct cpuset *cpus)
{
	uint64_t first = 0, last = rules->last_cpu, used = 1, group = 1;

	if (rules->has_all && strncasecmp(*at, "all", 3) == 0) {
		*at += 3;
	} else {
		if (!scan_number(at, rules, &first))
			return false;
		last = first;
		if (**at == ':' || (skip(at, '-') && !scan_number(at, rules, &last)))
			return false;
	}
	if (skip(at, ':') &&
	    !(scan_number(at, rules, &used) && skip(at, '/') && scan_number(at, rules, &group)))
		return false;
	if (first > last || last > rules->limit || !group || used > group)
		return false;
	for (uint64_t cpu = first; cpu <= last; cpu++)
		if ((cpu - first) % group < used)
			cpuset_add(cpus, (int)cpu);
	return true;
}

static bool parse_list(const char *at, const struct list_rules *rules, struct cpuset *cpus)
{
	while (*(at += strspn(at, "," BLANKS)))
		if (!scan_range(&at, rules, cpus) || !strchr("," BLANKS, *at))
			return false;
	return true;
}

/* Returns the list that follows the flags of isolcpus=. */
static const char *parse_flags(const char *at, struct cmdline_option *option)
{
	while (isalpha((unsigned char)*at)) {
		unsigned flag = 0;

		for (size_t i = 0; i < ARRAY_SIZE(flag_names); i++)
			if (str_after(at, flag_names[i]))
				flag = ISOLATION_BIT(i);
		option->isolations |= flag;
		option->is_understood &= flag != 0;
		at = strchrnul(at, ',');
		skip(&at, ',');
	}
	if (!option->isolations)
		option->isolations = ISOLATION_BIT(ISOLATION_DOMAIN);
	return at;
}

static struct cmdline_option parse_option(const struct host *host, const struct cmdline_word *word,
					  enum cmdline_option_name name)
{
	struct cmdline_option option = { .is_set = true,
					 .is_understood = true,
					 .is_plain = word->is_plain };
	struct list_rules rules = read_list_rules(host);
	const char *list = word->value;

	if (strpbrk(list, "$`"))
		return (struct cmdline_option){ .is_set = true, .has_variable = true };
	if (name == BOOT_ISOLCPUS)
		list = parse_flags(list, &option);
	else
		option.isolations =
			ISOLATION_BIT(name == BOOT_NOHZ_FULL ? ISOLATION_TICK : ISOLATION_RCU);
	if (parse_list(list, &rules, &option.cpus))
		return option;

	/*
	 * RCU treats a malformed list as all CPUs. The kernel ignores the other two options then.
	 */
	option.is_understood = name == BOOT_RCU_NOCBS;
	option.cpus = option.is_understood ? host->present : (struct cpuset){ 0 };
	return option;
}

struct cmdline_option boot_option_read(const struct host *host, const char *line,
				       enum cmdline_option_name name)
{
	struct cmdline_option option = { .is_understood = true, .is_plain = true };
	struct cmdline_word word;

	for (size_t position = 0; cmdline_next(&line, &word); position++) {
		if (!str_equal(word.name, boot_names[name]) ||
		    (!word.has_value && name != BOOT_RCU_NOCBS))
			continue;

		struct cmdline_option next = parse_option(host, &word, name);
		next.position = position;
		next.is_plain &= !option.is_set;
		/*
		 * If an option is repeated, RCU uses the last, and the scheduler the first that has
		 * each flag.
		 */
		if (!option.is_set || name == BOOT_RCU_NOCBS) {
			option = next;
			continue;
		}
		option.is_understood &= boot_option_equal(&option, &next);
		option.is_plain = false;
		option.isolations |= next.isolations & ISOLATION_BIT(ISOLATION_TICK);
	}
	return option;
}

bool boot_option_gives(const struct cmdline_option *option, enum cmdline_isolation isolation)
{
	return option->isolations & ISOLATION_BIT(isolation);
}

bool boot_option_equal(const struct cmdline_option *a, const struct cmdline_option *b)
{
	return a->is_set == b->is_set && a->is_understood == b->is_understood &&
	       a->isolations == b->isolations && cpuset_equal(&a->cpus, &b->cpus);
}

void boot_option_format(const struct cmdline_option *option, enum cmdline_option_name name,
			struct buf *out)
{
	buf_printf(out, "%s=", boot_names[name]);
	for (size_t i = 0; i < ARRAY_SIZE(flag_names); i++)
		if (name == BOOT_ISOLCPUS && boot_option_gives(option, i))
			buf_puts(out, flag_names[i]);
	cpuset_format(&option->cpus, out);
}
