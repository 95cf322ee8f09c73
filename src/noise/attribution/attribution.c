#include "noise/attribution/attribution.h"

#include "noise/attribution/entry_cost.h"
#include "noise/attribution/gap_stats.h"
#include "noise/attribution/offcpu.h"

/* An NMI in an IRQ in a softirq is three; the rest is for chained handlers. */
#define DEPTH_LIMIT 6

/* The engine's clock and the kernel's may differ by this much. */
#define CLOCK_TOLERANCE_NS 1000

/* The kernel traces each handler of an NMI. Those of one NMI follow each other this closely. */
#define NMI_HANDLERS_APART_NS 5000

/* Where in a gap an untraced stretch lies. Each place has its own usual cost. */
enum side {
	SIDE_LEADING,
	SIDE_BETWEEN,
	SIDE_TRAILING,
	SIDES
};

struct frame {
	struct accounting_span span;
	uint64_t since_ns;
	enum trace_ipi_channel channel;
};

struct attribution {
	struct noise_cpu *out;
	struct noise_observer observer;
	struct accounting accounting;
	struct gap_stats stats;
	uint64_t origin_ns, now_ns;
	uint64_t wall_offset_ns; /* 0 if it is not known */
	bool has_stopped;

	/* What is on the CPU. */
	bool losing;	 /* events are being lost */
	bool blind;	 /* and since then nothing has shown what is on the CPU */
	bool task_known; /* false before the first event */
	bool task_is_measuring;
	struct accounting_span *idle; /* whose time it is if the CPU idles */
	uint64_t task_since_ns;
	struct accounting_span task;
	struct frame stack[DEPTH_LIMIT];
	size_t depth;
	bool just_left_device;
	struct accounting_span nmi; /* the latest, as its last handler left it */
	uint64_t nmi_end_ns, nmi_first_handler;
	struct offcpu_table offcpu;
	struct offcpu_origin senders[IPI_CHANNELS];

	/* The period and the gap. */
	bool measuring, in_gap;
	uint64_t measured_to_ns, gap_start_ns;
	uint64_t first_gap_ns; /* the start of the first gap since `measured_to_ns` */
	struct noise_period period;
	bool gap_has_entry;
	uint64_t stretch_ns; /* untraced time since the last activity, not yet charged */
	bool has_last, last_has_no_exit, last_has_ended;
	struct accounting_span last; /* owns the stretch that follows it */
	struct accounting_span unexplained, unknown, throttle;
	struct entry_cost edges[CAUSE_NMI + 1][SIDES];
};

struct attribution *attribution_new(struct noise_cpu *out, const struct noise_observer *observer)
{
	struct attribution *a = calloc(1, sizeof(*a));

	if (!a)
		return NULL;
	a->out = out;
	if (observer)
		a->observer = *observer;
	a->accounting.causes = &out->causes;
	gap_stats_init(&a->stats, out);
	a->period.has_counts = true;
	a->unexplained.id = cause_id_of_kind(CAUSE_UNEXPLAINED);
	a->unknown.id = cause_id_of_kind(CAUSE_UNKNOWN);
	a->throttle.id = cause_id_of_kind(CAUSE_THROTTLE);
	a->idle = &a->throttle;
	return a;
}

void attribution_free(struct attribution *attribution)
{
	free(attribution);
}

void attribution_set_wall_clock(struct attribution *attribution, uint64_t offset_ns)
{
	attribution->wall_offset_ns = offset_ns;
}

static struct accounting_span *innermost(struct attribution *a)
{
	return a->depth ? &a->stack[a->depth - 1].span : NULL;
}

/* Whose time it is now. NULL while the measuring thread seems to be running. */
static struct accounting_span *owner(struct attribution *a)
{
	if (a->blind)
		return &a->unknown;
	if (a->depth)
		return innermost(a);
	if (!a->task_known)
		return &a->unknown;
	if (a->task_is_measuring)
		return NULL;
	if (a->task.id.task.host_tid == 0)
		return a->idle;
	return &a->task;
}

static void advance(struct attribution *a, uint64_t time_ns)
{
	if (time_ns <= a->now_ns)
		return;

	uint64_t ns = time_ns - a->now_ns;
	a->now_ns = time_ns;
	if (a->measuring && a->losing)
		a->period.has_counts = false;
	if (!a->in_gap)
		return;

	struct accounting_span *span = owner(a);
	if (span)
		accounting_charge(&a->accounting, span, ns);
	else
		a->stretch_ns += ns;
}

/*
 * Charges the untraced stretch: to `next`, as its entry, or without one to the last activity, as
 * its exit. What is too long for that is unexplained.
 */
static void settle(struct attribution *a, struct accounting_span *next)
{
	uint64_t stretch_ns = a->stretch_ns, claim = 0;
	bool follows_last =
		a->has_last && (!next || a->last_has_no_exit || next->id.kind == CAUSE_SOFTIRQ);
	struct accounting_span *claimant = follows_last ? &a->last : next;
	enum side side = !a->has_last ? SIDE_LEADING : next ? SIDE_BETWEEN : SIDE_TRAILING;

	a->stretch_ns = 0;
	if (!stretch_ns)
		return;
	if (follows_last && a->last_has_no_exit)
		claim = stretch_ns;
	else if (claimant)
		claim = entry_cost_estimate(&a->edges[MIN(claimant->id.kind, CAUSE_NMI)][side],
					    stretch_ns);
	if (claim < stretch_ns)
		accounting_charge(&a->accounting, &a->unexplained, stretch_ns - claim);
	if (claim)
		accounting_charge(&a->accounting, claimant, claim);
}

static void forget_last(struct attribution *a)
{
	if (a->last_has_ended)
		cause_table_end_thread(&a->out->causes, &a->last.id);
	a->has_last = a->last_has_ended = false;
}

/* Notes that the CPU is going back to the measuring thread from `activity`. */
static void leave(struct attribution *a, const struct accounting_span *span, bool has_no_exit)
{
	if (!a->in_gap || owner(a))
		return;
	/* The way out of a softirq is the way out of the interrupt that ran it. */
	if (span->id.kind == CAUSE_SOFTIRQ && a->has_last) {
		a->last_has_no_exit = false;
		return;
	}
	forget_last(a);
	a->last = *span;
	a->has_last = true;
	a->last_has_no_exit = has_no_exit;
}

/* Makes sure that an activity is counted, even if it takes no time between its tracepoints. */
static void touch(struct attribution *a, struct accounting_span *span)
{
	if (a->in_gap && !a->blind)
		accounting_charge(&a->accounting, span, 0);
}

static void count_entry(struct attribution *a, uint64_t *counter)
{
	*counter += a->measuring;
	a->gap_has_entry = true;
}

/* Every NMI runs the same handlers in the same order, so the first of them starts a new one. */
static bool continues_nmi(const struct attribution *a, const struct noise_event *event)
{
	return event->cause.kind == CAUSE_NMI && event->function && a->nmi_end_ns &&
	       event->function != a->nmi_first_handler &&
	       a->now_ns - a->nmi_end_ns <= NMI_HANDLERS_APART_NS;
}

static void on_enter(struct attribution *a, const struct noise_event *event)
{
	enum cause_kind kind = event->cause.kind;
	struct accounting_span span = { .id = event->cause, .function = event->function };

	a->just_left_device = false;
	if (continues_nmi(a, event)) {
		span = a->nmi;
		accounting_span_set_function(&span, event->function);
	} else if (kind == CAUSE_NMI) {
		a->nmi_first_handler = event->function;
		count_entry(a, &a->period.nmis);
	} else {
		count_entry(a, kind == CAUSE_SOFTIRQ ? &a->period.softirqs : &a->period.irqs);
	}
	if (event->channel != IPI_NO_CHANNEL)
		STR_COPY(span.origin, offcpu_origin_take(&a->senders[event->channel], a->now_ns));
	/* A softirq nests in nothing, so whatever is still open has lost its exit. */
	if (kind == CAUSE_SOFTIRQ)
		a->depth = 0;
	settle(a, &span);
	touch(a, &span);
	if (event->has_no_exit)
		leave(a, &span, true);
	else if (a->depth < DEPTH_LIMIT)
		a->stack[a->depth++] = (struct frame){ span, a->now_ns, event->channel };
}

static void on_exit_event(struct attribution *a, const struct noise_event *event)
{
	for (size_t i = a->depth; i-- > 0;)
		if (a->stack[i].span.id.kind == event->cause.kind) {
			a->depth = i;
			if (event->cause.kind == CAUSE_NMI) {
				a->nmi = a->stack[i].span;
				a->nmi_end_ns = a->now_ns;
			}
			a->just_left_device = a->stack[i].span.id.is_device;
			leave(a, &a->stack[i].span, false);
			return;
		}
}

static void on_function(struct attribution *a, const struct noise_event *event)
{
	struct accounting_span *span = innermost(a);

	if (!span && event->scope == FUNCTION_OF_ANY && !a->task_is_measuring)
		span = &a->task;
	if (!span || (event->scope == FUNCTION_OF_IPI && span->id.kind != CAUSE_IPI))
		return;
	accounting_span_set_function(span, event->function);
}

static void switch_out(struct attribution *a, enum trace_task_state state)
{
	if (a->task_is_measuring)
		a->idle = state == TASK_PREEMPTED ? &a->throttle : &a->unknown;
	if (a->task.id.task.host_tid == 0)
		return;

	struct offcpu_thread *thread =
		offcpu_table_get(&a->offcpu, a->task.id.task.host_tid, a->now_ns);
	thread->was_preempted = state == TASK_PREEMPTED;
	thread->in_softirq = a->depth && a->stack[0].span.id.kind == CAUSE_SOFTIRQ;
	thread->softirq = a->stack[0].span;
	thread->span = a->task;
	if (state == TASK_IDLE || state == TASK_ENDED)
		thread->span.function = 0;
}

static void switch_in(struct attribution *a, const struct noise_event *event)
{
	a->depth = 0;
	a->task = (struct accounting_span){ .id = event->cause };
	a->task_is_measuring = event->is_to_measuring;
	a->task_since_ns = a->now_ns;
	if (event->cause.task.host_tid == 0)
		return;

	struct offcpu_thread *thread =
		offcpu_table_get(&a->offcpu, event->cause.task.host_tid, a->now_ns);
	if (thread->was_preempted) {
		a->task = thread->span;
	} else {
		a->task.function = thread->span.function;
		a->task.function_counted = true;
		STR_COPY(a->task.origin, thread->waker);
	}
	if (thread->in_softirq)
		a->stack[a->depth++] = (struct frame){ thread->softirq, a->now_ns, IPI_NO_CHANNEL };
	*thread = (struct offcpu_thread){ 0 };
}

static void on_switch(struct attribution *a, const struct noise_event *event)
{
	struct accounting_span before = a->task;
	bool left_thread = !a->task_is_measuring && before.id.task.host_tid != 0;

	if (a->blind)
		a->depth = 0;
	switch_out(a, event->state);
	switch_in(a, event);
	a->blind = a->losing;
	if (a->task_is_measuring) {
		leave(a, left_thread ? &before : &a->throttle, false);
	} else {
		count_entry(a, &a->period.threads);
		settle(a, a->task.id.task.host_tid ? &a->task : owner(a));
	}
	if (!left_thread || event->state != TASK_ENDED)
		return;
	/* The way back to the measuring thread is still to be charged to it. */
	if (a->has_last && cause_id_equal(&a->last.id, &before.id) && a->task_is_measuring)
		a->last_has_ended = true;
	else
		cause_table_end_thread(&a->out->causes, &before.id);
}

/* Who did it. On this CPU we know more than the event does. */
static const char *origin_of(struct attribution *a, const struct noise_event *event)
{
	if (a->blind || !event->is_local)
		return event->cause.name;
	if (a->depth)
		return innermost(a)->id.name;
	/* An IRQ wakes its thread just after its handler, whose frame is still there. */
	return event->in_interrupt && a->just_left_device ? a->stack[0].span.id.name
							  : event->cause.name;
}

static void on_wakeup(struct attribution *a, const struct noise_event *event)
{
	struct offcpu_thread *thread =
		offcpu_table_get(&a->offcpu, event->cause.task.host_tid, a->now_ns);
	const struct accounting_span *here = event->is_local ? innermost(a) : NULL;
	const char *waking = offcpu_origin_take(&thread->waking, a->now_ns);

	/* A waker may leave the last step to an IPI, and that IPI is not the waker. */
	if (here && a->stack[a->depth - 1].channel == IPI_CALL)
		STR_COPY(thread->waker, *waking ? waking : here->origin);
	else
		STR_COPY(thread->waker, origin_of(a, event));
	thread->was_preempted = false;
}

/* Every event on this CPU shows who is running, and may tell more of it than the switch did. */
static void learn_task(struct attribution *a, const struct noise_task *task, uint64_t time_ns)
{
	struct cause_id *id = &a->task.id;

	if (!a->task_known || id->task.host_tid != task->ids.host_tid) {
		if (a->task_known && !(a->task_is_measuring && task->is_measuring)) {
			advance(a, time_ns);
			settle(a, NULL);
		}
		a->task = (struct accounting_span){ .id = { .kind = CAUSE_THREAD,
							    .task = task->ids } };
		a->task_known = true;
	}
	if (task->ids.tid) {
		id->task = task->ids;
		id->is_quietcore = task->is_quietcore;
	}
	if (task->name[0])
		STR_COPY(id->name, task->name);
	id->is_workload = task->is_workload;
	a->task_is_measuring = task->is_measuring;
}

/* A clock read proves that the measuring thread is running, with nothing on top of it. */
static void resync(struct attribution *a)
{
	bool was_blind = a->blind;

	a->blind = a->losing;
	if (a->depth && (was_blind || a->now_ns - a->stack[0].since_ns > CLOCK_TOLERANCE_NS))
		a->depth = 0;
	if (!was_blind && a->task_known &&
	    (a->task_is_measuring || a->now_ns - a->task_since_ns <= CLOCK_TOLERANCE_NS))
		return;
	a->task = (struct accounting_span){ .id = { .kind = CAUSE_THREAD, .task.host_tid = -1 } };
	a->task_known = a->task_is_measuring = true;
}

static void on_role(struct attribution *a, const struct noise_event *event)
{
	learn_task(a, &event->task, a->now_ns);
	if (a->blind)
		a->depth = 0;
	a->blind = a->losing;
	a->idle = event->cause.kind == CAUSE_THROTTLE ? &a->throttle : &a->unexplained;
}

static void begin_gap(struct attribution *a, bool is_cut)
{
	if (!a->measuring || a->in_gap)
		return;
	if (!is_cut)
		resync(a);
	a->in_gap = true;
	a->gap_start_ns = a->now_ns;
	a->first_gap_ns = MIN(a->first_gap_ns, a->now_ns);
	a->gap_has_entry = owner(a) != NULL;
	accounting_open_gap(&a->accounting);
}

static void count_runtime(struct attribution *a)
{
	if (a->measuring) {
		gap_stats_add_runtime(&a->stats, a->measured_to_ns - a->origin_ns,
				      a->now_ns - a->measured_to_ns);
		a->period.runtime_ns += a->now_ns - a->measured_to_ns;
	}
	a->measured_to_ns = a->now_ns;
	a->first_gap_ns = UINT64_MAX;
}

static void end_period(struct attribution *a)
{
	count_runtime(a);
	if (a->period.runtime_ns && a->observer.on_period &&
	    a->observer.on_period(a->observer.context, a->out->cpu, &a->period))
		a->has_stopped = true;
	a->period = (struct noise_period){ .has_counts = true };
}

static void end_gap(struct attribution *a)
{
	if (!a->in_gap)
		return;
	settle(a, NULL);
	forget_last(a);
	a->in_gap = false;

	struct noise_gap gap = {
		.at_ns = a->gap_start_ns - a->origin_ns,
		.duration_ns = a->now_ns - a->gap_start_ns,
		.chain = a->accounting.chain,
		.chain_count = a->accounting.chain_count,
		.unix_ns = a->wall_offset_ns ? a->gap_start_ns + a->wall_offset_ns : 0,
	};
	gap_stats_add_gap(&a->stats, &gap);
	a->period.noise_ns += gap.duration_ns;
	a->period.max_ns = MAX(a->period.max_ns, gap.duration_ns);
	a->period.hardware += !a->gap_has_entry;
	if (a->observer.on_gap && a->observer.on_gap(a->observer.context, a->out->cpu, &gap)) {
		end_period(a);
		a->has_stopped = true;
	}
}

void attribution_feed(struct attribution *attribution, const struct noise_event *event)
{
	struct attribution *a = attribution;

	if (a->has_stopped)
		return;
	if (a->observer.on_event)
		a->observer.on_event(a->observer.context, a->out->cpu, event);
	if (event->type >= NOISE_ENTER && event->type <= NOISE_FUNCTION)
		learn_task(a, &event->task, event->time_ns);
	advance(a, event->time_ns);
	switch (event->type) {
	case NOISE_RUN_START:
		a->origin_ns = a->now_ns;
		break;
	case NOISE_MEASURE_ON:
	case NOISE_MEASURE_OFF:
		end_gap(a);
		count_runtime(a);
		a->measuring = event->type == NOISE_MEASURE_ON;
		break;
	case NOISE_PERIOD_END:
		if (event->runtime_ns && a->now_ns - a->measured_to_ns > event->runtime_ns)
			a->measured_to_ns = MIN(a->now_ns - event->runtime_ns, a->first_gap_ns);
		end_period(a);
		break;
	case NOISE_GAP_BEGIN:
		begin_gap(a, event->is_cut);
		break;
	case NOISE_GAP_END:
		end_gap(a);
		break;
	case NOISE_ROLE:
		on_role(a, event);
		break;
	case NOISE_ENTER:
		on_enter(a, event);
		break;
	case NOISE_EXIT:
		on_exit_event(a, event);
		break;
	case NOISE_SWITCH:
		on_switch(a, event);
		break;
	case NOISE_FUNCTION:
		on_function(a, event);
		break;
	case NOISE_LOST_BEGIN:
		settle(a, NULL);
		forget_last(a);
		a->losing = a->blind = true;
		a->offcpu = (struct offcpu_table){ 0 };
		break;
	case NOISE_LOST_END:
		a->losing = false;
		break;
	case NOISE_WAKING:
		offcpu_origin_note(
			&offcpu_table_get(&a->offcpu, event->cause.task.host_tid, a->now_ns)
				 ->waking,
			origin_of(a, event), a->now_ns);
		break;
	case NOISE_WAKEUP:
		on_wakeup(a, event);
		break;
	case NOISE_IPI_SENT:
		offcpu_origin_note(&a->senders[event->channel], origin_of(a, event), a->now_ns);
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
	struct attribution *a = attribution;

	until_ns = MAX(until_ns, a->now_ns);
	return (struct attribution_snapshot){
		.at_ns = a->origin_ns ? until_ns - a->origin_ns : 0,
		.runtime_ns =
			a->out->runtime_ns + (a->measuring ? until_ns - a->measured_to_ns : 0),
		.open_gap_ns = a->in_gap ? until_ns - a->gap_start_ns : 0,
		.holder = (owner(a) ?: &a->unexplained)->id,
	};
}

int attribution_finish(struct attribution *attribution, uint64_t end_ns)
{
	struct attribution *a = attribution;

	attribution_feed(a, &(struct noise_event){ .type = NOISE_MEASURE_OFF, .time_ns = end_ns });
	attribution_feed(a, &(struct noise_event){ .type = NOISE_PERIOD_END, .time_ns = end_ns });
	cause_table_rank(&a->out->causes);
	a->out->causes.fork_table = NULL;
	if (a->out->causes.failed)
		return -ENOMEM;
	return gap_stats_finish(&a->stats, end_ns - MIN(end_ns, a->origin_ns));
}
