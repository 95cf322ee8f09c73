/* What a rule is given and what it writes. The rules themselves are in the advice_*.c files. */
#pragma once

#include "base/duration.h"
#include "diagnose/cpu_choice.h"
#include "host/cmdline.h"
#include "host/irqbalance.h"
#include "result/run.h"

struct advice;
typedef void advise_fn(struct advice *advice);

/* The part of the noise that one finding is about. */
struct candidate {
	advise_fn *advise;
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

struct advice {
	const struct host *host;
	const struct task_view *tasks;
	const struct result *result;
	const struct candidate *candidate;
	struct isolation_plan *plan;
	struct cpuset_label where; /* the suspect's CPUs */
	/* The other CPUs, to which work can go. Empty if the workload needs them all. */
	struct cpuset elsewhere;

	const char *id;
	struct buf evidence, remedy;
	struct result_finding *finding;
	bool failed;
};

/* `common` has its host, its tasks and any result. */
struct isolation_plan advice_plan(const struct advice *common, const struct cpuset *asked,
				  enum cpu_choice choice);
/* Points a copy of the common advice at a suspect, among the CPUs that were asked for. */
void advice_aim(struct advice *advice, const struct candidate *candidate,
		const struct cpuset *asked);
/* Runs the suspect's rule, and adds the finding unless the rule has stated nothing. */
int advice_add_finding(struct advice *advice, struct result_finding **findings, size_t *count);

/* Starts the evidence: "SUBJECT took 1.2 ms of CPU 1 in 40 runs, ...", where `unit` is "run". */
PRINTF_LIKE(4, 5)
void advice_state(struct advice *advice, const char *id, const char *unit, const char *subject,
		  ...);
/* Add a sentence. */
PRINTF_LIKE(2, 3) void advice_evidence(struct advice *advice, const char *format, ...);
PRINTF_LIKE(2, 3) void advice_remedy(struct advice *advice, const char *format, ...);

/* Adds a word to the command. No word may come from a thread's name. */
PRINTF_LIKE(2, 3) void advice_word(struct advice *advice, const char *format, ...);
/* Adds the blank-separated words. */
void advice_words(struct advice *advice, const char *words);
void advice_word_cpus(struct advice *advice, const struct cpuset *cpus);
/* Appends the numbers from `first` to `last`, each after a blank, as words of a shell's loop. */
void advice_add_range(struct buf *words, int first, int last);
/* The command that records, with call chains, an event on the suspect's CPUs. */
void advice_record(struct advice *advice, const char *event);
/* The command that writes a CPU list, or a mask, to a file. */
void advice_write_cpus(struct advice *advice, const struct cpuset *cpus, bool as_mask,
		       const char *path);
/* The command that writes `text` to FOLDER/cpuN/FILE for each of `cpus`. */
void advice_write_each_cpu(struct advice *advice, const struct cpuset *cpus, const char *text,
			   const char *folder, const char *file);
/* Advises a sysctl, with the sentence `why`, unless it is missing or already has that value. */
bool advice_sysctl(struct advice *advice, const char *name, int64_t value, const char *why);

/* Where work that may now use `allowed` should go: the part of that elsewhere, or all of it. */
struct cpuset advice_target(const struct advice *advice, const struct cpuset *allowed);

/* Says that `work`, such as "it", cannot go anywhere. */
void remedy_no_other_cpu(struct advice *advice, const char *work);
/* Whether all of the suspect's CPUs are among `cpus`. */
bool advice_is_within(const struct advice *advice, const struct cpuset *cpus);
/* How often watched threads woke on the suspect's CPUs. */
uint64_t advice_workload_wakeups(const struct advice *advice);

/* The CPUs whose RCU callbacks run in movable threads. */
struct cpuset advice_rcu_offloaded(const struct advice *advice);
/* The CPUs that the options for the next boot isolate, or take the tick from. */
struct cpuset advice_saved_quiet(struct advice *advice);
/* Advises the boot options that give the plan's CPUs that isolation, or says why there are none. */
void advice_boot(struct advice *advice, enum cmdline_isolation isolation);
/* Advises keeping the scheduler's other work off the suspect's CPUs, unless that is done. */
bool advice_isolate(struct advice *advice);

/* Remedies that a measured cause and the audit of a setting share. */
advise_fn remedy_tick, remedy_rcu, remedy_watchdog, remedy_unbound_work, remedy_realtime_limit;
advise_fn remedy_huge_pages, remedy_sibling, remedy_governor, remedy_idle_states;
advise_fn remedy_tsc_watchdog, remedy_fair_server, remedy_nmi_watchdog;
void remedy_irqbalance(struct advice *advice, const struct irqbalance *daemon);
/* Whether the probe, or a watched thread, has a real-time priority. */
bool advice_is_realtime(const struct advice *advice);

#define CPU_FOLDER "/sys/devices/system/cpu"
#define HUGE_PAGES_FILE "/sys/kernel/mm/transparent_hugepage/enabled"
#define WORKQUEUE_MASK "/sys/devices/virtual/workqueue/cpumask"
/* The longest way out of an idle state that is allowed to a quiet CPU. */
#define IDLE_LATENCY_US 10

advise_fn advise_thread, advise_kworker, advise_quietcore, advise_workload_threads, advise_throttle,
	advise_slow_waking;
advise_fn advise_device, advise_tick, advise_timer, advise_tlb, advise_ipi, advise_nmi;
advise_fn advise_rcu, advise_softirq, advise_unexplained, advise_cpu_interrupt, advise_fair_server;
