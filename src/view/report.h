/*
 * The report of one run. It depends on the result alone, so a saved result shows what its run did.
 *
 * The HTML page is written from the same sections as the text, wherever a section is only
 * paragraphs. Those functions are marked "for both".
 */
#pragma once

#include "result/rank.h"
#include "result/run.h"
#include "view/page.h"

/* How many CPUs get a section of their own, and how many findings come before a cut. */
#define REPORT_FEATURED_CPUS 4
#define REPORT_SHOWN_FINDINGS 6
#define REPORT_SHOWN_INTERRUPTS 8

/* The cells of a table's row after its name. They are our own text. */
struct report_row {
	char cells[6][32];
};

/* The whole report as text: the verdict, what to do, and then the details. */
int report_write(struct page *page, const struct result *result, struct error *err);

/* report_verdict.c and report_summary.c, for both. */

/* The verdict, if a limit was given, and the main loss in one sentence. */
void report_write_verdict(struct page *page, const struct result *result, const struct rank *rank);
/* Where and how the run measured, and what makes its numbers less than complete. */
void report_write_conditions(struct page *page, const struct result *result);
/* The pinned and real-time threads that had to wait for the busy loop. It may write nothing. */
void report_write_delayed_threads(struct page *page, const struct noise_loop *loop);
/* What this machine cannot measure, and the run's notes. It may write nothing. */
void report_write_notes(struct page *page, const struct result *result);

/* report_cpu.c */

/* The text section of one measured CPU. */
void report_write_cpu(struct page *page, const struct result *result, const struct noise_cpu *cpu);
/* For both: "99.9% available", or "35 us late on average". */
struct page_label report_label_typical(const struct noise_cpu *cpu);
/* For both: how the CPU was measured, its contention, and what is missing from its numbers. */
void report_write_cpu_conditions(struct page *page, const struct noise_cpu *cpu);
/* For both: the remarks below a cause's row. */
void report_write_cause_remarks(struct page *page, const struct noise_cpu *cpu,
				const struct cause *cause);
/* For both: the remark below the table of causes. */
void report_write_causes_remark(struct page *page, const struct noise_cpu *cpu);
/* For both: that only the first `shown` of the CPU's worst gaps are listed, if there are more. */
void report_write_more_gaps(struct page *page, const struct noise_cpu *cpu, size_t shown);
/* For both: that the counts from /proc are missing, or that only `shown` of them are listed. */
void report_write_interrupts_remark(struct page *page, const struct noise_cpu *cpu, size_t shown);
/* One row of those counts: "LOC Local timer interrupts", "softirq TIMER". */
struct page_label report_label_interrupt(const struct noise_count *row);
/* One link of a gap's chain: "thread backup (pid 4711), woken by local_timer". */
void report_add_link(struct buf *out, const struct noise_link *link);

/* For both: a remark on how much of a gap was steal time. It may write nothing. */
void report_write_gap_steal(struct page *page, const struct noise_gap *gap);

/* report_stacks.c, for both. Each may write nothing. */

/* A line for each of a leading cause's main stacks, with its share of the cause's time. */
void report_write_cause_stacks(struct page *page, const struct noise_cpu *cpu,
			       const struct cause *cause);
/* How to read those lines. */
void report_write_stacks_remark(struct page *page, const struct noise_cpu *cpu);
/* The trains and the steal time in `cause`, which is the CPU's unexplained time. */
void report_write_unexplained_parts(struct page *page, const struct noise_cpu *cpu,
				    const struct cause *cause);
/* The code of a link's cause and of its origin, if the link is a large part of its gap. */
void report_write_link_stacks(struct page *page, const struct noise_result *noise,
			      const struct noise_gap *gap, const struct noise_link *link);

/* "WORDS f <- g", and with --all every frame. `frames` may be NULL. */
void report_write_stack(struct page *page, const char *words, const struct frames *frames);

/* report_stalls.c. Each may write nothing. */

/* For both: the longest stall in a few sentences. False if there was none. */
bool report_write_stall_headline(struct page *page, const struct result *result);
/* For both: the longest stalls, each with its chain. */
void report_write_worst_stalls(struct page *page, const struct result *result);
/* The text table of the threads' stalls. */
void report_write_stalled_threads(struct page *page, const struct noise_workload *workload);
/* For both: below a thread's row in that table, where its time went. */
void report_write_thread_time(struct page *page, const struct noise_thread *thread);
/* The cells of that row: the CPU, the policy, the count, p50, p99 and the maximum. */
struct report_row report_stall_row_of(const struct noise_thread *thread);

/* report_wakeups.c. Each may write nothing. */

#define REPORT_WOKEN_HEADING "Wake-ups from timers"

/* For both: the longest wake-up of a probe, or of a watched thread. False if there is no such. */
bool report_write_cpu_wakeup_headline(struct page *page, const struct result *result,
				      const struct rank *rank);
bool report_write_thread_wakeup_headline(struct page *page, const struct result *result);
/* For both: the period, and how many wake-ups were missed or are not explained. */
void report_write_wakeup_counts(struct page *page, const struct noise_latency *latency,
				const char *lead);
/* The text table of the parts. A row has the average, p50, p99, p99.9, maximum and share. */
void report_write_parts(struct page *page, const struct noise_latency *latency);
struct report_row report_part_row_of(const struct noise_latency *latency,
				     const struct latency_part_sums *part);

/* The watched threads that slept on timers, with the longest wake-up first. */
struct report_woken {
	const struct noise_thread *threads[NOISE_THREAD_LIMIT];
	size_t count;
};
void report_list_woken_threads(const struct noise_workload *workload, struct report_woken *out);
/* Their text table. A row has the count, minimum, average, p99, p99.9 and maximum. */
void report_write_woken_threads(struct page *page, const struct result *result);
struct report_row report_wakeup_row_of(const struct noise_latency *latency);
/* For both: the remarks below a thread's row, and below a table of the first `shown` threads. */
void report_write_thread_wakeups(struct page *page, const struct result *result,
				 const struct noise_latency *latency);
void report_write_woken_remarks(struct page *page, const struct noise_workload *workload,
				const struct report_woken *woken, size_t shown);

/* report_events.c, for both: the kernel's events around a recorded spike. It may write nothing. */
void report_write_events(struct page *page, const struct result *result);

/* report_workload.c */

/* The text table of the watched threads. */
void report_write_threads(struct page *page, const struct noise_result *noise);
/* For both: the remarks below a table of the first `shown` watched threads. */
void report_write_thread_remarks(struct page *page, const struct noise_result *noise, size_t shown);
/* For both: whose a watched thread is, unless all have one owner, which a remark then names. */
void report_write_thread_owner(struct page *page, const struct noise_workload *workload,
			       const struct noise_thread *thread);
/* For both: the owner in words, or else the cgroup, or nothing. The root cgroup says nothing. */
void report_add_owner(struct buf *out, const struct owner *owner, const char *cgroup);
/* A CPU's contention in one line. It adds nothing if no value is known. */
void report_add_contention(struct buf *out, const struct noise_contention *contention);

/* report_time.c. All times are in the measured machine's time zone. */

/* The time `at_ns` into the run: with the date and the zone, or else with microseconds. */
struct page_label report_time(const struct result *result, uint64_t at_ns, bool with_date);
/* "2026-01-31 23:59:59.123456", in a zone with that offset. */
struct page_label report_date_and_time(uint64_t unix_ns, int utc_offset_s);
/* The start of a gap, by the wall clock of that moment if the result has it. */
struct page_label report_gap_time(const struct result *result, const struct noise_gap *gap);
/* The time `at_ns` into the run, with just enough digits for times that are `spacing_ns` apart. */
struct page_label report_short_time(const struct result *result, uint64_t at_ns,
				    uint64_t spacing_ns);
