/* What the host's collectors share: reading the kernel's tables, and sending counters. */
#pragma once

#include <string.h>

#include "agent/collectors/collector.h"

#define NODE_FOLDER "/sys/devices/system/node/node"
#define CURRENT_CLOCK_FILE "/sys/devices/system/cpu/cpu%d/cpufreq/scaling_cur_freq"

/*
 * Reads the collector's one kernel table, whose file stays open. `*out` is its text, which the
 * caller may modify, and which is valid until the next call.
 */
int reading_table(struct collector *collector, const char *path, char **out, struct error *err);
/* Cuts off the next line, or blank-separated word. NULL at the end. */
char *reading_line(char **rest);
char *reading_word(char **rest);
/* Reads up to `count` numbers, and sets the rest to MISSING. Returns how many it has read. */
size_t reading_numbers(char **rest, uint64_t *out, size_t count);

/* Reads the whole of `text` as a decimal number, which may have a fraction. */
bool reading_decimal(const char *text, double *out);

/* Reads the topology, and again after hotplug. `topology` starts zeroed. */
int reading_follow_topology(struct topology *topology, const struct host *host, struct error *err);
/* Begins a metric of a CPU that has its socket's id in the tag package_id. */
void reading_start_with_package(struct collector_metric *metric, const struct collector *collector,
				const struct collector_tick *tick, const struct topology *topology,
				int cpu);

/* Which of a counter's forms are sent. */
struct reading_forms {
	bool has_totals, has_changes, has_rates;
};

#define FORM_ROW(owner, key, member)                              \
	{                                                         \
		key, option_switch, offsetof(owner, forms.member) \
	}
#define TOTALS_ROW(owner) FORM_ROW(owner, "send_abs_values", has_totals)
#define RATES_ROW(owner) FORM_ROW(owner, "send_derived_values", has_rates)

/* The metric names and units of a counter's forms. A form without a name is never sent. */
struct reading_series {
	const char *name, *unit, *rate_name, *rate_unit, *change_name;
	bool is_unsigned;
};

/* Sends the forms of counter `index` in `delta`, with the tags of `base`. */
void reading_send(const struct collector_metric *base, const struct collector_tick *tick,
		  const struct reading_series *series, const struct reading_forms *forms,
		  uint64_t total, const struct counter_delta *delta, size_t index);

/* Decides when a quiet CPU may be read, if that read sends it an IPI. Start from `{ 0 }`. */
struct reading_ipi_policy {
	struct host host;
	uint64_t last_ns;
	bool may_interrupt; /* a quiet CPU may be interrupted in this round */
};

/* Call this once in each round, before reading_ipi_policy_allow. */
int reading_ipi_policy_update(struct reading_ipi_policy *ipi_policy,
			      const struct collector *collector, struct error *err);
bool reading_ipi_policy_allow(const struct reading_ipi_policy *ipi_policy,
			      struct collector *collector, int cpu);
