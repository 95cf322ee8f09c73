/* The ids of the diagnosis's rules. Each has a row in rules/table.c. */
#pragma once

enum rule_id {
	/* threads.c and kworker.c */
	RULE_THREAD,
	RULE_KERNEL_THREAD,
	RULE_QUIETCORE,
	RULE_WORKLOAD_THREADS,
	RULE_KWORKER,
	RULE_UNBOUND_KWORKER,
	/* devices.c and timers.c */
	RULE_DEVICE_IRQ,
	RULE_TICK,
	RULE_UNNAMED_TIMERS, /* the tick and other timers, if their functions were not traced */
	RULE_TIMER,
	/* interrupts.c */
	RULE_TLB,
	RULE_IPI,
	RULE_RESCHEDULE_IPI,
	RULE_NMI,
	RULE_CPU_INTERRUPT,
	RULE_RCU,
	RULE_SOFTIRQ,
	/* unexplained.c */
	RULE_UNEXPLAINED,
	RULE_HYPERVISOR,
	RULE_SLOW_WAKEUP,
	/* wakeups.c */
	RULE_TIMER_SLACK,
	RULE_DEEP_IDLE,
	RULE_INTERRUPTS_OFF,
	RULE_PREEMPTION,
	RULE_PREEMPTION_MODEL,
	/* realtime.c */
	RULE_THROTTLE,
	RULE_FAIR_SERVER,
	/* stalls.c */
	RULE_LOCK,
	RULE_INVERSION,
	RULE_IO,
	RULE_RECLAIM,
	RULE_KERNEL_LOCK,
	RULE_LONG_CALL,
	RULE_DEEP_SLEEP,
	/* contention.c */
	RULE_PAGE_FAULTS,
	RULE_SIBLING,
	RULE_HEAT,
	RULE_POWER,
	RULE_FREQUENCY,
	RULE_MEMORY_STALLS,
	RULE_CACHE,
	RULES,
};
