/* Knows perf's generic event names, and suggests names for a misspelt one. */
#include "perf/names.h"

#include <stdio.h>
#include <string.h>

#include "base/kfile.h"
#include "base/text.h"
#include "perf/libpfm.h"
#include "perf/likwid_events.h"

#define SUGGESTIONS 3

/* Blank-separated spellings, the usual one first. A name's place in its table is its number. */
static const char *const hardware_names[] = {
	"cycles cpu-cycles",
	"instructions",
	"cache-references",
	"cache-misses",
	"branches branch-instructions",
	"branch-misses",
	"bus-cycles",
	"stalled-cycles-frontend idle-cycles-frontend",
	"stalled-cycles-backend idle-cycles-backend",
	"ref-cycles",
};
static const char *const software_names[] = {
	"cpu-clock",
	"task-clock",
	"page-faults faults",
	"context-switches cs",
	"cpu-migrations migrations",
	"minor-faults",
	"major-faults",
	"alignment-faults",
	"emulation-faults",
	"dummy",
	"bpf-output",
	"cgroup-switches",
};
static const char *const cache_names[] = {
	"L1-dcache l1-d l1d L1-data",
	"L1-icache l1-i l1i L1-instruction",
	"LLC L2",
	"dTLB d-tlb Data-TLB",
	"iTLB i-tlb Instruction-TLB",
	"branch bpu btb bpc",
	"node",
};
static const char *const operation_names[] = {
	"load loads read",
	"store stores write",
	"prefetch prefetches speculative-read speculative-load",
};
static const char *const result_names[] = { "refs Reference ops access", "misses miss" };

/* Finds the spelling that `*text` starts with, and moves past it and its dash. */
static int take_word(const char **text, const char *const *table, size_t count)
{
	for (size_t i = 0; i < count; i++)
		for (const char *word = table[i]; *word; word += strspn(word, " ")) {
			size_t length = strcspn(word, " ");

			if (strncasecmp(*text, word, length) == 0 &&
			    (!(*text)[length] || ((*text)[length] == '-' && (*text)[length + 1]))) {
				*text += length + ((*text)[length] == '-');
				return (int)i;
			}
			word += length;
		}
	return -1;
}
#define TAKE(text, table) take_word((text), (table), ARRAY_SIZE(table))

bool names_find_generic(const char *name, struct perf_event_attr *attr)
{
	const char *rest = name;
	int number = TAKE(&rest, hardware_names);

	attr->type = PERF_TYPE_HARDWARE;
	if (number < 0 || *rest) {
		rest = name;
		number = TAKE(&rest, software_names);
		attr->type = PERF_TYPE_SOFTWARE;
	}
	if (number < 0 || *rest) {
		rest = name;
		number = TAKE(&rest, cache_names);
		attr->type = PERF_TYPE_HW_CACHE;

		int operation = TAKE(&rest, operation_names), result = TAKE(&rest, result_names);
		number |= MAX(operation, 0) << 8 | MAX(result, 0) << 16;
	}
	attr->config = number;
	return number >= 0 && !*rest;
}

struct nearest {
	const char *wanted;
	struct candidate {
		size_t distance;
		char name[96];
	} best[SUGGESTIONS];
	size_t count;
};

PRINTF_LIKE(2, 3) static void consider(struct nearest *nearest, const char *format, ...)
{
	struct candidate candidate;
	va_list args;

	va_start(args, format);
	vsnprintf(candidate.name, sizeof(candidate.name), format, args);
	va_end(args);
	candidate.distance = text_distance(nearest->wanted, candidate.name);
	if (candidate.distance > MAX(strlen(nearest->wanted) / 3, 2))
		return;
	FOR_EACH(known, nearest->best, nearest->count)
		if (strcasecmp(known->name, candidate.name) == 0)
			return;

	size_t at = nearest->count;
	for (; at > 0 && nearest->best[at - 1].distance > candidate.distance; at--)
		if (at < SUGGESTIONS)
			nearest->best[at] = nearest->best[at - 1];
	if (at < SUGGESTIONS)
		nearest->best[at] = candidate;
	nearest->count = MIN(nearest->count + 1, SUGGESTIONS);
}

#define USUAL(spellings) (int)strcspn((spellings), " "), (spellings)

static void consider_generic(struct nearest *nearest)
{
	FOR_EACH(names, hardware_names, ARRAY_SIZE(hardware_names))
		consider(nearest, "%.*s", USUAL(*names));
	FOR_EACH(names, software_names, ARRAY_SIZE(software_names))
		consider(nearest, "%.*s", USUAL(*names));
	FOR_EACH(cache, cache_names, ARRAY_SIZE(cache_names))
		FOR_EACH(operation, operation_names, ARRAY_SIZE(operation_names)) {
			consider(nearest, "%.*s-%.*s-misses", USUAL(*cache), USUAL(*operation));
			consider(nearest, "%.*s-%.*s%s", USUAL(*cache), USUAL(*operation),
				 **operation == 'p' ? "es" : "s");
		}
}

static void consider_name(void *nearest, const char *name)
{
	consider(nearest, "%s", name);
}

void names_suggest(const struct pmus *pmus, const char *name, struct buf *out)
{
	struct nearest nearest = { .wanted = name };

	consider_generic(&nearest);
	FOR_EACH(pmu, pmus->pmus, pmus->count) {
		AUTO_KFILE_LIST struct kfile_list events =
			kfile_glob(pmus->host->root, PMU_DIR "/%s/events/*", pmu->name);

		consider(&nearest, "%s/", pmu->name);
		FOR_EACH(path, events.paths, events.count)
			if (pmu_has_event(pmus, pmu, strrchr(*path, '/') + 1))
				consider(&nearest, "%s", strrchr(*path, '/') + 1);
	}
	likwid_list(pmus->host, consider_name, &nearest);
	if (HAS_LIBPFM)
		libpfm_list(consider_name, &nearest);
	FOR_EACH(candidate, nearest.best, nearest.count)
		buf_printf(out, "%s%s", candidate > nearest.best ? ", " : "", candidate->name);
}
