/*
 * Two caches of a fixed size: from a thread to the number of its cgroup, and from that number to a
 * path and an owner. Events only mark what is new, and the next poll looks it up.
 */

#include "result/owner_table.h"

#include <string.h>

#include "base/duration.h"
#include "host/cgroup.h"

#define THREAD_SLOTS 8192
#define CGROUP_SETS 256
#define CGROUP_WAYS 4
#define PENDING_LIMIT 1024
#define SHARED_LIMIT 8

/* The time for reading files grows at this fraction of real time, up to a limit. */
#define BUDGET_ONE_IN 50
#define BUDGET_LIMIT_NS ((int64_t)(10 * NS_PER_MS))
/* A thread can move, so what /proc has said is read again after this long. */
#define REREAD_NS NS_PER_S
/* A job that is starting has no user yet. The waits between tries to name an owner double. */
#define FIRST_RETRY_NS (10 * NS_PER_MS)
#define NAME_TRIES 10

/* Marks the number of a cgroup that was read from /proc, and not named by a source. */
#define FROM_PROC (UINT64_C(1) << 63)

struct thread_slot {
	struct task_ids ids;
	pid_t parent; /* on the host; 0 if its fork was not traced */
	uint64_t traced_id, read_id;
	uint64_t read_ns; /* when /proc was last asked; 0 if never */
	bool is_pending;
	bool is_old;	     /* it ran before the last poll too */
	bool is_shared;	     /* it is quietcore's, or is watched */
	bool keeps_children; /* a child was found in this thread's own cgroup */
	bool moves_children; /* a child was found in another */
};

struct cgroup_slot {
	struct owner_table_cgroup cgroup;
	uint64_t id;
	uint64_t used_at;  /* in polls */
	uint64_t retry_ns; /* when to try again to name the owner */
	int tries;
	bool is_parsed, is_named;
};

struct owner_table {
	const struct task_view *tasks;
	bool has_v1;
	uint64_t seed; /* so that no user can choose a path that has the number of another */

	struct thread_slot threads[THREAD_SLOTS];
	struct cgroup_slot *cgroups[CGROUP_SETS][CGROUP_WAYS];
	/* A ring of the threads that have run since the last poll, as places in `threads`. */
	uint16_t pending[PENDING_LIMIT];
	size_t pending_count;
	uint64_t shared[SHARED_LIMIT]; /* a ring of cgroups' numbers */
	size_t shared_count;

	uint64_t polls, now_ns;
	int64_t budget_ns;
};

struct owner_table *owner_table_new(const struct task_view *tasks)
{
	struct owner_table *table = calloc(1, sizeof(*table));

	if (!table)
		return NULL;
	table->tasks = tasks;
	table->has_v1 = cgroup_has_v1(tasks->root);
	table->seed = random_u64();
	table->now_ns = clock_ns(CLOCK_MONOTONIC);
	table->budget_ns = BUDGET_LIMIT_NS;
	return table;
}

void owner_table_free(struct owner_table *table)
{
	if (!table)
		return;
	for (size_t set = 0; set < CGROUP_SETS; set++)
		for (size_t way = 0; way < CGROUP_WAYS; way++)
			free(table->cgroups[set][way]);
	free(table);
}

/* The kernel's numbers rise in steps, by the count of files in a cgroup, so they need mixing. */
static size_t set_of(uint64_t id)
{
	return (id * UINT64_C(0x9e3779b97f4a7c15) >> 40) % CGROUP_SETS;
}

static struct cgroup_slot *find_cgroup(const struct owner_table *table, uint64_t id)
{
	for (size_t way = 0; id && way < CGROUP_WAYS; way++) {
		struct cgroup_slot *slot = table->cgroups[set_of(id)][way];

		if (slot && slot->id == id)
			return slot;
	}
	return NULL;
}

/* A cgroup in which no traced thread has run goes first, and then the one unused for longest. */
static bool is_worth_less(const struct cgroup_slot *a, const struct cgroup_slot *b)
{
	if (!a || !b)
		return !a;
	if (a->is_parsed != b->is_parsed)
		return !a->is_parsed;
	return a->used_at < b->used_at;
}

void owner_table_add_cgroup(struct owner_table *table, uint64_t cgroup_id, const char *path)
{
	if (!table || !cgroup_id || find_cgroup(table, cgroup_id))
		return;

	struct cgroup_slot **set = table->cgroups[set_of(cgroup_id)], **place = set;
	for (size_t way = 1; way < CGROUP_WAYS; way++)
		if (is_worth_less(set[way], *place))
			place = &set[way];
	if (!*place)
		*place = memory_resize(NULL, 1, sizeof(**place));
	if (!*place)
		return;
	**place = (struct cgroup_slot){ .id = cgroup_id, .used_at = table->polls };
	owner_path_copy((*place)->cgroup.path, path);
}

static size_t place_of(pid_t host_tid)
{
	return (unsigned)host_tid % THREAD_SLOTS;
}

static struct thread_slot *get_thread(struct owner_table *table, const struct task_ids *ids)
{
	struct thread_slot *thread = &table->threads[place_of(ids->host_tid)];

	if (thread->ids.host_tid != ids->host_tid)
		*thread = (struct thread_slot){ *ids, .is_pending = thread->is_pending };
	if (ids->tid)
		thread->ids = *ids;
	return thread;
}

static void note_thread(struct owner_table *table, const struct task_ids *ids, uint64_t cgroup_id,
			bool is_shared)
{
	if (ids->host_tid <= 0)
		return;

	struct thread_slot *thread = get_thread(table, ids);
	if (cgroup_id && cgroup_id != thread->traced_id) {
		/* It has moved, so what /proc said is out of date. */
		if (thread->traced_id)
			thread->read_id = thread->read_ns = 0;
		thread->traced_id = cgroup_id;
	}
	thread->is_shared |= is_shared;
	if (thread->is_pending)
		return;

	uint16_t *place = &table->pending[table->pending_count % PENDING_LIMIT];
	if (table->pending_count++ >= PENDING_LIMIT)
		table->threads[*place].is_pending = false;
	*place = (uint16_t)place_of(ids->host_tid);
	thread->is_pending = true;
}

static void note_fork(struct owner_table *table, const struct trace_event *event)
{
	if (event->cause.task.host_tid <= 0 || event->task.ids.host_tid <= 0)
		return;

	struct thread_slot *parent = get_thread(table, &event->task.ids);
	if (event->task.cgroup_id)
		parent->traced_id = event->task.cgroup_id;

	/* The number may have been another thread's, unless the child's own events came first. */
	struct thread_slot *child = get_thread(table, &event->cause.task);
	if (!child->is_pending)
		*child = (struct thread_slot){ .ids = event->cause.task };
	child->parent = event->task.ids.host_tid;
}

void owner_table_note(struct owner_table *table, const struct trace_event *event)
{
	const struct trace_task *task = &event->task;
	const struct cause_id *next = &event->cause;

	if (!table)
		return;
	if (event->type == TRACE_FORK) {
		note_fork(table, event);
		return;
	}
	if (trace_event_traits_of(event->type)->shows_task)
		note_thread(table, &task->ids, task->cgroup_id,
			    task->is_measuring || task->is_quietcore || task->is_workload);
	if (event->type == TRACE_SWITCH)
		note_thread(table, &next->task, next->cgroup_id, false);
}

/* Charges the time since the last call to the budget. */
static void spend(struct owner_table *table)
{
	uint64_t now_ns = clock_ns(CLOCK_MONOTONIC);

	table->budget_ns -= (int64_t)(now_ns - table->now_ns);
	table->now_ns = now_ns;
}

static void earn(struct owner_table *table)
{
	uint64_t now_ns = clock_ns(CLOCK_MONOTONIC);
	int64_t earned_ns = (int64_t)(now_ns - table->now_ns) / BUDGET_ONE_IN;

	/* The reader may have been preempted in a lookup, so the debt has a limit too. */
	table->budget_ns =
		MIN(MAX(table->budget_ns, -BUDGET_LIMIT_NS) + earned_ns, BUDGET_LIMIT_NS);
	table->now_ns = now_ns;
}

static void look_up_owner(struct owner_table *table, struct cgroup_slot *slot)
{
	struct owner_table_cgroup *cgroup = &slot->cgroup;
	struct owner owner;

	slot->used_at = table->polls;
	if (slot->is_named || (slot->is_parsed && table->now_ns < slot->retry_ns))
		return;
	if (table->budget_ns > 0) {
		bool is_complete = owner_of_cgroup(table->tasks, cgroup->path, &owner);

		/* A later try may find less, as when the job has ended. */
		if (is_complete || !slot->tries)
			cgroup->owner = owner;
		slot->retry_ns = table->now_ns + (FIRST_RETRY_NS << slot->tries++);
		slot->is_named = is_complete || slot->tries == NAME_TRIES;
	} else if (!slot->is_parsed) {
		owner_of_cgroup_unnamed(table->tasks->root, cgroup->path, &cgroup->owner);
	}
	slot->is_parsed = true;
	spend(table);
}

/* FNV-1a. */
static uint64_t number_of_path(const struct owner_table *table, const char *path)
{
	uint64_t hash = table->seed;

	for (; *path; path++)
		hash = (hash ^ (unsigned char)*path) * UINT64_C(0x100000001b3);
	return hash | FROM_PROC;
}

static bool is_read_due(const struct owner_table *table, const struct thread_slot *thread)
{
	if (!table->has_v1 && find_cgroup(table, thread->traced_id))
		return false;
	return !thread->read_ns || table->now_ns - thread->read_ns >= REREAD_NS;
}

static bool read_thread(struct owner_table *table, struct thread_slot *thread)
{
	char path[OWNER_CGROUP_SIZE];
	bool is_alive =
		owner_read_cgroup(table->tasks, task_view_id(table->tasks, &thread->ids), path);

	spend(table);
	thread->read_ns = table->now_ns;
	if (!is_alive)
		return false;
	thread->read_id = number_of_path(table, path);
	owner_table_add_cgroup(table, thread->read_id, path);
	return true;
}

static void compare_with_parent(struct owner_table *table, const struct thread_slot *child)
{
	struct thread_slot *parent = &table->threads[place_of(child->parent)];

	if (!child->parent || parent->ids.host_tid != child->parent)
		return;
	if (is_read_due(table, parent))
		read_thread(table, parent);
	if (!parent->read_id)
		return;
	if (parent->read_id == child->read_id)
		parent->keeps_children = true;
	else
		parent->moves_children = true;
}

/*
 * A process may be gone before /proc can be read. It was born in its parent's cgroup, but some
 * parents move their children at once. So it is taken to have stayed only if its siblings have.
 */
static uint64_t inherited_id(const struct owner_table *table, const struct thread_slot *child)
{
	const struct thread_slot *parent = &table->threads[place_of(child->parent)];

	if (!child->parent || parent->ids.host_tid != child->parent || !parent->keeps_children ||
	    parent->moves_children)
		return 0;
	if (child->traced_id && parent->traced_id && child->traced_id != parent->traced_id)
		return 0;
	return parent->read_id;
}

static struct cgroup_slot *cgroup_of_thread(const struct owner_table *table,
					    const struct thread_slot *thread)
{
	struct cgroup_slot *traced = find_cgroup(table, thread->traced_id);

	if (traced && !table->has_v1)
		return traced;

	struct cgroup_slot *read =
		find_cgroup(table, thread->read_id ?: inherited_id(table, thread));
	/*
	 * The root says least. If only cgroup v1 is in use, every thread is in the root of v2. And
	 * /proc shows the top of our cgroup namespace as the root.
	 */
	if (!traced || str_equal(traced->cgroup.path, "/"))
		return read;
	return read && !str_equal(read->cgroup.path, "/") ? read : traced;
}

static void note_shared(struct owner_table *table, uint64_t id)
{
	FOR_EACH(known, table->shared, SHARED_LIMIT)
		if (*known == id)
			return;
	table->shared[table->shared_count++ % SHARED_LIMIT] = id;
}

static struct cgroup_slot *settle_thread(struct owner_table *table, struct thread_slot *thread)
{
	struct cgroup_slot *slot = cgroup_of_thread(table, thread);

	if (!slot)
		return NULL;
	look_up_owner(table, slot);
	if (thread->is_shared)
		note_shared(table, slot->id);
	return slot;
}

static struct thread_slot *pending_thread(struct owner_table *table, size_t age)
{
	return &table->threads[table->pending[(table->pending_count - 1 - age) % PENDING_LIMIT]];
}

/* The newest are the likeliest to be alive. Half of the budget is kept for the owners' names. */
static void read_pending(struct owner_table *table, size_t count, bool only_overdue)
{
	for (size_t age = 0; age < count && table->budget_ns > BUDGET_LIMIT_NS / 2; age++) {
		struct thread_slot *thread = pending_thread(table, age);
		bool is_overdue = thread->is_old && !thread->read_ns;

		if ((is_overdue || !only_overdue) && is_read_due(table, thread) &&
		    read_thread(table, thread))
			compare_with_parent(table, thread);
	}
}

void owner_table_poll(struct owner_table *table)
{
	if (!table || !table->pending_count)
		return;

	size_t count = MIN(table->pending_count, PENDING_LIMIT);
	table->polls++;
	earn(table);
	/* A fork storm must not use up the budget before a lasting thread has had its turn. */
	read_pending(table, count, true);
	read_pending(table, count, false);
	/* A thread that keeps running is among the oldest, and its owner's name matters most. */
	for (size_t age = count; age-- > 0;) {
		struct thread_slot *thread = pending_thread(table, age);

		thread->is_pending = false;
		thread->is_old = true;
		settle_thread(table, thread);
	}
	table->pending_count = 0;
}

uint64_t owner_table_cgroup_id(const struct owner_table *table, const struct cause_id *thread)
{
	if (!table)
		return 0;

	const struct thread_slot *slot = &table->threads[place_of(thread->task.host_tid)];
	if (slot->ids.host_tid != thread->task.host_tid)
		return thread->cgroup_id;

	const struct cgroup_slot *cgroup = cgroup_of_thread(table, slot);
	return cgroup ? cgroup->id : 0;
}

const struct owner_table_cgroup *owner_table_find(const struct owner_table *table,
						  uint64_t cgroup_id)
{
	const struct cgroup_slot *slot = table ? find_cgroup(table, cgroup_id) : NULL;

	return slot && slot->is_parsed ? &slot->cgroup : NULL;
}

bool owner_table_is_shared(const struct owner_table *table, const struct owner *owner)
{
	for (size_t i = 0; table && i < SHARED_LIMIT; i++) {
		const struct owner_table_cgroup *cgroup = owner_table_find(table, table->shared[i]);

		if (cgroup && owner_equal(&cgroup->owner, owner))
			return true;
	}
	return false;
}

void owner_table_name_now(struct owner_table *table, uint64_t cgroup_id)
{
	struct cgroup_slot *slot = table ? find_cgroup(table, cgroup_id) : NULL;

	if (!slot)
		return;
	table->budget_ns = MAX(table->budget_ns, 1);
	slot->retry_ns = 0;
	look_up_owner(table, slot);
	slot->is_named = true;
}

const struct owner_table_cgroup *owner_table_of_thread(struct owner_table *table,
						       const struct task_ids *ids)
{
	if (!table)
		return NULL;

	/* In a PID namespace, a thread that has not yet run has no number on the host. */
	struct thread_slot untraced = { .ids = *ids };
	struct thread_slot *thread = ids->host_tid > 0 ? get_thread(table, ids) : &untraced;

	/* The caller needs an answer, and bounds how often it asks. */
	earn(table);
	if (is_read_due(table, thread))
		read_thread(table, thread);
	table->budget_ns = MAX(table->budget_ns, 1);

	struct cgroup_slot *slot = settle_thread(table, thread);
	return slot ? &slot->cgroup : NULL;
}
