/*
 * The remedies that several rules, or a rule and a check of the audit, have in common. Each adds
 * its sentences and its actions for the draft's CPUs, or says why nothing can be done.
 */
#pragma once

#include "diagnose/draft.h"
#include "host/cmdline.h"
#include "host/irqbalance.h"

/* boot.c */
/* Advises the boot options that give the plan's CPUs that isolation. */
void advise_boot_option(struct draft *draft, enum cmdline_isolation isolation);
/* Advises ending load balancing. False, with nothing written, if that is done or is pointless. */
bool advise_isolation(struct draft *draft);
void advise_nohz_full(struct draft *draft);
void advise_rcu_nocbs(struct draft *draft);
void advise_tsc_watchdog(struct draft *draft);
void advise_full_preemption(struct draft *draft);
void advise_skew_tick(struct draft *draft);

/* devices.c, kworker.c and timers.c */
void advise_device_irq(struct draft *draft, int irq, const char *name);
void advise_irqbalance(struct draft *draft, const struct irqbalance *daemon);
void advise_unbound_work(struct draft *draft);
/* False, with nothing written, if the interval is long already or cannot be read. */
bool advise_stat_interval(struct draft *draft);
void advise_watchdog(struct draft *draft);

/* interrupts.c and unexplained.c */
void advise_huge_pages(struct draft *draft);
void advise_nmi_watchdog(struct draft *draft);
void advise_idle_states(struct draft *draft);
void advise_idle_vcpu(struct draft *draft);
/* Whether the idle states are limited already. */
bool advise_are_idle_states_limited(const struct draft *draft);

/* realtime.c and contention.c */
/* False, with nothing written, if the limit is lifted already or cannot be read. */
bool advise_realtime_limit(struct draft *draft);
void advise_fair_server(struct draft *draft);
void advise_sibling(struct draft *draft);
void advise_governor(struct draft *draft);
/* For a timer whose armer is not known. `start_event` is the tracepoint that would show it. */
void advise_unknown_armer(struct draft *draft, const char *goal, const char *start_event);

/* origins.c */
/*
 * Advises on the thread or handler that armed, raised or queued most of the finding's time. False,
 * with nothing written, if `origin` is NULL, has less than half of that time, or cannot be placed.
 */
bool advise_origin(struct draft *draft, const struct cause_detail *origin);
