#include "agent/agent.h"

#include <malloc.h>
#include <signal.h>
#include <string.h>
#include <sys/stat.h>

#include "agent/housekeeping.h"
#include "agent/pipeline.h"
#include "agent/schedule.h"
#include "agent/service.h"
#include "agent/shutdown.h"
#include "base/duration.h"
#include "base/log.h"
#include "base/signals.h"

#define POLL_NS NS_PER_S
#define TRIM_NS (5 * NS_PER_S)
#define PAUSE_POLL_NS (200 * NS_PER_MS)
#define ONCE_POLL_NS (10 * NS_PER_MS)
/* How long --once waits for a collector beyond its interval and window. */
#define ONCE_TIMEOUT_NS (30 * NS_PER_S)

struct agent {
	const struct agent_request *request;
	struct setup *setup;
	struct schedule *schedule;
	struct housekeeping housekeeping;
	struct service_manager manager;
	bool is_paused, has_lost;
	int pause_fault;
};

/* A job must not find the counters taken, so a file that cannot be looked for counts as there. */
static bool pause_is_asked(struct agent *agent)
{
	const char *path = agent->setup->layout.pause_file;
	struct stat file;
	int fault = !path ? ENOENT : lstat(path, &file) < 0 ? errno : 0;
	bool is_asked = fault != ENOENT && fault != ENOTDIR;

	if (is_asked && fault && fault != agent->pause_fault)
		log_at(SAY_ERROR,
		       "pause_file: cannot look for %s: %s; no hardware counter is used meanwhile",
		       path, strerror(fault));
	else if (is_asked != agent->is_paused)
		log_at(SAY_INFO,
		       is_asked ? "%s exists, so the hardware counters are released"
				: "%s is gone, so counting resumes",
		       path ?: "pause_file");
	agent->pause_fault = fault;
	return is_asked;
}

static int start_receiver(struct receiver *receiver, struct router *router, struct error *err)
{
	struct pipeline *pipeline =
		pipeline_new(router, PIPELINE_RECEIVED, &receiver->stats, receiver->processor);

	if (!pipeline)
		return error_no_memory(err);
	receiver->out = &pipeline->emitter;
	stats_register(&receiver->stats);
	return receiver->type->start(receiver, err);
}

/* The setup is open. */
static int start(struct agent *agent, struct error *err)
{
	struct setup *setup = agent->setup;
	uint64_t capabilities = 0;
	int rc = 0;

	housekeeping_apply(&agent->housekeeping, &setup->layout);
	agent->is_paused = pause_is_asked(agent);
	FOR_EACH(collector, setup->collectors, setup->collector_count) {
		capabilities |= (*collector)->type->capabilities;
		if ((*collector)->type->open)
			(*collector)->type->open(*collector, agent->is_paused);
	}
	if (setup->layout.user.name)
		rc = user_become(&setup->layout.user, capabilities, err);
	FOR_EACH(sink, setup->router.sinks, setup->router.sink_count)
		rc = rc ?: sink_start(*sink, err);
	if (rc < 0)
		return rc;
	setup->aggregates_pipeline = pipeline_new(&setup->router, PIPELINE_OWN, NULL, NULL);
	if (!setup->aggregates_pipeline)
		return error_no_memory(err);
	router_start(&setup->router, &setup->aggregates_pipeline->emitter);
	FOR_EACH(receiver, setup->receivers, setup->receiver_count)
		rc = rc ?: start_receiver(*receiver, &setup->router, err);
	return rc
		       ?: schedule_start(setup, agent->request->is_once, agent->is_paused,
					 &agent->schedule, err);
}

/* `next` is NULL unless this is a reload. */
static void stop(struct agent *agent, const struct setup *next)
{
	if (!retire_setup(MOVE(agent->setup), MOVE(agent->schedule), next))
		agent->has_lost = true;
}

static int load(const struct agent_request *request, const struct setup *before, struct setup **out,
		struct error *err)
{
	AUTO(setup_free) struct setup *setup = NULL;
	int rc = setup_load(request->path, request->root, &setup, err)
			 ?: setup_open(setup, before, err);

	if (rc == 0)
		*out = MOVE(setup);
	return rc;
}

static int reload(struct agent *agent, struct error *err)
{
	const struct user *user = &agent->setup->layout.user;
	AUTO(setup_free) struct setup *fresh = NULL;

	service_notify(&agent->manager, "RELOADING=1");

	int rc = load(agent->request, agent->setup, &fresh, err);
	if (rc == 0 &&
	    (!user->name != !fresh->layout.user.name || user->uid != fresh->layout.user.uid))
		rc = error_set(err, EPERM, "user can change only with a restart");
	if (rc < 0) {
		log_at(SAY_ERROR, "%s; the running configuration stays", err->text);
		service_notify(&agent->manager,
			       "READY=1\nSTATUS=The last reload was refused; see the log");
		return 0;
	}
	stop(agent, fresh);
	agent->setup = MOVE(fresh);
	if ((rc = start(agent, err)) < 0)
		return rc;
	log_at(SAY_INFO, "%s has been read again", agent->request->path);
	service_notify(&agent->manager, "READY=1\nSTATUS=");
	return 0;
}

static bool has_reader(const struct agent *agent)
{
	FOR_EACH(sink, agent->setup->router.sinks, agent->setup->router.sink_count)
		if (!queue_is_broken((*sink)->queue))
			return true;
	return false;
}

static int watch(struct agent *agent, struct error *err)
{
	bool is_once = agent->request->is_once;
	uint64_t start_ns = clock_ns(CLOCK_MONOTONIC), looked_ns = start_ns, trimmed_ns = start_ns;

	service_notify(&agent->manager, "READY=1");
	while (has_reader(agent)) {
		struct layout *layout = &agent->setup->layout;
		uint64_t look_ns = is_once		? ONCE_POLL_NS
				   : layout->pause_file ? PAUSE_POLL_NS
							: POLL_NS;
		uint64_t feed_ns = service_feed_watchdog(&agent->manager);
		int number = signals_take(MIN(look_ns, feed_ns));
		uint64_t now_ns = clock_ns(CLOCK_MONOTONIC),
			 due_ns = start_ns + layout->settings.interval_ns;

		if (number == SIGHUP && !is_once) {
			int rc = reload(agent, err);

			if (rc < 0)
				return rc;
			continue;
		}
		if (number || (is_once && schedule_is_done(agent->schedule)))
			break;
		if (is_once && now_ns > due_ns + layout->settings.duration_ns + ONCE_TIMEOUT_NS)
			return error_set(err, ETIMEDOUT, "a collector gave no sample in time");
		if (pause_is_asked(agent) != agent->is_paused)
			schedule_pause(agent->schedule, agent->is_paused = !agent->is_paused);
		if (now_ns - looked_ns < POLL_NS)
			continue;
		looked_ns = now_ns;
		schedule_check_for_hangs(agent->schedule);
		if (!is_once && memory_take_shortage())
			log_at(SAY_ERROR, "out of memory, so a sample may be incomplete");
		if (host_refresh(&layout->host))
			housekeeping_apply(&agent->housekeeping, layout);
		/* What a burst or a backlog has freed within the heap would stay resident. */
		if (now_ns - trimmed_ns >= TRIM_NS) {
			trimmed_ns = now_ns;
			retire_sweep();
			malloc_trim(0);
		}
	}
	return 0;
}

int agent_run(const struct agent_request *request, struct error *err)
{
	struct agent agent = { request, .manager = service_find() };

	/* Threads would spread their peaks over many arenas, whose ends malloc_trim() leaves. */
	mallopt(M_ARENA_MAX, 1);
	log_never_block();
	signals_hold();
	signals_hold_also(SIGHUP);
	housekeeping_init(&agent.housekeeping);

	int rc = load(request, NULL, &agent.setup, err);
	if (rc < 0)
		return rc;
	rc = start(&agent, err) ?: watch(&agent, err);
	service_notify(&agent.manager, "STOPPING=1");
	stop(&agent, NULL);
	if (rc == 0 && request->is_once && agent.has_lost)
		return error_set(err, EIO, "not every line was delivered");
	return rc;
}
