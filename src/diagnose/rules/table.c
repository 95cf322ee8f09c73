/* Gives each rule its function, and the id that its findings have in a result. */

#include "diagnose/rules/table.h"

#include <assert.h>

#include "diagnose/rules/rules.h"

static const struct {
	const char *finding_id; /* released, so it never changes; rules may share one */
	void (*write)(struct draft *draft);
} rules[RULES] = {
	[RULE_THREAD] = { "thread-on-core", rule_thread },
	[RULE_KERNEL_THREAD] = { "kernel-thread", rule_kernel_thread },
	[RULE_QUIETCORE] = { "own-footprint", rule_quietcore },
	[RULE_WORKLOAD_THREADS] = { "own-threads", rule_workload_threads },
	[RULE_KWORKER] = { "kworker", rule_kworker },
	[RULE_UNBOUND_KWORKER] = { "kworker", rule_unbound_kworker },
	[RULE_DEVICE_IRQ] = { "device-irq", rule_device_irq },
	[RULE_TICK] = { "tick", rule_tick },
	[RULE_UNNAMED_TIMERS] = { "tick", rule_unnamed_timers },
	[RULE_TIMER] = { "timer", rule_timer },
	[RULE_TLB] = { "tlb-shootdown", rule_tlb },
	[RULE_IPI] = { "ipi", rule_ipi },
	[RULE_RESCHEDULE_IPI] = { "ipi", rule_reschedule_ipi },
	[RULE_NMI] = { "nmi", rule_nmi },
	[RULE_CPU_INTERRUPT] = { "cpu-interrupt", rule_cpu_interrupt },
	[RULE_RCU] = { "rcu-callbacks", rule_rcu },
	[RULE_SOFTIRQ] = { "softirq", rule_softirq },
	[RULE_UNEXPLAINED] = { "firmware", rule_unexplained },
	[RULE_HYPERVISOR] = { "hypervisor", rule_hypervisor },
	[RULE_SLOW_WAKEUP] = { "slow-wakeup", rule_slow_wakeup },
	[RULE_TIMER_SLACK] = { "timer-slack", rule_timer_slack },
	[RULE_DEEP_IDLE] = { "deep-idle", rule_deep_idle },
	[RULE_INTERRUPTS_OFF] = { "interrupts-off", rule_interrupts_off },
	[RULE_PREEMPTION] = { "preemption-off", rule_preemption },
	[RULE_PREEMPTION_MODEL] = { "preemption-model", rule_preemption_model },
	[RULE_THROTTLE] = { "throttled", rule_throttle },
	[RULE_FAIR_SERVER] = { "fair-server", rule_fair_server },
	[RULE_LOCK] = { "lock-wait", rule_lock },
	[RULE_INVERSION] = { "priority-inversion", rule_inversion },
	[RULE_IO] = { "io-wait", rule_io },
	[RULE_RECLAIM] = { "reclaim", rule_reclaim },
	[RULE_KERNEL_LOCK] = { "kernel-lock", rule_kernel_lock },
	[RULE_LONG_CALL] = { "long-syscall", rule_long_call },
	[RULE_DEEP_SLEEP] = { "uninterruptible-sleep", rule_deep_sleep },
	[RULE_PAGE_FAULTS] = { "page-faults", rule_page_faults },
	[RULE_SIBLING] = { "busy-sibling", rule_sibling },
	[RULE_HEAT] = { "thermal-throttle", rule_heat },
	[RULE_POWER] = { "power-limit", rule_power },
	[RULE_FREQUENCY] = { "low-frequency", rule_frequency },
	[RULE_MEMORY_STALLS] = { "memory-stalls", rule_memory_stalls },
	[RULE_CACHE] = { "cache-hog", rule_cache },
};

void rule_apply(enum rule_id id, struct draft *draft)
{
	assert(id < RULES && rules[id].write);
	draft->id = rules[id].finding_id;
	rules[id].write(draft);
}
