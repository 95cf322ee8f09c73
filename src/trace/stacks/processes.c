/* Decides when a process's mappings must be listed, and whether a listing can be trusted. */
#include "trace/stacks/processes.h"

#include "trace/clock.h"
#include "trace/stacks/limit_note.h"
#include "trace/stacks/process_files.h"

/* A process is listed at most this often: if it has no listing, and if its listing lacks code. */
#define FIRST_LISTING_NS NS_PER_S
#define NEXT_LISTING_NS (10 * NS_PER_S)
/* Without records, a library may have replaced one of the same size unnoticed. */
#define UNFOLLOWED_LISTING_NS (60 * NS_PER_S)

/* A process as the table of spaces and as /proc know it. */
struct process {
	pid_t pid;	     /* in our PID namespace, or else the host's pid negated */
	pid_t id, thread_id; /* 0 if /proc does not show it */
	bool is_followed;
};

void processes_open(struct processes *processes, const struct host *host,
		    const struct task_view *view, struct errands *errands)
{
	*processes = (struct processes){
		.view = *view,
		.errands = errands,
		.band = side_band_open(host),
	};
	if (processes->band)
		processes->spaces.known_from_ns = side_band_drained_ns(processes->band);
}

void processes_close(struct processes *processes)
{
	side_band_close(processes->band);
	address_spaces_free(&processes->spaces);
}

static void apply(void *context, struct side_band_record *record)
{
	address_spaces_apply(context, record);
}

uint64_t processes_follow(struct processes *processes)
{
	return processes->band ? side_band_drain(processes->band, apply, &processes->spaces) : 0;
}

static struct process process_of(const struct processes *processes,
				 const struct stack_table_sample *sample)
{
	const struct task_view *view = &processes->view;
	pid_t pid = sample->ids.pid ?: view->in_pid_namespace ? 0 : sample->host_pid;

	return (struct process){
		.pid = pid ?: -sample->host_pid,
		.id = task_view_id(view, &(struct task_ids){ sample->host_pid, pid, pid }),
		.thread_id = task_view_id(view, &sample->ids),
		.is_followed = processes->band && pid,
	};
}

/* The records know other processes only by their ids in our namespace. */
static pid_t id_of(const struct processes *processes, pid_t pid)
{
	return processes->view.has_our_ids ? pid : 0;
}

/* Lists the space that `process` had at `time_ns`, if it still has it. This may free any space. */
static void list(struct processes *processes, const struct process *process, uint64_t time_ns)
{
	struct address_space *space = address_spaces_at(&processes->spaces, process->pid, time_ns);
	struct process_files_listing listing = { 0 };
	uint64_t now_ns = clock_ns(NOISE_CLOCK);

	if (!space || !process->id || space->until_ns != ADDRESS_SPACE_LASTS ||
	    (space->tried_ns &&
	     now_ns - space->tried_ns < (space->listed_ns ? NEXT_LISTING_NS : FIRST_LISTING_NS)))
		return;
	space->tried_ns = now_ns;

	uint64_t serial = space->serial;
	int rc = process_files_read_listing(processes->errands, processes->view.root, process->id,
					    process->thread_id, !process->is_followed, &listing);
	if (rc == -EACCES)
		processes->limits |= STACK_LIMIT_PTRACE;
	if (rc == -ETIMEDOUT) {
		processes->limits |= STACK_LIMIT_SLOW_FILE;
		space->tried_ns = clock_ns(NOISE_CLOCK);
	}
	if (rc < 0)
		return;

	/* The listing is of another program if there was an exec, or the pid was reused. */
	now_ns = clock_ns(NOISE_CLOCK);
	processes_follow(processes);
	space = address_spaces_at(&processes->spaces, process->pid, time_ns);
	if (space && space->serial == serial && space->until_ns == ADDRESS_SPACE_LASTS)
		address_spaces_set_listing(&processes->spaces, space, listing.mappings,
					   listing.count, now_ns);
	else
		mappings_free(listing.mappings, listing.count);
}

/* One listing of a parent serves all of its children, those that have ended too. */
static void list_origin(struct processes *processes, const struct process *process,
			uint64_t time_ns)
{
	struct address_space *space = address_spaces_at(&processes->spaces, process->pid, time_ns);
	struct address_space *origin =
		space ? address_spaces_unlisted(&processes->spaces, space) : NULL;

	if (origin && origin != space) {
		pid_t id = id_of(processes, origin->pid);

		list(processes, &(struct process){ origin->pid, id, id, true }, origin->from_ns);
	}
}

/* Without records, a process is asked whether it has changed, once for each batch of samples. */
static void end_if_changed(struct processes *processes, const struct process *process,
			   uint64_t time_ns)
{
	struct address_space *space = address_spaces_at(&processes->spaces, process->pid, time_ns);

	if (!space || time_ns <= space->checked_ns)
		return;

	uint64_t now_ns = clock_ns(NOISE_CLOCK);
	uint64_t signature = process_files_read_signature(processes->view.root, process->id);
	bool is_old = space->listed_ns && now_ns - space->listed_ns > UNFOLLOWED_LISTING_NS;

	if (space->listed_ns && signature && (signature != space->signature || is_old)) {
		space->until_ns = space->checked_ns;
		space = address_spaces_at(&processes->spaces, process->pid, time_ns);
	}
	if (space) {
		space->signature = signature;
		space->checked_ns = now_ns;
	}
}

/* Returns the sample's space if that holds its code, and without records its stack too. */
static struct address_space *find_fitting(struct processes *processes,
					  const struct process *process,
					  const struct stack_table_sample *sample)
{
	struct address_spaces *spaces = &processes->spaces;
	struct address_space *space = address_spaces_at(spaces, process->pid, sample->time_ns);
	const uint64_t *registers = sample->registers;

	if (!space ||
	    !address_spaces_find(spaces, space, sample->time_ns, registers[STACK_REGISTER_PC]))
		return NULL;
	if (process->is_followed)
		return address_spaces_unlisted(spaces, space) ? NULL : space;
	return address_spaces_find(spaces, space, sample->time_ns, registers[STACK_REGISTER_SP])
		       ? space
		       : NULL;
}

static struct address_space *find_space(struct processes *processes, const struct process *process,
					const struct stack_table_sample *sample)
{
	if (!process->is_followed) {
		end_if_changed(processes, process, sample->time_ns);
	} else {
		if (sample->time_ns > side_band_drained_ns(processes->band))
			processes_follow(processes);
		list_origin(processes, process, sample->time_ns);
	}

	struct address_space *space = find_fitting(processes, process, sample);
	if (space)
		return space;
	list(processes, process, sample->time_ns);
	/* The records alone are right as far as they go. */
	if (process->is_followed)
		return address_spaces_at(&processes->spaces, process->pid, sample->time_ns);
	return find_fitting(processes, process, sample);
}

struct address_space *processes_find(struct processes *processes,
				     const struct stack_table_sample *sample,
				     struct mapped_file_users *users)
{
	struct process process = process_of(processes, sample);

	if (!process.id && !process.is_followed) {
		if (processes->view.in_pid_namespace)
			processes->limits |= STACK_LIMIT_NAMESPACE;
		return NULL;
	}
	address_spaces_trim(&processes->spaces);

	struct address_space *space = find_space(processes, &process, sample);
	if (!space && !process.is_followed && !(processes->limits & STACK_LIMIT_PTRACE))
		processes->limits |=
			processes->band ? STACK_LIMIT_NAMESPACE : STACK_LIMIT_NOT_FOLLOWED;
	if (!space)
		return NULL;

	pid_t *ancestors = users->ids + 1;
	users->ids[0] = process.id;
	address_spaces_ancestors(&processes->spaces, space, ancestors, ARRAY_SIZE(users->ids) - 1);
	FOR_EACH(ancestor, ancestors, ARRAY_SIZE(users->ids) - 1)
		*ancestor = id_of(processes, *ancestor);
	return space;
}
