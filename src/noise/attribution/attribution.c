/*
 * A state machine that follows what is on the CPU: a thread, and a stack of handlers on top of it.
 * Within a gap, the time up to each event is charged to the innermost of those.
 */

#include "noise/attribution/attribution.h"

#include "noise/attribution/gap_stats.h"
#include "noise/attribution/offcpu.h"
#include "noise/attribution/probe_wakeup.h"
#include "noise/attribution/steal.h"
#include "noise/attribution/untraced.h"
#include "result/owner_table.h"

/* An NMI in an IRQ in a softirq is three; the rest is for chained handlers. */
#define DEPTH_LIMIT 6

/* The engine's clock and the kernel's may differ by this much. */
#define CLOCK_TOLERANCE_NS 1000

/* The kernel traces each handler of an NMI. Those of one NMI follow each other this closely. */
#define NMI_HANDLERS_APART_NS 5000

/* A handler that is running. */
struct frame {
	struct accounting_span span;
	uint64_t since_ns;
	enum trace_ipi_channel channel;
};

struct attribution {
	uint64_t limit_ns; /* 0 if there is none */
	struct noise_cpu *out;
	struct noise_observer observer;
	struct accounting accounting;
	struct gap_stats stats;
	struct steal steal;
	uint64_t origin_ns, now_ns;
	uint64_t wall_offset_ns;  /* 0 if it is not known */
	uint64_t stacks_above_ns; /* 0 if no stacks are taken */
	bool has_stopped;

	/* What is on the CPU. */
	bool losing;	 /* events are being lost */
	bool blind;	 /* events were lost, and no later one has shown what is on the CPU */
	bool task_known; /* false before the first event */
	bool task_is_measuring;
	struct task_ids victim;	      /* the measuring thread that ran last */
	struct accounting_span *idle; /* what is charged if the CPU idles */
	uint64_t task_since_ns;
	struct accounting_span task;
	struct frame stack[DEPTH_LIMIT];
	size_t depth;
	bool just_left_device;
	struct accounting_span nmi; /* the latest, as its last handler left it */
	uint64_t nmi_end_ns, nmi_first_handler;
	struct offcpu_table offcpu;
	struct origins origins;

	/* The period and the gap. */
	bool measuring, in_gap;
	uint64_t measured_to_ns, gap_start_ns;
	uint64_t first_gap_ns; /* the start of the first gap since `measured_to_ns` */
	struct noise_period period;
	bool gap_has_entry;
	struct untraced untraced;
	struct accounting_span unexplained, unknown, throttle;
	struct probe_wakeup *wakeup; /* NULL unless the gaps are wake-ups */
};

struct attribution *attribution_new(struct noise_cpu *out, const struct noise_observer *observer)
{
	struct attribution *attribution = calloc(1, sizeof(*attribution));

	if (!attribution)
		return NULL;
	if (noise_cpu_times_wakeups(out)) {
		attribution->accounting.is_of_wakeups = true;
		attribution->wakeup = calloc(1, sizeof(*attribution->wakeup));
		if (!attribution->wakeup) {
			free(attribution);
			return NULL;
		}
	}
	attribution->out = out;
	if (observer)
		attribution->observer = *observer;
	attribution->accounting.causes = &out->causes;
	gap_stats_init(&attribution->stats, out);
	attribution->period.has_counts = true;
	attribution->unexplained.id = cause_id_of_kind(CAUSE_UNEXPLAINED);
	attribution->unknown.id = cause_id_of_kind(CAUSE_UNKNOWN);
	attribution->throttle.id = cause_id_of_kind(CAUSE_THROTTLE);
	attribution->idle = &attribution->throttle;
	attribution->untraced.accounting = &attribution->accounting;
	attribution->untraced.unexplained = &attribution->unexplained;
	return attribution;
}

void attribution_free(struct attribution *attribution)
{
	if (!attribution)
		return;
	gap_stats_free(&attribution->stats);
	free(attribution->wakeup);
	free(attribution);
}

void attribution_set_wall_clock(struct attribution *attribution, uint64_t offset_ns)
{
	attribution->wall_offset_ns = offset_ns;
}

void attribution_set_limit(struct attribution *attribution, uint64_t limit_ns)
{
	attribution->limit_ns = limit_ns;
}

void attribution_expect_stacks(struct attribution *attribution, uint64_t above_ns)
{
	attribution->stacks_above_ns = above_ns;
}

static struct accounting_span *innermost(struct attribution *attribution)
{
	return attribution->depth ? &attribution->stack[attribution->depth - 1].span : NULL;
}

/* The span that the present time is charged to. NULL while the measuring thread seems to run. */
static struct accounting_span *owner(struct attribution *attribution)
{
	if (attribution->blind)
		return &attribution->unknown;
	if (attribution->depth)
		return innermost(attribution);
	if (!attribution->task_known)
		return &attribution->unknown;
	if (attribution->task_is_measuring)
		return NULL;
	if (attribution->task.id.task.host_tid == 0)
		return attribution->idle;
	return &attribution->task;
}

/* When the running handler was entered; 0 if none runs. */
static uint64_t handler_since_ns(const struct attribution *attribution)
{
	return attribution->depth ? attribution->stack[attribution->depth - 1].since_ns : 0;
}

static struct wakeup_stretch stretch_of(const struct attribution *attribution,
					const struct accounting_span *holder)
{
	struct wakeup_stretch stretch = { attribution->now_ns, WAKEUP_HOLDER_THREAD };

	if (!holder)
		stretch.holder = WAKEUP_HOLDER_SLEEPER;
	else if (attribution->blind || (!attribution->depth && !attribution->task_known))
		stretch.holder = WAKEUP_HOLDER_UNKNOWN;
	else if (attribution->depth)
		return wakeup_stretch_of_handler(attribution->now_ns, &holder->id,
						 handler_since_ns(attribution));
	else if (holder == attribution->idle)
		stretch.holder = WAKEUP_HOLDER_IDLE;
	return stretch;
}

static void advance(struct attribution *attribution, uint64_t time_ns)
{
	if (time_ns <= attribution->now_ns)
		return;

	uint64_t ns = time_ns - attribution->now_ns;
	attribution->now_ns = time_ns;
	if (attribution->measuring && attribution->losing)
		attribution->period.has_counts = false;
	if (!attribution->in_gap)
		return;

	struct accounting_span *span = owner(attribution);
	if (attribution->wakeup) {
		struct wakeup_stretch stretch = stretch_of(attribution, span);

		probe_wakeup_charge(attribution->wakeup, &attribution->accounting, &stretch, span);
	} else if (span) {
		accounting_charge(&attribution->accounting, span, ns);
	} else {
		attribution->untraced.stretch_ns += ns;
	}
}

/* A span has ended. Within a gap, the untraced time that follows may be its exit. */
static void leave(struct attribution *attribution, const struct accounting_span *span,
		  bool has_no_exit)
{
	if (attribution->in_gap && !owner(attribution))
		untraced_set_last(&attribution->untraced, span, has_no_exit);
}

/* Makes sure that a span is counted, even if no time passes between its tracepoints. */
static void touch(struct attribution *attribution, struct accounting_span *span)
{
	if (attribution->in_gap && !attribution->blind)
		accounting_charge(&attribution->accounting, span, 0);
}

static void count_entry(struct attribution *attribution, uint64_t *counter)
{
	*counter += attribution->measuring;
	attribution->gap_has_entry = true;
}

/* Every NMI runs the same handlers in the same order, so the first of them starts a new one. */
static bool continues_nmi(const struct attribution *attribution, const struct trace_event *event)
{
	return event->cause.kind == CAUSE_NMI && event->function && attribution->nmi_end_ns &&
	       event->function != attribution->nmi_first_handler &&
	       attribution->now_ns - attribution->nmi_end_ns <= NMI_HANDLERS_APART_NS;
}

static void on_enter(struct attribution *attribution, const struct trace_event *event)
{
	enum cause_kind kind = event->cause.kind;
	struct accounting_span span = { .id = event->cause, .function = event->function };

	attribution->just_left_device = false;
	if (continues_nmi(attribution, event)) {
		span = attribution->nmi;
		accounting_span_set_function(&span, event->function);
	} else if (kind == CAUSE_NMI) {
		attribution->nmi_first_handler = event->function;
		count_entry(attribution, &attribution->period.nmis);
	} else {
		count_entry(attribution, kind == CAUSE_SOFTIRQ ? &attribution->period.softirqs
							       : &attribution->period.irqs);
	}
	origins_explain_handler(&attribution->origins, &span, event->channel, attribution->now_ns);
	/* A softirq interrupts no other handler, so any open handler has lost its exit event. */
	if (kind == CAUSE_SOFTIRQ)
		attribution->depth = 0;
	untraced_charge(&attribution->untraced, &span);
	touch(attribution, &span);
	if (event->has_no_exit)
		leave(attribution, &span, true);
	else if (attribution->depth < DEPTH_LIMIT)
		attribution->stack[attribution->depth++] =
			(struct frame){ span, attribution->now_ns, event->channel };
}

static void on_exit_event(struct attribution *attribution, const struct trace_event *event)
{
	for (size_t i = attribution->depth; i-- > 0;)
		if (attribution->stack[i].span.id.kind == event->cause.kind) {
			attribution->depth = i;
			if (event->cause.kind == CAUSE_NMI) {
				attribution->nmi = attribution->stack[i].span;
				attribution->nmi_end_ns = attribution->now_ns;
			}
			attribution->just_left_device = attribution->stack[i].span.id.is_device;
			leave(attribution, &attribution->stack[i].span, false);
			return;
		}
}

static void on_function(struct attribution *attribution, const struct trace_event *event)
{
	struct accounting_span *span = innermost(attribution);

	if (!span && event->scope == FUNCTION_OF_ANY && !attribution->task_is_measuring)
		span = &attribution->task;
	if (!span || (event->scope == FUNCTION_OF_IPI && span->id.kind != CAUSE_IPI))
		return;
	accounting_span_set_function(span, event->function);
	origins_explain_function(span, event);
}

static void on_sample(struct attribution *attribution, const struct trace_event *event)
{
	struct accounting_span *span = owner(attribution);
	struct accounting_sample sample = { SAMPLE_STACKLESS, event->stack };

	if (!attribution->in_gap || !span || !cause_id_is_specific(&span->id))
		return;
	if (event->stack)
		sample.kind = event->is_at_sleep ? SAMPLE_AT_SLEEP : SAMPLE_AT_WORK;
	accounting_add_sample(&attribution->accounting, span, sample);
}

/* A source may send no sample at all for a run that the ticks have missed. */
static void note_if_unsampled(struct attribution *attribution)
{
	struct accounting_span *span = &attribution->task;

	if (attribution->in_gap && attribution->stacks_above_ns &&
	    span->run_ns >= attribution->stacks_above_ns)
		accounting_add_sample(&attribution->accounting, span,
				      (struct accounting_sample){ SAMPLE_STACKLESS });
}

static void switch_out(struct attribution *attribution, enum trace_task_state state)
{
	if (attribution->task_is_measuring)
		attribution->idle =
			state == TASK_PREEMPTED ? &attribution->throttle : &attribution->unknown;
	if (attribution->task.id.task.host_tid == 0)
		return;

	struct offcpu_thread *thread = offcpu_table_get(
		&attribution->offcpu, attribution->task.id.task.host_tid, attribution->now_ns);
	thread->was_preempted = state == TASK_PREEMPTED;
	thread->in_softirq =
		attribution->depth && attribution->stack[0].span.id.kind == CAUSE_SOFTIRQ;
	thread->softirq = attribution->stack[0].span;
	thread->span = attribution->task;
	if (state == TASK_IDLE || state == TASK_ENDED)
		accounting_span_set_function(&thread->span, 0);
}

static void switch_in(struct attribution *attribution, const struct trace_event *event)
{
	attribution->depth = 0;
	attribution->task = (struct accounting_span){ .id = event->cause };
	attribution->task_is_measuring = event->is_to_measuring;
	attribution->task_since_ns = attribution->now_ns;
	if (event->cause.task.host_tid == 0)
		return;

	struct offcpu_thread *thread = offcpu_table_get(
		&attribution->offcpu, event->cause.task.host_tid, attribution->now_ns);
	if (thread->was_preempted) {
		attribution->task = thread->span;
	} else {
		accounting_span_resume_function(&attribution->task, &thread->span);
		attribution->task.origin = thread->waker;
	}
	if (thread->in_softirq)
		attribution->stack[attribution->depth++] =
			(struct frame){ thread->softirq, attribution->now_ns, IPI_NO_CHANNEL };
	*thread = (struct offcpu_thread){ 0 };
}

static void on_switch(struct attribution *attribution, const struct trace_event *event)
{
	note_if_unsampled(attribution);

	struct accounting_span before = attribution->task;
	bool left_thread = !attribution->task_is_measuring && before.id.task.host_tid != 0;

	if (attribution->blind)
		attribution->depth = 0;
	switch_out(attribution, event->state);
	switch_in(attribution, event);
	attribution->blind = attribution->losing;
	if (attribution->task_is_measuring) {
		leave(attribution, left_thread ? &before : &attribution->throttle, false);
	} else {
		count_entry(attribution, &attribution->period.threads);
		untraced_charge(&attribution->untraced, attribution->task.id.task.host_tid
								? &attribution->task
								: owner(attribution));
	}
	if (!left_thread || event->state != TASK_ENDED)
		return;
	if (!attribution->task_is_measuring ||
	    !untraced_defer_thread_end(&attribution->untraced, &before.id))
		cause_table_end_thread(&attribution->out->causes, &before.id);
}

/* The handler that is running on this CPU, or NULL if there is none or it is not known. */
static const struct accounting_span *acting_handler(struct attribution *attribution,
						    const struct trace_event *event)
{
	if (attribution->blind)
		return NULL;
	if (attribution->depth)
		return innermost(attribution);
	/* An IRQ wakes its thread just after its handler, whose frame is still there. */
	return event->in_interrupt && attribution->just_left_device ? &attribution->stack[0].span
								    : NULL;
}

static struct offcpu_thread *woken_thread(struct attribution *attribution,
					  const struct trace_event *event)
{
	return offcpu_table_get(&attribution->offcpu, event->cause.task.host_tid,
				attribution->now_ns);
}

static void on_wakeup(struct attribution *attribution, const struct trace_event *event)
{
	struct offcpu_thread *thread = woken_thread(attribution, event);
	const struct accounting_span *handler = acting_handler(attribution, event);
	bool is_in_call = event->is_local && attribution->depth &&
			  attribution->stack[attribution->depth - 1].channel == IPI_CALL;

	thread->waker =
		origins_find_waker(&thread->waking, event, handler,
				   is_in_call ? innermost(attribution) : NULL, attribution->now_ns);
	thread->was_preempted = false;
}

/* Every local event shows the running thread, and may know more of it than the switch did. */
static void learn_task(struct attribution *attribution, const struct trace_task *task,
		       uint64_t time_ns)
{
	struct cause_id *id = &attribution->task.id;

	if (!attribution->task_known || id->task.host_tid != task->ids.host_tid) {
		if (attribution->task_known &&
		    !(attribution->task_is_measuring && task->is_measuring)) {
			advance(attribution, time_ns);
			untraced_charge(&attribution->untraced, NULL);
		}
		attribution->task = (struct accounting_span){ .id = { .kind = CAUSE_THREAD,
								      .task = task->ids } };
		attribution->task_known = true;
	}
	if (task->ids.tid) {
		id->task = task->ids;
		id->is_quietcore = task->is_quietcore;
	}
	if (task->name[0])
		STR_COPY(id->name, task->name);
	id->is_workload = task->is_workload;
	attribution->task_is_measuring = task->is_measuring;
	if (task->is_measuring)
		attribution->victim = id->task;
}

/* A clock read proves that the measuring thread is running, with nothing on top of it. */
static void resync(struct attribution *attribution)
{
	bool was_blind = attribution->blind;

	attribution->blind = attribution->losing;
	if (attribution->depth &&
	    (was_blind ||
	     attribution->now_ns - attribution->stack[0].since_ns > CLOCK_TOLERANCE_NS))
		attribution->depth = 0;
	if (!was_blind && attribution->task_known &&
	    (attribution->task_is_measuring ||
	     attribution->now_ns - attribution->task_since_ns <= CLOCK_TOLERANCE_NS))
		return;
	attribution->task =
		(struct accounting_span){ .id = { .kind = CAUSE_THREAD, .task.host_tid = -1 } };
	attribution->task_known = attribution->task_is_measuring = true;
}

static void on_role(struct attribution *attribution, const struct trace_event *event)
{
	learn_task(attribution, &event->task, attribution->now_ns);
	if (attribution->blind)
		attribution->depth = 0;
	attribution->blind = attribution->losing;
	attribution->idle = event->cause.kind == CAUSE_THROTTLE ? &attribution->throttle
								: &attribution->unexplained;
}

static void begin_gap(struct attribution *attribution, const struct trace_event *event)
{
	if (!attribution->measuring || attribution->in_gap)
		return;
	if (attribution->wakeup)
		probe_wakeup_begin(attribution->wakeup, attribution->now_ns, event->timer.slack_ns);
	else if (!event->is_cut)
		resync(attribution);
	attribution->in_gap = true;
	attribution->gap_start_ns = attribution->now_ns;
	attribution->first_gap_ns = MIN(attribution->first_gap_ns, attribution->now_ns);
	attribution->gap_has_entry = owner(attribution) != NULL;
	accounting_open_gap(&attribution->accounting);
}

static void count_runtime(struct attribution *attribution)
{
	if (attribution->measuring) {
		gap_stats_add_runtime(&attribution->stats,
				      attribution->measured_to_ns - attribution->origin_ns,
				      attribution->now_ns - attribution->measured_to_ns);
		attribution->period.runtime_ns += attribution->now_ns - attribution->measured_to_ns;
	}
	attribution->measured_to_ns = attribution->now_ns;
	attribution->first_gap_ns = UINT64_MAX;
}

static void end_period(struct attribution *attribution)
{
	count_runtime(attribution);
	if (attribution->period.runtime_ns && attribution->observer.on_period &&
	    attribution->observer.on_period(attribution->observer.context, attribution->out->cpu,
					    &attribution->period))
		attribution->has_stopped = true;
	attribution->period = (struct noise_period){ .has_counts = true };
}

static void end_gap(struct attribution *attribution)
{
	if (!attribution->in_gap)
		return;
	untraced_finish(&attribution->untraced);
	attribution->in_gap = false;

	struct noise_gap gap = {
		.at_ns = attribution->gap_start_ns - attribution->origin_ns,
		.duration_ns = attribution->now_ns - attribution->gap_start_ns,
		.chain = attribution->accounting.chain,
		.chain_count = attribution->accounting.chain_count,
		.unix_ns = attribution->wall_offset_ns
				   ? attribution->gap_start_ns + attribution->wall_offset_ns
				   : 0,
		.victim_cgroup_id =
			owner_table_cgroup_id(attribution->out->causes.owner_table,
					      &(struct cause_id){ .task = attribution->victim }),
	};
	if (attribution->wakeup)
		gap.wakeup = probe_wakeup_result(attribution->wakeup);
	steal_add_gap(&attribution->steal, &gap, attribution->out);
	gap_stats_add_gap(&attribution->stats, &gap);
	if (attribution->limit_ns && gap.duration_ns > attribution->limit_ns && gap.chain_count)
		cause_table_add_excess(&attribution->out->causes, &noise_gap_leader(&gap)->id,
				       gap.duration_ns - attribution->limit_ns);
	attribution->period.noise_ns += gap.duration_ns;
	attribution->period.max_ns = MAX(attribution->period.max_ns, gap.duration_ns);
	attribution->period.hardware += !attribution->gap_has_entry;
	if (attribution->observer.on_gap &&
	    attribution->observer.on_gap(attribution->observer.context, attribution->out->cpu,
					 &gap)) {
		end_period(attribution);
		attribution->has_stopped = true;
	}
}

void attribution_feed(struct attribution *attribution, const struct trace_event *event)
{
	if (attribution->has_stopped)
		return;
	if (attribution->observer.on_event)
		attribution->observer.on_event(attribution->observer.context, attribution->out->cpu,
					       event);
	if (attribution->wakeup)
		probe_wakeup_preview(attribution->wakeup, event);
	if (trace_event_traits_of(event->type)->shows_task)
		learn_task(attribution, &event->task, event->time_ns);
	/* The sleeper has run, but no switch to it was seen. So events are missing unannounced. */
	if (attribution->wakeup && event->type == TRACE_GAP_END && event->is_read &&
	    !attribution->depth && owner(attribution) && !attribution->wakeup->split.has_switched)
		attribution->blind = true;
	advance(attribution, event->time_ns);
	if (attribution->wakeup && attribution->in_gap)
		probe_wakeup_feed(attribution->wakeup, event, handler_since_ns(attribution));
	switch (event->type) {
	case TRACE_RUN_START:
		attribution->origin_ns = attribution->now_ns;
		break;
	case TRACE_MEASURE_ON:
	case TRACE_MEASURE_OFF:
		end_gap(attribution);
		count_runtime(attribution);
		attribution->measuring = event->type == TRACE_MEASURE_ON;
		break;
	case TRACE_PERIOD_END:
		if (event->runtime_ns &&
		    attribution->now_ns - attribution->measured_to_ns > event->runtime_ns)
			attribution->measured_to_ns = MIN(attribution->now_ns - event->runtime_ns,
							  attribution->first_gap_ns);
		end_period(attribution);
		break;
	case TRACE_GAP_BEGIN:
		begin_gap(attribution, event);
		break;
	case TRACE_GAP_END:
		end_gap(attribution);
		break;
	case TRACE_ROLE:
		on_role(attribution, event);
		break;
	case TRACE_ENTER:
		on_enter(attribution, event);
		break;
	case TRACE_EXIT:
		on_exit_event(attribution, event);
		break;
	case TRACE_SWITCH:
		on_switch(attribution, event);
		break;
	case TRACE_FUNCTION:
		on_function(attribution, event);
		break;
	case TRACE_SAMPLE:
		on_sample(attribution, event);
		break;
	case TRACE_SOFTIRQ_RAISE:
		origins_note_raise(&attribution->origins, event, acting_handler(attribution, event),
				   attribution->task.id.name, attribution->now_ns);
		break;
	case TRACE_TICK_STOP:
		origins_note_tick_stop(&attribution->origins, event->tick_dependencies,
				       attribution->now_ns);
		break;
	case TRACE_STEAL:
		steal_add_reading(&attribution->steal, attribution->now_ns - attribution->origin_ns,
				  event->runtime_ns, attribution->in_gap, attribution->out);
		break;
	case TRACE_LOST_BEGIN:
		untraced_finish(&attribution->untraced);
		attribution->losing = attribution->blind = true;
		attribution->offcpu = (struct offcpu_table){ 0 };
		attribution->origins = (struct origins){ 0 };
		break;
	case TRACE_LOST_END:
		attribution->losing = false;
		break;
	case TRACE_WAKING:
		origins_pending_note(&woken_thread(attribution, event)->waking, event,
				     acting_handler(attribution, event), attribution->now_ns);
		break;
	case TRACE_WAKEUP:
		on_wakeup(attribution, event);
		break;
	case TRACE_IPI_SENT:
		origins_pending_note(&attribution->origins.senders[event->channel], event,
				     acting_handler(attribution, event), attribution->now_ns);
		break;
	default:
		break;
	}
}

bool attribution_has_stopped(const struct attribution *attribution)
{
	return attribution->has_stopped;
}

struct attribution_snapshot attribution_snapshot(struct attribution *attribution, uint64_t until_ns)
{
	const struct accounting_span *holder = owner(attribution);

	until_ns = MAX(until_ns, attribution->now_ns);
	return (struct attribution_snapshot){
		.at_ns = attribution->origin_ns ? until_ns - attribution->origin_ns : 0,
		.runtime_ns = attribution->out->runtime_ns +
			      (attribution->measuring ? until_ns - attribution->measured_to_ns : 0),
		.open_gap_ns = attribution->in_gap ? until_ns - attribution->gap_start_ns : 0,
		.holder = holder ? holder->id : attribution->unexplained.id,
	};
}

int attribution_finish(struct attribution *attribution, uint64_t end_ns)
{
	attribution_feed(attribution,
			 &(struct trace_event){ .type = TRACE_MEASURE_OFF, .time_ns = end_ns });
	attribution_feed(attribution,
			 &(struct trace_event){ .type = TRACE_PERIOD_END, .time_ns = end_ns });
	attribution->out->causes.fork_table = NULL;

	int rc = cause_table_rank(&attribution->out->causes);
	attribution->out->causes.owner_table = NULL;
	if (rc < 0)
		return rc;
	return gap_stats_finish(&attribution->stats, end_ns - MIN(end_ns, attribution->origin_ns));
}
