/*
 * The interface of a collector, and the helpers with which it emits metrics. To add a collector,
 * write a file that defines a `struct collector_type`, and list it in agent/collectors/table.c.
 */
#pragma once

#include <sys/types.h>

#include "agent/collectors/counter_cache.h"
#include "agent/config/options.h"
#include "agent/metric/message.h"
#include "agent/metric/stats.h"
#include "base/cpuset.h"
#include "base/notices.h"
#include "base/waiter.h"
#include "host/topology.h"

/* The settings of the main file that apply to all collectors. */
struct collector_settings {
	const char *root;
	uint64_t interval_ns, duration_ns;
	const struct cpuset *quiet; /* NULL: those that the kernel isolates */
	uint64_t quiet_max_age_ns;  /* 0 is never */
	bool may_multiplex;	    /* hardware counters on quiet CPUs too */
};

/* The first member of each collector's own state, which starts zeroed. */
struct collector {
	const struct collector_type *type;
	const struct collector_settings *settings;
	struct notices notices;
	const struct config_node *excluded; /* exclude_metrics */
	struct stats stats;
	uint64_t capabilities; /* those that its options need, beyond its type's */

	/* For agent/collectors/reading.h. */
	int table_fd;
	struct buf table;
	uint64_t read_ns;
	struct counter_cache previous;
};

enum collector_tick_kind {
	TICK_BASELINE, /* when the schedule starts; nothing is sent */
	TICK_SAMPLE,
	TICK_UPKEEP, /* between samples, for a type that asks for it */
};

struct collector_tick {
	enum collector_tick_kind kind;
	int64_t unix_ns;
	uint64_t next_ns;	     /* when the next sample is due, on the monotonic clock */
	bool is_paused;		     /* hardware counters must not be held */
	const struct waiter *waiter; /* woken when `collect` must return at once */
	struct message_emitter *out;
};

struct collector_type {
	const char *name;
	const char *source, *group; /* the meta of its messages */
	size_t size;
	const struct option_row *options;
	uint64_t capabilities; /* those that it needs when the agent is not root */
	bool is_quick;	       /* it never blocks, so it shares a thread with other quick ones */
	bool measures_alone;   /* it starts when the others are done */
	bool can_be_tried;    /* `collect` only reads, so --check may call it, as for a quick one */
	uint64_t upkeep_ns;   /* the time between TICK_UPKEEP calls; 0 for none */
	const void *defaults; /* its state before the options are read; NULL for zeroes */
	const char *prefix;   /* of its metrics' names, which exclude_metrics may omit */

	/* These run on the main thread. All but `collect` may be NULL. */
	/* Checks the options that were read. It may inspect the machine, but starts nothing. */
	int (*configure)(struct collector *collector, const struct config_node *node,
			 struct error *err);
	/* Adds indented lines on what would be collected. */
	void (*describe)(const struct collector *collector, struct buf *out);
	/* For --check: calls collector_add_unsent for what this machine cannot give. */
	void (*list_unsent)(struct collector *collector, struct buf *out);
	/*
	 * Whether a job has claimed the hardware counters, so that all collectors must give them
	 * back; `why` then says so. `our_uid` is the agent's user. It is called beside `collect`.
	 */
	bool (*must_pause)(const struct collector *collector, uid_t our_uid, struct error *why);
	/*
	 * Shares state across a reload. It is called once the new configuration is accepted, if the
	 * running one has a collector of this type. The order is:
	 *
	 *   1. `configure` of the successor
	 *   2. `inherit`, while the predecessor's thread still runs
	 *   3. `release` and `finish` of the predecessor on its thread, and then its `close`
	 *   4. `open` of the successor, and then its first `collect`
	 *
	 * If the predecessor's thread hangs, step 3 happens during or after step 4, or never. So
	 * the hook must not wait, and may use only those members of the predecessor that are atomic
	 * or that its thread never changes. Either collector may be closed first, so what the two
	 * share needs a reference count.
	 */
	void (*inherit)(struct collector *successor, struct collector *predecessor);
	/* Opens whatever needs root, before the agent gives root up. It must not block. */
	void (*open)(struct collector *collector, bool is_paused);
	/* Frees the collector's resources. It must accept a state that is only partly set up. */
	void (*close)(struct collector *collector);

	/* These run on the collector's thread. */
	/* Takes one sample. A failure is logged once, and the next tick calls it again. */
	int (*collect)(struct collector *collector, const struct collector_tick *tick,
		       struct error *err);
	/* Gives back the hardware counters, for a pause and before the thread ends. */
	void (*release)(struct collector *collector);
	/* The thread's last call. It does the clean-up that may block, which `close` must not. */
	void (*finish)(struct collector *collector);
};

/*
 * Finds the type that the node's key names. Fails with -ESRCH for a likely typo, -ENOENT for any
 * other unknown name, and -ENOSYS for a type that was left out of this build.
 */
int collector_find_type(const struct config_node *node, const struct collector_type **out,
			struct error *err);

int collector_new(const struct collector_type *type, const struct config_node *node,
		  const struct collector_settings *settings, struct collector **out,
		  struct error *err);
void collector_free(struct collector *collector);
DEFINE_AUTO(struct collector *, collector_free)

/* A message that is being built, with storage for a numeric type-id. */
struct collector_metric {
	const struct collector *collector;
	struct message message;
	char id[16];
};

/*
 * Begins a metric of an object that is no part of the CPU topology, such as a group or a device.
 * `type` and `id` become the tags type and type-id, and must outlive the metric. `id` may be NULL.
 */
void metric_start_named(struct collector_metric *metric, const struct collector *collector,
			const struct collector_tick *tick, const char *name, const char *type,
			const char *id);
/* Begins a metric of a CPU, core, socket or the like. `id` is ignored for LEVEL_NODE. */
void metric_start(struct collector_metric *metric, const struct collector *collector,
		  const struct collector_tick *tick, const char *name, enum topology_level level,
		  int id);
/* Emits the metric with this value, unless it is excluded or the tick takes no sample. */
void metric_send(struct collector_metric *metric, const struct collector_tick *tick,
		 struct message_field value);
/* Sends a copy of `base`, under that name. `unit` may be NULL. */
void metric_put(const struct collector_metric *base, const struct collector_tick *tick,
		const char *name, const char *unit, struct message_field value);
/* Adds a line on a metric that will not be sent. `name` is NULL for all of the collector's. */
void collector_add_unsent(const struct collector *collector, struct buf *out, const char *name,
			  const char *why);
/* Whether exclude_metrics lists this metric. */
bool collector_excludes(const struct collector *collector, const char *name);
