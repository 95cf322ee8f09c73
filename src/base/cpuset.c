/* Operations on CPU sets, and the kernel's two text forms of them. */
#include "base/cpuset.h"

#include <ctype.h>
#include <sched.h>
#include <string.h>

#define WORD_BITS (8 * (int)sizeof(unsigned long))
#define WORDS (CPUSET_LIMIT / WORD_BITS)

static bool in_range(int cpu)
{
	return cpu >= 0 && cpu < CPUSET_LIMIT;
}

struct cpuset cpuset_of(int cpu)
{
	struct cpuset set = { 0 };

	cpuset_add(&set, cpu);
	return set;
}

void cpuset_add(struct cpuset *set, int cpu)
{
	if (in_range(cpu))
		set->words[cpu / WORD_BITS] |= 1UL << cpu % WORD_BITS;
}

void cpuset_remove(struct cpuset *set, int cpu)
{
	if (in_range(cpu))
		set->words[cpu / WORD_BITS] &= ~(1UL << cpu % WORD_BITS);
}

bool cpuset_has(const struct cpuset *set, int cpu)
{
	return in_range(cpu) && set->words[cpu / WORD_BITS] >> cpu % WORD_BITS & 1;
}

int cpuset_next(const struct cpuset *set, int from)
{
	for (; in_range(from); from = (from / WORD_BITS + 1) * WORD_BITS) {
		unsigned long rest = set->words[from / WORD_BITS] >> from % WORD_BITS;
		if (rest)
			return from + __builtin_ctzl(rest);
	}
	return -1;
}

int cpuset_run_end(const struct cpuset *set, int first)
{
	while (cpuset_has(set, first + 1))
		first++;
	return first;
}

int cpuset_count(const struct cpuset *set)
{
	int count = 0;

	for (int i = 0; i < WORDS; i++)
		count += __builtin_popcountl(set->words[i]);
	return count;
}

bool cpuset_is_empty(const struct cpuset *set)
{
	return cpuset_next(set, 0) < 0;
}

bool cpuset_equal(const struct cpuset *a, const struct cpuset *b)
{
	return memcmp(a, b, sizeof(*a)) == 0;
}

bool cpuset_overlaps(const struct cpuset *a, const struct cpuset *b)
{
	struct cpuset common = cpuset_common(a, b);

	return !cpuset_is_empty(&common);
}

struct cpuset cpuset_union(const struct cpuset *a, const struct cpuset *b)
{
	struct cpuset out = *a;

	for (int i = 0; i < WORDS; i++)
		out.words[i] |= b->words[i];
	return out;
}

struct cpuset cpuset_minus(const struct cpuset *a, const struct cpuset *b)
{
	struct cpuset out = *a;

	for (int i = 0; i < WORDS; i++)
		out.words[i] &= ~b->words[i];
	return out;
}

struct cpuset cpuset_common(const struct cpuset *a, const struct cpuset *b)
{
	struct cpuset only_a = cpuset_minus(a, b);

	return cpuset_minus(a, &only_a);
}

static int parse_range(const char *item, int length, struct cpuset *set, struct error *err)
{
	const char *at = item;
	uint64_t first = 0;
	bool ok = scan_u64(&at, &first);
	uint64_t last = first;

	if (!length)
		return error_set(err, EINVAL, "the CPU list has an empty item");
	if (ok && *at == '-') {
		at++;
		ok = scan_u64(&at, &last);
	}
	if (!ok || at != item + length)
		return error_set(err, EINVAL,
				 "'%.*s' is not a CPU number or range (write a list like 1,3-5)",
				 MIN(length, 40), item);
	if (last < first)
		return error_set(err, EINVAL, "the range %.*s runs backwards", length, item);
	if (last >= CPUSET_LIMIT)
		return error_set(err, ERANGE, "CPU %ju does not exist", (uintmax_t)last);
	for (uint64_t cpu = first; cpu <= last; cpu++)
		cpuset_add(set, (int)cpu);
	return 0;
}

int cpuset_parse(const char *text, struct cpuset *out, struct error *err)
{
	struct cpuset set = { 0 };

	for (bool more = *text; more;) {
		int length = (int)strcspn(text, ",");
		int rc = parse_range(text, length, &set, err);

		if (rc < 0)
			return rc;
		more = text[length];
		text += length + more;
	}
	*out = set;
	return 0;
}

bool cpuset_parse_mask(const char *text, struct cpuset *out)
{
	struct cpuset set = { 0 };
	int base = 0;

	for (size_t i = strlen(text); i-- > 0;) {
		int c = tolower((unsigned char)text[i]);

		if (c == ',')
			continue;
		if (!isxdigit(c))
			return false;
		for (int bit = 0; bit < 4; bit++)
			if ((isdigit(c) ? c - '0' : c - 'a' + 10) >> bit & 1)
				cpuset_add(&set, base + bit);
		base += 4;
	}
	*out = set;
	return base > 0;
}

void cpuset_format(const struct cpuset *set, struct buf *out)
{
	const char *separator = "";

	for (int first = cpuset_next(set, 0); first >= 0; separator = ",") {
		int last = cpuset_run_end(set, first);

		buf_printf(out, "%s%d", separator, first);
		if (last > first)
			buf_printf(out, "-%d", last);
		first = cpuset_next(set, last + 1);
	}
}

void cpuset_format_mask(const struct cpuset *set, struct buf *out)
{
	bool started = false;

	for (int base = CPUSET_LIMIT - 32; base >= 0; base -= 32) {
		uint32_t group = set->words[base / WORD_BITS] >> base % WORD_BITS;

		if (started)
			buf_printf(out, ",%08x", group);
		else if (group || !base)
			buf_printf(out, "%x", group);
		started |= group != 0;
	}
}

/* Writes as much of the list as fits. It allocates nothing, so it cannot fail in a message. */
static void format_list_start(const struct cpuset *set, char *out, size_t size)
{
	size_t used = 0;

	*out = '\0';
	for (int first = cpuset_next(set, 0); first >= 0 && used < size - 1;) {
		int last = cpuset_run_end(set, first);

		str_format(out + used, size - used, last > first ? "%s%d-%d" : "%s%d",
			   used ? "," : "", first, last);
		used = strlen(out);
		first = cpuset_next(set, last + 1);
	}
}

struct cpuset_label cpuset_label(const struct cpuset *set)
{
	struct cpuset_label label = { "no CPU" };
	int count = cpuset_count(set);
	char list[64];

	format_list_start(set, list, sizeof(list));
	if (strlen(list) > 48) {
		const char *comma = memrchr(list, ',', 40);

		STR_FORMAT(label.text, "%d CPUs (%.*s,...)", count, (int)(comma - list), list);
	} else if (count) {
		STR_FORMAT(label.text, "%s %s", count == 1 ? "CPU" : "CPUs", list);
	}
	return label;
}

int cpuset_get_affinity(pid_t tid, struct cpuset *out)
{
	return sched_getaffinity(tid, sizeof(*out), (cpu_set_t *)out->words) < 0 ? -errno : 0;
}

int cpuset_set_affinity(pid_t tid, const struct cpuset *set)
{
	return sched_setaffinity(tid, sizeof(*set), (const cpu_set_t *)set->words) < 0 ? -errno : 0;
}
