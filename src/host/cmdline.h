/* A kernel command line, parsed as the kernel parses it, and its options that isolate CPUs. */
#pragma once

#include "host/host.h"

struct cmdline_word {
	char name[32];	  /* with "_" for "-", as the kernel takes either */
	char value[4096]; /* without its quotes */
	bool has_value;
	bool is_plain; /* it has neither quotes nor a "-" in its name */
};

/* Reads the word at `*cursor` and moves past it. False at the end, or at the words for init. */
bool cmdline_next(const char **cursor, struct cmdline_word *out);
/* Whether the line has the option `name`, with that `value` unless it is NULL. */
bool cmdline_has(const char *line, const char *name, const char *value);

/* What a boot option can keep off a CPU. */
enum cmdline_isolation {
	ISOLATION_TICK,
	ISOLATION_DOMAIN, /* load balancing */
	ISOLATION_MANAGED_IRQ,
	ISOLATION_RCU,
	ISOLATIONS,
};
#define ISOLATION_BIT(isolation) (1U << (isolation))

enum cmdline_option_name {
	BOOT_ISOLCPUS,
	BOOT_NOHZ_FULL,
	BOOT_RCU_NOCBS,
	BOOT_NAMES,
};
extern const char *const boot_names[BOOT_NAMES];

/* An option like isolcpus=domain,managed_irq,2-5. */
struct cmdline_option {
	bool is_set;
	bool is_understood;  /* false for a list that the kernel refuses, or for two that differ */
	bool has_variable;   /* a saved value like $CPUS, which is then not understood */
	bool is_plain;	     /* it is there at most once, in its usual spelling */
	size_t position;     /* among the words of the line */
	unsigned isolations; /* as ISOLATION_BIT */
	struct cpuset cpus;
};

struct cmdline_option boot_option_read(const struct host *host, const char *line,
				       enum cmdline_option_name name);
bool boot_option_gives(const struct cmdline_option *option, enum cmdline_isolation isolation);
/* Whether both ask the kernel for the same thing. */
bool boot_option_equal(const struct cmdline_option *a, const struct cmdline_option *b);
void boot_option_format(const struct cmdline_option *option, enum cmdline_option_name name,
			struct buf *out);
