/* What a rule is given and what it writes. The rules themselves are in the advice_*.c files. */
#pragma once

#include "base/duration.h"
#include "diagnose/cpu_choice.h"
#include "host/cmdline.h"
#include "host/irqbalance.h"
#include "result/run.h"

struct draft;
typedef void draft_writer(struct draft *draft);

/* The part of the noise that one finding is about. */
struct candidate {
	draft_writer *advise;
	int number; /* with `name`, tells the suspects of one rule apart */
	char name[CAUSE_NAME_SIZE];
	struct cpuset cpus;
	uint64_t count, total_ns;
	double weight_ns; /* its rank: the time that it took, or a guess at that */
	enum result_basis basis;
	const struct noise_cpu *cpu;	     /* of a slowing: the one that it weighs most on */
	uint64_t max_ns;		     /* 0 if any of its time is only a part of a cause */
	const struct cause *cause;	     /* the largest that it is drawn from */
	const struct cause_detail *function; /* the part of that cause, if it is only one */
	const struct noise_link *link;	     /* of the fair server: the thread that it let in */
	uint64_t largest_ns;		     /* what that cause added */
	bool was_steered;		     /* NET_RX: packet steering was seen to send it */
	bool matters;
};

/* What all the findings of one report share, so that their remedies agree. */
struct isolation_plan {
	/* To be set aside. Empty for a survey of ordinary CPUs, or for most of the machine. */
	struct cpuset cpus;
	bool is_picked;		/* the user named them */
	struct cpuset audited;	/* the CPUs whose settings the report may audit */
	unsigned flags;		/* of the isolcpus= that has been advised, as ISOLATION_BIT */
	bool is_outdated;	/* a finding has added a flag that an earlier one did not know of */
	struct cpuset workload; /* a watched thread is pinned to them, or keeps them busy */
	struct cpuset idle_workload; /* a watched thread that is mostly idle is pinned to them */
};

struct draft {
	const struct host *host;
	const struct task_view *tasks;
	const struct result *result;
	const struct candidate *candidate;
	struct isolation_plan *plan;
	struct cpuset_label where; /* the suspect's CPUs */
	/* The other CPUs, to which work can go. Empty if the workload needs them all. */
	struct cpuset housekeeping;

	const char *id;
	struct buf evidence, remedy;
	struct result_finding *finding;
	bool failed;
};

/* `common` has its host, its tasks and any result. */
struct isolation_plan advice_plan(const struct draft *common, const struct cpuset *asked,
				  enum cpu_choice choice);
/* Points a copy of the common advice at a suspect, among the CPUs that were asked for. */
void advice_aim(struct draft *draft, const struct candidate *candidate, const struct cpuset *asked);
/* Runs the suspect's rule, and adds the finding unless the rule has stated nothing. */
int advice_add_finding(struct draft *draft, struct result_finding **findings, size_t *count);

/* Starts the evidence: "SUBJECT took 1.2 ms of CPU 1 in 40 runs, ...", where `unit` is "run". */
PRINTF_LIKE(4, 5)
void draft_summary(struct draft *draft, const char *id, const char *unit, const char *subject, ...);
/* Add a sentence. */
PRINTF_LIKE(2, 3) void draft_evidence(struct draft *draft, const char *format, ...);
PRINTF_LIKE(2, 3) void draft_remedy(struct draft *draft, const char *format, ...);

/* Adds a word to the command. No word may come from a thread's name. */
PRINTF_LIKE(2, 3) void advice_word(struct draft *draft, const char *format, ...);
/* Adds the blank-separated words. */
void advice_words(struct draft *draft, const char *words);
void advice_word_cpus(struct draft *draft, const struct cpuset *cpus);
/* Appends the numbers from `first` to `last`, each after a blank, as words of a shell's loop. */
void advice_add_range(struct buf *words, int first, int last);
/* The command that records, with call chains, an event on the suspect's CPUs. */
void draft_hint_record(struct draft *draft, const char *event);
/* The command that writes a CPU list, or a mask, to a file. */
void advice_write_cpus(struct draft *draft, const struct cpuset *cpus, bool as_mask,
		       const char *path);
/* The command that writes `text` to FOLDER/cpuN/FILE for each of `cpus`. */
void advice_write_each_cpu(struct draft *draft, const struct cpuset *cpus, const char *text,
			   const char *folder, const char *file);
/* Advises a sysctl, with the sentence `why`, unless it is missing or already has that value. */
bool draft_sysctl(struct draft *draft, const char *name, int64_t value, const char *why);

/* Where work that may now use `allowed` should go: the part of that elsewhere, or all of it. */
struct cpuset draft_destination(const struct draft *draft, const struct cpuset *allowed);

/* Says that `work`, such as "it", cannot go anywhere. */
void draft_no_other_cpu(struct draft *draft, const char *work);
/* Whether all of the suspect's CPUs are among `cpus`. */
bool draft_is_within(const struct draft *draft, const struct cpuset *cpus);
/* How often watched threads woke on the suspect's CPUs. */
uint64_t draft_workload_wakeups(const struct draft *draft);

/* The CPUs whose RCU callbacks run in movable threads. */
struct cpuset advice_rcu_offloaded(const struct draft *draft);
/* The CPUs that the options for the next boot isolate, or take the tick from. */
struct cpuset advice_saved_quiet(struct draft *draft);
/* Advises the boot options that give the plan's CPUs that isolation, or says why there are none. */
void advise_boot_option(struct draft *draft, enum cmdline_isolation isolation);
/* Advises keeping the scheduler's other work off the suspect's CPUs, unless that is done. */
bool advise_isolation(struct draft *draft);

/* Remedies that a measured cause and the audit of a setting share. */
draft_writer advise_nohz_full, advise_rcu_nocbs, advise_watchdog, advise_unbound_work,
	advise_realtime_limit;
draft_writer advise_huge_pages, advise_sibling, advise_governor, advise_idle_states;
draft_writer advise_tsc_watchdog, advise_fair_server, advise_nmi_watchdog;
void advise_irqbalance(struct draft *draft, const struct irqbalance *daemon);
/* Whether the probe, or a watched thread, has a real-time priority. */
bool advice_is_realtime(const struct draft *draft);

#define CPU_FOLDER "/sys/devices/system/cpu"
#define HUGE_PAGES_FILE "/sys/kernel/mm/transparent_hugepage/enabled"
#define WORKQUEUE_MASK "/sys/devices/virtual/workqueue/cpumask"
/* The longest way out of an idle state that is allowed to a quiet CPU. */
#define IDLE_LATENCY_US 10

draft_writer rule_thread, rule_kworker, rule_quietcore, rule_workload_threads, rule_throttle,
	rule_slow_wakeup;
draft_writer rule_device_irq, rule_tick, rule_timer, rule_tlb, rule_ipi, rule_nmi;
draft_writer rule_rcu, rule_softirq, rule_unexplained, rule_cpu_interrupt, rule_fair_server;
