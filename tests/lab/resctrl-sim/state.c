/* The model's state, its topology, and CPU lists and masks. */

#include "model.h"

struct options opt = {
	.domains = 1, .snc = 1, .id_step = 1, .rmids = 128, .closids = 8, .limbo_ms = 1000
};
const char *const event_name[NEVENTS] = { "llc_occupancy", "mbm_total_bytes", "mbm_local_bytes" };
const int64_t cpu_unit[NEVENTS] = { 1 << 20, 100, 75 };
const int64_t task_unit[NEVENTS] = { 64 << 10, 4, 3 };
struct group groups[MAX_RMIDS];
struct node root, *cpu_dir;
struct group *cpu_group[MAX_CPUS];
struct task task_of[MAX_TID];
int *tids, ntids, task_cpu;
struct fault faults[MAX_FAULTS];
int nfaults;
char status[512];
int64_t now_us;
long this_round = 1;
int64_t step_us, pace_us;
struct stats stats;

void *must(void *p)
{
	if (!p)
		abort();
	return p;
}

/* Adds a line to last_cmd_status and returns -err. */
int fail(int err, const char *fmt, ...)
{
	char line[128];
	size_t used = strlen(status);
	va_list ap;

	va_start(ap, fmt);
	vsnprintf(line, sizeof line, fmt, ap);
	va_end(ap);
	snprintf(status + used, sizeof status - used, "%s\n", line);
	return -err;
}

/* A "node" is an L3 domain or, with --snc, a slice of one. */
int num_nodes(void)
{
	return opt.domains * opt.snc;
}
int domain_id(int domain)
{
	return domain * opt.id_step;
}
struct group *control_of(struct group *g)
{
	return g->parent ? g->parent : g;
}

int node_of(int cpu)
{
	return opt.interleave ? cpu % num_nodes() : cpu * num_nodes() / opt.cpus;
}

/* Marks the online CPUs of a run of nodes; returns whether there are any. */
bool online_cpus(int first, int count, bool *set)
{
	bool any = false;

	for (int c = 0; c < opt.cpus; c++) {
		set[c] = cpu_group[c] && node_of(c) >= first && node_of(c) < first + count;
		any |= set[c];
	}
	return any;
}

bool owns(struct group *g, struct group *member)
{
	return member && (member == g || member->parent == g);
}

void print_list(FILE *f, const bool *set)
{
	const char *sep = "";

	for (int c = 0; c < opt.cpus; c++) {
		int first = c;

		if (!set[c])
			continue;
		while (c + 1 < opt.cpus && set[c + 1])
			c++;
		fprintf(f, "%s%d", sep, first);
		if (c > first)
			fprintf(f, "-%d", c);
		sep = ",";
	}
	fputc('\n', f);
}

void print_mask(FILE *f, const bool *set)
{
	for (int digit = (opt.cpus - 1) / 4; digit >= 0; digit--) {
		const bool *b = set + 4 * digit;

		fprintf(f, "%x%s", b[0] | b[1] << 1 | b[2] << 2 | b[3] << 3,
			digit && digit % 8 == 0 ? "," : "");
	}
	fputc('\n', f);
}

int parse_list(char *s, bool *set)
{
	s[strcspn(s, "\n")] = '\0';
	for (char *tok; (tok = strsep(&s, ", \t"));) {
		unsigned long lo, hi;

		if (!*tok)
			continue;
		if (!isdigit((unsigned char)*tok))
			return -EINVAL;
		lo = hi = strtoul(tok, &tok, 10);
		if (*tok == '-' && isdigit((unsigned char)tok[1]))
			hi = strtoul(tok + 1, &tok, 10);
		if (*tok || lo > hi)
			return -EINVAL;
		if (hi >= (unsigned long)opt.cpus)
			return -ERANGE;
		while (lo <= hi)
			set[lo++] = true;
	}
	return 0;
}

/* Comma-separated 32-bit hexadecimal words, most significant first. */
int parse_mask(char *s, bool *set)
{
	s[strcspn(s, "\n")] = '\0';
	for (int base = 0;;) {
		char *comma = strrchr(s, ','), *word = comma ? comma + 1 : s;
		unsigned long bits = strtoul(word, NULL, 16);

		if (word[strspn(word, "0123456789abcdefABCDEF")])
			return -EINVAL;
		if (strlen(word) > 8)
			return -EOVERFLOW;
		for (int c = base; bits; c++, bits >>= 1) {
			if (c >= opt.cpus)
				return -EOVERFLOW;
			set[c] = bits & 1;
		}
		if (!comma)
			return 0;
		base += *word ? 32 : 0;
		*comma = '\0';
	}
}
