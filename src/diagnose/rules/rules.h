/* The functions of the diagnosis's rules. rule_id.h says which file holds each of them. */
#pragma once

#include "diagnose/draft.h"

void rule_thread(struct draft *draft);
void rule_kernel_thread(struct draft *draft);
void rule_quietcore(struct draft *draft);
void rule_workload_threads(struct draft *draft);
void rule_kworker(struct draft *draft);
void rule_unbound_kworker(struct draft *draft);
void rule_device_irq(struct draft *draft);
void rule_tick(struct draft *draft);
void rule_unnamed_timers(struct draft *draft);
void rule_timer(struct draft *draft);
void rule_tlb(struct draft *draft);
void rule_ipi(struct draft *draft);
void rule_reschedule_ipi(struct draft *draft);
void rule_nmi(struct draft *draft);
void rule_cpu_interrupt(struct draft *draft);
void rule_rcu(struct draft *draft);
void rule_softirq(struct draft *draft);
void rule_unexplained(struct draft *draft);
void rule_hypervisor(struct draft *draft);
void rule_slow_wakeup(struct draft *draft);
void rule_timer_slack(struct draft *draft);
void rule_deep_idle(struct draft *draft);
void rule_interrupts_off(struct draft *draft);
void rule_preemption(struct draft *draft);
void rule_preemption_model(struct draft *draft);
void rule_throttle(struct draft *draft);
void rule_fair_server(struct draft *draft);
void rule_lock(struct draft *draft);
void rule_inversion(struct draft *draft);
void rule_io(struct draft *draft);
void rule_reclaim(struct draft *draft);
void rule_kernel_lock(struct draft *draft);
void rule_long_call(struct draft *draft);
void rule_deep_sleep(struct draft *draft);
void rule_page_faults(struct draft *draft);
void rule_sibling(struct draft *draft);
void rule_heat(struct draft *draft);
void rule_power(struct draft *draft);
void rule_frequency(struct draft *draft);
void rule_memory_stalls(struct draft *draft);
void rule_cache(struct draft *draft);

/* Adds the candidate's longest stall to the evidence, if it has one. True if it had a stack. */
bool rule_describe_stall(struct draft *draft);

/* Whether the fair server let `link`'s thread run ahead of a wake-up, as far as that can be seen.
 */
bool rule_is_served_turn(const struct noise_result *noise, const struct noise_gap *wakeup,
			 const struct noise_link *link);

/* These rules find their own candidates, which are not among a CPU's causes. 0 or -ENOMEM. */

/* Adds the gaps of one CPU in which the fair server may have let an ordinary thread run. */
int rule_find_fair_server(struct candidate_list *list, const struct diagnose_context *context,
			  const struct noise_cpu *cpu);
/* Adds the steps of the wake-ups of sleeping probes and of watched threads. */
int rule_find_wakeups(struct candidate_list *list, const struct noise_result *noise);
/* Adds the watched threads' stalls. Call it last, as it also credits earlier candidates. */
int rule_find_stalls(struct candidate_list *list, const struct noise_result *noise);
/* Adds page faults, and the signs that something slowed the workload without taking its CPU. */
int rule_find_contention(struct candidate_list *list, const struct noise_result *noise);
