/* The functions of the audit's rules. To add one, declare it here and give it a row in audit.c. */
#pragma once

#include "diagnose/audit/inspection.h"

/* settings.c */
void audit_isolcpus(struct audit_inspection *inspection);
void audit_nohz_full(struct audit_inspection *inspection);
void audit_rcu_nocbs(struct audit_inspection *inspection);
void audit_sibling(struct audit_inspection *inspection);
void audit_governor(struct audit_inspection *inspection);
void audit_idle_states(struct audit_inspection *inspection);
void audit_watchdog(struct audit_inspection *inspection);
void audit_nmi_watchdog(struct audit_inspection *inspection);
void audit_realtime_limit(struct audit_inspection *inspection);
void audit_huge_pages(struct audit_inspection *inspection);
void audit_numa_balancing(struct audit_inspection *inspection);
void audit_clock_source(struct audit_inspection *inspection);
void audit_stat_interval(struct audit_inspection *inspection);
void audit_machine_check_poll(struct audit_inspection *inspection);
void audit_ksm(struct audit_inspection *inspection);
void audit_skew_tick(struct audit_inspection *inspection);

/* irqs.c */
void audit_irqs(struct audit_inspection *inspection);
void audit_default_irq_affinity(struct audit_inspection *inspection);
void audit_managed_irqs(struct audit_inspection *inspection);
void audit_irqbalance(struct audit_inspection *inspection);

/* placement.c */
void audit_cpusets(struct audit_inspection *inspection);
void audit_workqueues(struct audit_inspection *inspection);
void audit_threads(struct audit_inspection *inspection);

/* program.c; these run only for `check -p` */
void audit_program_pins(struct audit_inspection *inspection);
void audit_program_policy(struct audit_inspection *inspection);
void audit_program_memory_lock(struct audit_inspection *inspection);
void audit_program_timer_slack(struct audit_inspection *inspection);
void audit_program_memory_node(struct audit_inspection *inspection);
void audit_program_quota(struct audit_inspection *inspection);
