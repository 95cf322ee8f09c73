/* The agent's main loop, and the order in which it starts, reloads and stops its components. */

#include "agent/agent.h"

#include <malloc.h>
#include <signal.h>
#include <string.h>
#include <sys/stat.h>

#include "agent/housekeeping.h"
#include "agent/reload.h"
#include "agent/service.h"
#include "agent/shutdown.h"
#include "base/duration.h"
#include "base/log.h"
#include "base/signals.h"

#define POLL_NS NS_PER_S
#define TRIM_NS (5 * NS_PER_S)
#define PAUSE_POLL_NS (200 * NS_PER_MS)
#define ONCE_POLL_NS (10 * NS_PER_MS)
/* How long --once waits for a collector beyond the interval before and after its tick. */
#define ONCE_TIMEOUT_NS (30 * NS_PER_S)

struct agent {
	const struct agent_request *request;
	struct setup *setup;
	struct schedule *schedule;
	struct shutdown shutdown;
	struct housekeeping housekeeping;
	struct service_manager manager;
	bool is_paused, has_lost_lines;
	bool is_claimed; /* the pause is a collector's, not the pause file's */
	int pause_errno; /* from the last check of the pause file */
};

/* A job must find the counters free, so a pause file that cannot be checked counts as present. */
static bool check_pause_file(struct agent *agent, struct error *why)
{
	const char *path = agent->setup->layout.pause_file;
	struct stat file;
	int code = ENOENT;

	if (path)
		code = lstat(path, &file) < 0 ? errno : 0;

	bool must_pause = code != ENOENT && code != ENOTDIR;
	if (must_pause && code && code != agent->pause_errno)
		log_at(LOG_LEVEL_ERROR,
		       "pause_file: cannot look for %s: %s; no hardware counter is used meanwhile",
		       path, strerror(code));
	agent->pause_errno = code;
	error_format(why, "%.400s %s", path ?: "pause_file", must_pause ? "exists" : "is gone");
	return must_pause;
}

/* Whether a job has claimed the hardware counters, by the pause file or by LIKWID's lock file. */
static bool check_pause(struct agent *agent)
{
	const struct setup *setup = agent->setup;
	struct error why, claim;
	bool must_pause = check_pause_file(agent, &why), is_claimed = false;

	FOR_EACH(collector, setup->collectors, setup->collector_count)
		if (!must_pause && (*collector)->type->must_pause &&
		    (*collector)->type->must_pause(*collector, setup->layout.user.uid, &claim)) {
			must_pause = is_claimed = true;
			why = claim;
		}
	if (agent->is_claimed && !must_pause)
		error_format(&why, "the lock file is ours again");
	if (must_pause != agent->is_paused && (!must_pause || is_claimed || !agent->pause_errno))
		log_at(LOG_LEVEL_INFO, "%s, so %s", why.text,
		       must_pause ? "the hardware counters are released" : "counting resumes");
	agent->is_claimed = is_claimed;
	return must_pause;
}

/* Starts a setup that is open. Root is given up after the collectors have taken what needs it. */
static int start(struct agent *agent, struct error *err)
{
	struct setup *setup = agent->setup;
	uint64_t capabilities = 0;
	int rc;

	housekeeping_apply(&agent->housekeeping, &setup->layout);
	agent->is_paused = check_pause(agent);
	FOR_EACH(collector, setup->collectors, setup->collector_count) {
		capabilities |= (*collector)->type->capabilities | (*collector)->capabilities;
		if ((*collector)->type->open)
			(*collector)->type->open(*collector, agent->is_paused);
	}
	if (setup->layout.user.name) {
		rc = user_become(&setup->layout.user, capabilities, err);
		if (rc < 0)
			return rc;
	}
	rc = setup_start(setup, err);
	if (rc < 0)
		return rc;
	rc = schedule_new(setup, agent->request->is_once, agent->is_paused, &agent->schedule, err);
	if (rc < 0)
		return rc;
	return schedule_start(agent->schedule, err);
}

/* `next` is NULL unless this is a reload. */
static void stop(struct agent *agent, const struct setup *next)
{
	if (!shutdown_setup(&agent->shutdown, MOVE(agent->setup), MOVE(agent->schedule), next))
		agent->has_lost_lines = true;
}

/* `running` is NULL unless this is a reload. */
static int load(const struct agent_request *request, const struct setup *running,
		struct setup **out, struct error *err)
{
	AUTO(setup_free) struct setup *setup = NULL;
	int rc = setup_load(request, running, &setup, err);

	if (rc < 0)
		return rc;
	rc = setup_open(setup, running, err);
	if (rc < 0)
		return rc;
	if (running) {
		rc = reload_check(setup, running, err);
		if (rc < 0)
			return rc;
	}
	*out = MOVE(setup);
	return 0;
}

/* A rejected configuration is only logged. This fails if an accepted one cannot start. */
static int reload(struct agent *agent, struct error *err)
{
	struct setup *next = NULL;

	service_notify(&agent->manager, "RELOADING=1");
	if (load(agent->request, agent->setup, &next, err) < 0) {
		log_at(LOG_LEVEL_ERROR, "%s; the running configuration stays", err->text);
		service_notify(&agent->manager,
			       "READY=1\nSTATUS=The last reload was refused; see the log");
		return 0;
	}
	stop(agent, next);
	agent->setup = next;

	int rc = start(agent, err);
	if (rc < 0)
		return rc;
	log_at(LOG_LEVEL_INFO, "%s has been read again", agent->request->path);
	service_notify(&agent->manager, "READY=1\nSTATUS=");
	return 0;
}

static bool has_working_sink(const struct agent *agent)
{
	FOR_EACH(sink, agent->setup->router.sinks, agent->setup->router.sink_count)
		if (!queue_is_broken((*sink)->queue))
			return true;
	return false;
}

static uint64_t poll_interval_ns(const struct agent *agent)
{
	if (agent->request->is_once)
		return ONCE_POLL_NS;
	FOR_EACH(collector, agent->setup->collectors, agent->setup->collector_count)
		if ((*collector)->type->must_pause)
			return PAUSE_POLL_NS;
	return agent->setup->layout.pause_file ? PAUSE_POLL_NS : POLL_NS;
}

static void follow_pause(struct agent *agent)
{
	if (check_pause(agent) == agent->is_paused)
		return;
	agent->is_paused = !agent->is_paused;
	schedule_pause(agent->schedule, agent->is_paused);
}

static void check_health(struct agent *agent)
{
	struct layout *layout = &agent->setup->layout;

	schedule_check_for_hangs(agent->schedule);
	if (!agent->request->is_once && memory_take_error())
		log_at(LOG_LEVEL_ERROR, "out of memory, so a sample may be incomplete");
	if (host_refresh(&layout->host))
		housekeeping_apply(&agent->housekeeping, layout);
}

static int main_loop(struct agent *agent, struct error *err)
{
	const struct collector_settings *first = &agent->setup->layout.settings;
	bool is_once = agent->request->is_once;
	uint64_t checked_ns = clock_ns(CLOCK_MONOTONIC), trimmed_ns = checked_ns;
	uint64_t once_deadline_ns = checked_ns + 2 * first->interval_ns + ONCE_TIMEOUT_NS;

	service_notify(&agent->manager, "READY=1");
	while (has_working_sink(agent)) {
		uint64_t watchdog_ns = service_ping_watchdog(&agent->manager);
		int signal_number = signals_take(MIN(poll_interval_ns(agent), watchdog_ns));
		uint64_t now_ns = clock_ns(CLOCK_MONOTONIC);

		if (signal_number == SIGHUP && !is_once) {
			int rc = reload(agent, err);

			if (rc < 0)
				return rc;
			continue;
		}
		if (signal_number || (is_once && schedule_is_done(agent->schedule)))
			break;
		if (is_once && now_ns > once_deadline_ns)
			return error_set(err, ETIMEDOUT,
					 "--once timed out: a collector has not finished its "
					 "sample, and may hang");
		follow_pause(agent);
		if (now_ns - checked_ns < POLL_NS)
			continue;
		checked_ns = now_ns;
		check_health(agent);
		/*
		 * Without trimming, heap that a burst or a backlog has freed would stay resident.
		 */
		if (now_ns - trimmed_ns >= TRIM_NS) {
			trimmed_ns = now_ns;
			shutdown_reap(&agent->shutdown);
			malloc_trim(0);
		}
	}
	return 0;
}

int agent_run(const struct agent_request *request, struct error *err)
{
	struct agent agent = { request, .manager = service_find() };

	/* With many arenas each would keep its own peak, as malloc_trim() leaves their ends. */
	mallopt(M_ARENA_MAX, 1);
	log_never_block();
	signals_hold();
	signals_hold_also(SIGHUP);
	housekeeping_init(&agent.housekeeping);

	int rc = load(request, NULL, &agent.setup, err);
	if (rc < 0)
		return rc;
	rc = start(&agent, err);
	if (rc == 0)
		rc = main_loop(&agent, err);
	service_notify(&agent.manager, "STOPPING=1");
	stop(&agent, NULL);
	shutdown_reap(&agent.shutdown);
	if (rc == 0 && request->is_once && agent.has_lost_lines)
		return error_set(err, EIO, "not every line was delivered");
	return rc;
}
