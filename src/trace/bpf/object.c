/* Opens, loads and attaches the object, and words the kernel's refusals. */

#include "trace/bpf/object.h"

#include <malloc.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/kfile.h"
#include "host/system_call.h"
#include "host/user.h"
#include "trace/bpf/btf.h"
#include "trace/bpf/btf_excerpt.h"
#include "trace/bpf/libbpf.h"
#include "trace/bpf/records.h"
#include "trace/release.h"
#include "trace/tracepoints.h"

/* For the maps, the type information and the programs that are not on tracepoints. */
#define OTHER_DESCRIPTORS 24
#define MARKER_READINGS 8

/* The build makes these from events.bpf.c. */
extern const unsigned char object_bytes[];
extern const unsigned long object_size;

/* A program on a tracepoint. */
struct program {
	struct bpf_program *handle;
	const char *tracepoint;
	bool only_names, may_nest;
	int link_fd;
	uint64_t misses;
};

struct object {
	struct bpf_object *handle;
	struct program *programs;
	size_t program_count;
	int excerpt_fd; /* see btf_excerpt.h; open until the load */
	int cpu_limit;
	bool in_pid_namespace;
	enum trace_places places;
	const char *no_user_stacks;
};

static bool is_locked_down(void)
{
	AUTO_BUF struct buf modes = { 0 };

	kfile_read("", &modes, "/sys/kernel/security/lockdown");
	return str_has_word(buf_str(&modes), "[confidentiality]");
}

/* libbpf's own call would raise our limit on locked memory if the kernel refused its probes. */
static int create_small_map(void)
{
	union bpf_attr attr;

	memset(&attr, 0, sizeof(attr));
	attr.map_type = BPF_MAP_TYPE_QUEUE;
	attr.value_size = attr.max_entries = 1;

	int fd = (int)syscall(SYS_bpf, BPF_MAP_CREATE, &attr, sizeof(attr));
	return fd < 0 ? -errno : fd;
}

static int check_capabilities(struct error *err)
{
	bool is_admin = user_has_capability(CAP_SYS_ADMIN);
	bool has_bpf = is_admin || user_has_capability(CAP_BPF);
	bool has_perfmon = is_admin || user_has_capability(CAP_PERFMON);

	if (!has_bpf && !has_perfmon)
		return error_set(err, EACCES, "it needs root, or CAP_BPF and CAP_PERFMON");
	if (!has_bpf || !has_perfmon)
		return error_set(err, EACCES, "it needs %s too",
				 has_bpf ? "CAP_PERFMON" : "CAP_BPF");
	return 0;
}

/*
 * Creating a map is the cheapest call that a seccomp profile or a user namespace refuses. Before
 * Linux 5.11 the limit on locked memory gives the same error, so such kernels must be ruled out
 * first.
 */
static int check_system_call(struct error *err)
{
	AUTO_CLOSE int fd = create_small_map();

	if (fd == -EPERM || fd == -EACCES)
		return error_set(err, EACCES,
				 "the kernel refuses the bpf system call; it needs CAP_BPF on the "
				 "host, and a seccomp profile and security policy that allow it");
	if (fd == -ENOSYS)
		return error_set(
			err, ENOSYS,
			"the kernel or a seccomp profile does not offer the bpf system call");
	return fd < 0 ? error_system(err, -fd, "cannot create a map") : 0;
}

static bool is_of_calls(const char *tracepoint)
{
	return str_has_word("sys_enter sys_exit", tracepoint);
}

static bool is_of_reclaim(const char *tracepoint)
{
	return str_after(tracepoint, "mm_");
}

/* Only perf needs a timer's start for its deadline. The programs read that from the timer. */
static const struct tracepoint_row *row_of(const char *tracepoint)
{
	const struct tracepoint_row *row = tracepoints_find(tracepoint);

	return row && row->role == ROLE_TIMER_START ? NULL : row;
}

/* Unless it is there for stalls, a tracepoint without a row says who asked for some work. */
static bool wants_tracepoint(const struct btf_facts *facts, const struct trace_request *request,
			     const char *name)
{
	const struct tracepoint_row *row = row_of(name);
	unsigned wants = request->wants;

	if (is_of_calls(name))
		return request->traces_calls && btf_facts_has_registers(facts);
	if (is_of_reclaim(name) || str_equal(name, "block_bio_queue"))
		return request->follows_stalls;
	if (!row)
		return wants & TRACE_WANT_DETAILS;
	if (row->unless && btf_facts_arguments(facts, row->unless) >= 0)
		return false;
	return wants & tracepoint_want(row);
}

static bool only_names(const struct tracepoint_row *row)
{
	return !row || row->role == ROLE_FUNCTION ||
	       tracepoint_only_names(&(struct tracepoint){ .row = row });
}

/* The other tracepoints of a CPU's history fire with interrupts off, so they cannot nest. */
static bool may_nest(const struct tracepoint_row *row)
{
	return row && (row->role == ROLE_FORK || str_after(row->name, "softirq_"));
}

static int choose_program(struct object *object, const struct btf_facts *facts,
			  const struct trace_request *request, struct bpf_program *handle,
			  struct error *err)
{
	const char *section = libbpf.bpf_program__section_name(handle);
	const char *name = str_after(section, "tp_btf/");

	if (!name) {
		if (str_equal(section, "perf_event"))
			libbpf.bpf_program__set_autoload(handle,
							 request->wants & TRACE_WANT_FAULTS);
		else if (str_equal(libbpf.bpf_program__name(handle), "learn_namespace"))
			libbpf.bpf_program__set_autoload(handle, object->in_pid_namespace);
		else if (str_equal(libbpf.bpf_program__name(handle), "learn_call_marker"))
			libbpf.bpf_program__set_autoload(handle, request->follows_stalls);
		return 0;
	}

	const struct tracepoint_row *row = row_of(name);
	bool is_wanted = wants_tracepoint(facts, request, name);
	int type_id = btf_facts_type_id(facts, name);
	bool exists = type_id >= 0;

	if (is_wanted && !exists && row && row->is_required)
		return error_set(err, ENOENT, "this kernel's BTF lacks the tracepoint %s", name);
	libbpf.bpf_program__set_autoload(handle, is_wanted && exists);
	if (!is_wanted || !exists)
		return 0;

	int rc = libbpf_set_tracepoint(handle, type_id);
	if (rc < 0)
		return error_system(err, -rc, "libbpf refuses the tracepoint %s", name);

	struct program *program = ARRAY_PUSH(object->programs, object->program_count);
	if (!program)
		return error_no_memory(err);
	*program = (struct program){ handle, name, only_names(row) && !is_of_reclaim(name),
				     may_nest(row), .link_fd = -1 };
	return 0;
}

static struct bpf_map *map_of(const struct object *object, const char *name)
{
	struct bpf_map *map = libbpf.bpf_object__find_map_by_name(object->handle, name);

	assert(map);
	return map;
}

static int configure(struct object *object, const struct btf_facts *facts,
		     const struct trace_request *request, struct error *err)
{
	struct record_settings settings = {
		.stacks_above_ns = request->stacks ? request->stacks_above_ns : 0,
		.preempt_count_offset = btf_facts_preempt_count_offset(facts),
		.mask_words = (object->cpu_limit + 63) / 64,
		.in_pid_namespace = object->in_pid_namespace,
		.wakes_reader = request->wakes_reader,
		.copies_user_stacks = !object->no_user_stacks,
		.call_marker_offset = btf_facts_call_marker_offset(facts),
		.futex_call = SYS_futex,
		.ioctl_call = SYS_ioctl,
		.reads_registers = btf_facts_has_registers(facts),
		.follows_stalls = request->follows_stalls,
		.traces_calls = request->traces_calls && btf_facts_has_registers(facts),
		.measurers_sleep = request->measurers_sleep,
		.switch_has_state = btf_facts_arguments(facts, "sched_switch") > 3,
	};

	if (settings.follows_stalls && settings.reads_registers)
		object->places =
			settings.traces_calls ? TRACE_PLACES_EXACT : TRACE_PLACES_OF_SLEEPS;
	for (unsigned call = 0; settings.follows_stalls && call < RECORD_CALL_LIMIT; call++) {
		enum system_call_kind kind = system_call_kind_of(call);

		if (kind == SYSTEM_CALL_IO || kind == SYSTEM_CALL_LOCK)
			settings.stalling_calls[call / 64] |= 1ULL << call % 64;
	}
	CPUSET_FOR_EACH(cpu, &request->targets->cpus) {
		if (cpu >= MIN(object->cpu_limit, RECORD_CPU_LIMIT))
			return error_set(err, ENODEV, "this kernel has no CPU %d", cpu);
		settings.targets[cpu / 64] |= 1ULL << cpu % 64;
	}
	libbpf.bpf_map__set_max_entries(map_of(object, "cpus"), object->cpu_limit);
	libbpf.bpf_map__set_max_entries(map_of(object, "rings"), object->cpu_limit);

	int rc = libbpf.bpf_map__set_initial_value(map_of(object, ".rodata.settings"), &settings,
						   sizeof(settings));
	return rc < 0 ? error_system(err, -rc, "libbpf refuses the programs' settings") : 0;
}

static int open_handle(struct object *object, const struct btf_facts *facts, struct error *err)
{
	struct bpf_object_open_opts options = { sizeof(options), .object_name = "quietcore" };
	char path[BTF_EXCERPT_PATH_SIZE];

	object->excerpt_fd = btf_excerpt_create(path);
	if (object->excerpt_fd >= 0)
		options.btf_custom_path = path;
	object->handle = libbpf.bpf_object__open_mem(object_bytes, object_size, &options);
	if (!object->handle)
		return error_system(err, errno, "libbpf cannot open the programs");
	if (object->excerpt_fd < 0)
		return 0;

	int rc = btf_excerpt_write(btf_facts_types(facts), libbpf.bpf_object__btf(object->handle),
				   object->excerpt_fd);
	return rc < 0 ? error_system(err, -rc, "cannot copy the kernel's types") : 0;
}

DEFINE_AUTO(struct object *, object_close)

int object_open(const struct trace_request *request, struct object **out, struct error *err)
{
	AUTO(btf_facts_free) struct btf_facts *facts = NULL;
	AUTO(object_close) struct object *object = calloc(1, sizeof(*object));

	if (!object)
		return error_no_memory(err);
	object->excerpt_fd = -1;

	int rc = libbpf_load(err);
	if (rc == 0)
		rc = check_capabilities(err);
	if (rc == 0)
		rc = btf_facts_read(&facts, err);
	if (rc == 0)
		rc = check_system_call(err);
	if (rc < 0)
		return rc;
	object->in_pid_namespace = request->tasks->in_pid_namespace;
	object->no_user_stacks = btf_facts_user_copy_obstacle(facts);
	object->cpu_limit = libbpf.libbpf_num_possible_cpus();
	if (object->cpu_limit < 0)
		return error_system(err, -object->cpu_limit, "cannot count the possible CPUs");
	rc = open_handle(object, facts, err);
	if (rc < 0)
		return rc;
	for (struct bpf_program *program = NULL;
	     (program = libbpf.bpf_object__next_program(object->handle, program));) {
		rc = choose_program(object, facts, request, program, err);
		if (rc < 0)
			return rc;
	}
	rc = configure(object, facts, request, err);
	if (rc < 0)
		return rc;
	*out = MOVE(object);
	return 0;
}

size_t object_descriptors(const struct object *object)
{
	return 2 * object->program_count + OTHER_DESCRIPTORS;
}

/* Under lockdown, the verifier denies that the helpers for reading kernel memory exist. */
static int explain_load(int rc, struct error *err)
{
	const char *complaint = libbpf_complaint();

	if (is_locked_down() || (strstr(complaint, " bpf_probe_read") && strchr(complaint, '#')))
		return error_set(err, TRACE_LOCKED_DOWN,
				 "the kernel is locked down for confidentiality, so no program may "
				 "read its memory");
	if (rc == -ENOMEM || !*complaint)
		return error_system(err, -rc, "cannot load the programs");
	return error_set(err, -rc, "cannot load the programs: %s", complaint);
}

/*
 * The marker stands still if the kernel was built or booted without a random offset of its stack.
 * Before April 2024 only its low bits moved, so that it often came back to the same value.
 */
static bool does_call_marker_move(const struct object *object)
{
	uint32_t earlier = 0, moved = 0;

	for (int reading = 0; reading < MARKER_READINGS; reading++) {
		struct bpf_test_run_opts once = { sizeof(once) };

		if (libbpf.bpf_prog_test_run_opts(object_program_fd(object, "learn_call_marker"),
						  &once) < 0 ||
		    (reading && once.retval == earlier))
			return false;
		moved |= reading ? once.retval ^ earlier : 0;
		earlier = once.retval;
	}
	return moved >> 16;
}

int object_load(struct object *object, struct error *err)
{
	struct bpf_test_run_opts once = { sizeof(once) };
	int rc = libbpf.bpf_object__load(object->handle);

	close_fd(&object->excerpt_fd);
	/* The kernel's types took some 10 MB, which a long run should not keep. */
	malloc_trim(0);
	if (rc < 0)
		return explain_load(rc, err);
	if (object->places == TRACE_PLACES_OF_SLEEPS && does_call_marker_move(object))
		object->places = TRACE_PLACES_SAMPLED;
	if (!object->in_pid_namespace)
		return 0;
	rc = libbpf.bpf_prog_test_run_opts(object_program_fd(object, "learn_namespace"), &once);
	return rc < 0 ? error_system(err, -rc, "cannot identify our PID namespace") : 0;
}

int object_attach(struct object *object, struct error *err)
{
	FOR_EACH(program, object->programs, object->program_count) {
		program->link_fd = libbpf.bpf_raw_tracepoint_open(
			NULL, libbpf.bpf_program__fd(program->handle));
		if (program->link_fd < 0)
			return error_system(err, -program->link_fd, "cannot attach a program to %s",
					    program->tracepoint);
	}
	return 0;
}

void object_interrupt(const struct object *object, int cpu)
{
	struct bpf_test_run_opts there = { sizeof(there), .flags = BPF_F_TEST_RUN_ON_CPU,
					   .cpu = cpu };

	libbpf.bpf_prog_test_run_opts(object_program_fd(object, "do_nothing"), &there);
}

/* The kernel waits for a grace period at each tracepoint that another tracer has joined after us.
 */
static void detach(struct object *object)
{
	AUTO_FREE int *fds = calloc(object->program_count + 1, sizeof(*fds));
	size_t count = 0;

	FOR_EACH(program, object->programs, object->program_count) {
		if (fds && program->link_fd >= 0)
			fds[count++] = MOVE_FD(program->link_fd);
		close_fd(&program->link_fd);
	}
	trace_release(fds, count);
}

void object_close(struct object *object)
{
	if (!object)
		return;
	detach(object);
	if (object->handle)
		libbpf.bpf_object__close(object->handle);
	close_fd(&object->excerpt_fd);
	free(object->programs);
	free(object);
}

struct bpf_object *object_handle(const struct object *object)
{
	return object->handle;
}

int object_cpu_limit(const struct object *object)
{
	return object->cpu_limit;
}

const char *object_no_user_stacks(const struct object *object)
{
	return object->no_user_stacks;
}

enum trace_places object_places(const struct object *object)
{
	return object->places;
}

int object_map_fd(const struct object *object, const char *name)
{
	return libbpf.bpf_map__fd(map_of(object, name));
}

int object_program_fd(const struct object *object, const char *name)
{
	struct bpf_program *program = libbpf.bpf_object__find_program_by_name(object->handle, name);

	assert(program);
	return libbpf.bpf_program__fd(program);
}

static uint64_t take_misses(struct program *program)
{
	struct bpf_prog_info info = { 0 };
	uint32_t size = sizeof(info);
	uint64_t before = program->misses;

	if (libbpf.bpf_obj_get_info_by_fd(libbpf.bpf_program__fd(program->handle), &info, &size) ==
	    0)
		program->misses = info.recursion_misses;
	return program->misses - before;
}

struct object_misses object_take_misses(struct object *object, bool is_thorough)
{
	struct object_misses misses = { 0 };

	FOR_EACH(program, object->programs, object->program_count)
		if (is_thorough || program->may_nest)
			*(program->only_names ? &misses.names : &misses.events) +=
				take_misses(program);
	return misses;
}
