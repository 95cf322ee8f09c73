/*
 * The results of many nodes, each reduced to a few sums. A node is judged only among its peers:
 * the nodes with the same CPU model that were measured in the same way.
 *
 * Feed the results to gather_result, and then call summary_make. All texts, and a node's CPUs,
 * amounts and traits, belong to the table of words.
 */
#pragma once

#include "result/fleet/words.h"
#include "result/many.h"

/* The causes that a node keeps. Its smaller ones are summed as "other". */
#define FLEET_NODE_CAUSE_LIMIT 128
/* The causes, and the owners, that are summed over all nodes. */
#define FLEET_SUM_LIMIT 1000
#define FLEET_LEAST_PEERS 3
#define FLEET_EXAMPLES 3

/* What a node can stand out by. */
enum fleet_measure {
	FLEET_SHARE,	 /* of its CPUs' time that was lost, from 0 to 1 */
	FLEET_WORST_CPU, /* the same for the CPU that lost most */
	FLEET_LONGEST,	 /* its longest gap, in nanoseconds */
	FLEET_CLOCK,	 /* the mean of its CPUs, in Hz */
	FLEET_MEASURES,
};

/* Either is NULL if it is not known. */
struct fleet_culprit {
	const struct words_entry *cause, *owner;
};

struct fleet_amount {
	struct fleet_culprit culprit;
	uint64_t count, total_ns, max_ns;
};

/* A large fleet has millions of these, so they are small. */
struct fleet_cpu {
	int cpu;
	float runtime_ns, noise_ns;
};

static inline double fleet_cpu_share(const struct fleet_cpu *cpu)
{
	return (double)cpu->noise_ns / cpu->runtime_ns;
}

/* A whole clause, such as "it has kernel 6.1, and most peers have kernel 6.12". */
struct fleet_difference {
	const char *text;
	size_t index; /* of its word */
};

/* What a node was like in an earlier set of results. */
struct fleet_earlier {
	const struct fleet_node *node; /* NULL if there is none */
	double noise_share;
	uint64_t max_ns;
	bool is_outlier;
};

struct fleet_node {
	const struct words_entry *key; /* it is the same in another fleet of the same words */
	const char *name, *cpu_model;
	size_t peers; /* an index of the fleet's `groups` */

	/* The sums of all its files. */
	uint64_t files, duration_ns, runtime_ns, noise_ns, max_ns;
	struct fleet_cpu *cpus; /* ascending */
	size_t cpu_count;
	struct fleet_amount *amounts; /* largest first */
	size_t amount_count;
	double clock_sum_hz, clock_count;
	struct fleet_culprit longest_culprit;
	/* The CPU that lost most in any one file. */
	struct fleet_peak {
		int cpu;
		double share;
		struct fleet_culprit culprit;
	} peak;

	/* From its latest file. */
	uint64_t start_unix_ns;
	const char *file;
	const char *victim;   /* the owner of the watched threads, or NULL */
	const char *occupant; /* what kept the probe off its first such CPU, or NULL */
	const struct words_entry **traits;
	size_t trait_count;

	/* From result/fleet/summary.h. */
	struct result_optional_double values[FLEET_MEASURES];
	int worst_cpu;
	const char *leading_cause, *longest_cause; /* with the owner; NULL if there is none */
	bool is_judged, is_outlier;
	double excess; /* of an outlier: the share of time that it loses beyond its peers */
	struct fleet_difference *differences;
	size_t difference_count;

	struct fleet_earlier earlier; /* from result/fleet/change.h */
};

/* A group of peers. */
struct fleet_group {
	const char *cpu_model, *method;
	uint64_t count, outliers;
	/* The median, and the value from which on a node stands out. */
	struct result_optional_double typical[FLEET_MEASURES], limits[FLEET_MEASURES];
};

/* A cause or an owner, summed over the nodes. */
struct fleet_sum {
	const char *kind, *name;
	uint64_t hosts, count, total_ns, max_ns;
};

/* Something that is true of some nodes, with the names of the first few. */
struct fleet_remark {
	const char *text, *examples[FLEET_EXAMPLES];
	size_t count;
};

/* Start from `{ words }`. */
struct fleet {
	struct words *words;
	struct fleet_node *nodes; /* the outliers by their excess, and then by the share lost */
	size_t count, outlier_count, judged_count;
	struct fleet_group *groups;
	size_t group_count;
	struct fleet_sum *causes, *owners; /* largest first */
	size_t cause_count, owner_count;
	uint64_t noise_ns;
	struct fleet_remark *oddities; /* how nodes that are no outliers differ; rarest first */
	size_t oddity_count;
	struct many_unread_list unread;

	/* Private: for a word's index, its place in `nodes` or `groups`, counted from 1. */
	size_t *places, place_count;
};

#define AUTO_FLEET __attribute__((cleanup(fleet_free)))
void fleet_free(struct fleet *fleet);

/* A failed allocation is remembered in `words`. */
PRINTF_LIKE(3, 4)
void fleet_add_difference(struct words *words, struct fleet_node *node, const char *format, ...);

/* "thread backup", or "unexplained". */
const char *fleet_cause_label(struct words *words, const char *kind, const char *name);
/* "thread backup in unit cron.service". NULL if the cause is not known. */
const char *fleet_culprit_label(struct words *words, struct fleet_culprit culprit);
/* The share of the node's time that a cause or an owner took. */
double fleet_share_of(const struct fleet_node *node, const struct words_entry *word);
/* Counts a node for a remark, and keeps its name if it is among the first. */
void fleet_remark_add(struct fleet_remark *remark, const char *text, const struct fleet_node *node);
/* Moves the remarks that have a node to the front, and returns their number. */
size_t fleet_remarks_pack(struct fleet_remark *remarks, size_t count);
/* Sorts the values, of which there is at least one. */
double fleet_median(double *values, size_t count);

/* A damaged file may hold any number. */
static inline uint64_t fleet_plus(uint64_t a, uint64_t b)
{
	return a > UINT64_MAX - b ? UINT64_MAX : a + b;
}
