/* Gathers all facts in one pass over the kernel's types, of which there are over 100,000. */

#include "trace/bpf/btf.h"

#include <sys/utsname.h>
#include <unistd.h>

#include "trace/bpf/libbpf.h"
#include "trace/bpf/user_copy.h"

#define KERNEL_BTF "/sys/kernel/btf/vmlinux"
#define NOT_FOUND (-1)

struct tracepoint_type {
	const char *name;
	int id, arguments;
};

struct btf_facts {
	struct btf *btf;
	struct tracepoint_type *tracepoints;
	size_t tracepoint_count;
	bool has_typed_current_task, has_run_queue_pointer, has_count_in_thread;
	bool ring_lock_sleeps;
	struct user_copy_facts user_copy;
	int64_t run_queue_at, preempt_count_at, call_marker_at; /* among the per-CPU variables */
};

static const char *name_at(const struct btf_facts *facts, uint32_t offset)
{
	return libbpf.btf__name_by_offset(facts->btf, offset) ?: "";
}

static const struct btf_type *type_of(const struct btf_facts *facts, uint32_t id)
{
	return libbpf.btf__type_by_id(facts->btf, id);
}

/* The offset in bytes of a struct's member, which may lie in a struct or union without a name. */
/* NOLINTNEXTLINE(misc-no-recursion): the kernel has checked that no type contains itself. */
static int64_t member_offset(const struct btf_facts *facts, const struct btf_type *type,
			     const char *name)
{
	if (!btf_is_composite(type))
		return NOT_FOUND;
	for (uint32_t i = 0; i < btf_vlen(type); i++) {
		const struct btf_member *member = &btf_members(type)[i];
		int64_t inside = NOT_FOUND;

		if (!member->name_off)
			inside = member_offset(facts, type_of(facts, member->type), name);
		else if (str_equal(name_at(facts, member->name_off), name))
			inside = 0;
		if (inside != NOT_FOUND)
			return btf_member_bit_offset(type, i) / 8 + inside;
	}
	return NOT_FOUND;
}

/* Each tracepoint has a type for a pointer to its handlers, whose first argument is their own. */
static int note_typedef(struct btf_facts *facts, uint32_t id, const struct btf_type *type)
{
	const char *name = str_after(name_at(facts, type->name_off), "btf_trace_");

	if (!name)
		return 0;

	struct tracepoint_type *tracepoint =
		ARRAY_PUSH(facts->tracepoints, facts->tracepoint_count);
	if (!tracepoint)
		return -ENOMEM;
	tracepoint->name = name;
	tracepoint->id = (int)id;
	tracepoint->arguments = btf_vlen(type_of(facts, type_of(facts, type->type)->type)) - 1;
	return 0;
}

/* On PREEMPT_RT, a spinlock_t is a mutex. Elsewhere it holds a raw spinlock, called rlock. */
static bool has_sleeping_lock(const struct btf_facts *facts, const struct btf_type *type)
{
	FOR_EACH(member, btf_members(type), btf_vlen(type)) {
		const struct btf_type *lock = type_of(facts, member->type);

		if (str_equal(name_at(facts, lock->name_off), "spinlock_t"))
			return member_offset(facts, type_of(facts, lock->type), "rlock") ==
			       NOT_FOUND;
	}
	return false;
}

static void note_struct(struct btf_facts *facts, const struct btf_type *type)
{
	const char *name = name_at(facts, type->name_off);

	if (str_equal(name, "cfs_rq"))
		facts->has_run_queue_pointer |= member_offset(facts, type, "rq") != NOT_FOUND;
	else if (str_equal(name, "thread_info"))
		facts->has_count_in_thread |=
			member_offset(facts, type, "preempt_count") != NOT_FOUND;
	else if (str_equal(name, "bpf_ringbuf"))
		facts->ring_lock_sleeps |= has_sleeping_lock(facts, type);
	else if (str_equal(name, "folio"))
		facts->user_copy.has_folios = true;
	else if (str_equal(name, "bpf_iter_num"))
		facts->user_copy.has_number_iterator = true;
}

static void note_enum(struct btf_facts *facts, const struct btf_type *type)
{
	if (!str_equal(name_at(facts, type->name_off), "bpf_func_id"))
		return;
	FOR_EACH(helper, btf_enum(type), btf_vlen(type)) {
		const char *name = name_at(facts, helper->name_off);

		facts->has_typed_current_task |= str_equal(name, "BPF_FUNC_get_current_task_btf");
		facts->user_copy.has_registers |= str_equal(name, "BPF_FUNC_task_pt_regs");
	}
}

static void note_section(struct btf_facts *facts, const struct btf_type *type)
{
	if (!str_equal(name_at(facts, type->name_off), ".data..percpu"))
		return;
	FOR_EACH(place, btf_var_secinfos(type), btf_vlen(type)) {
		const struct btf_type *variable = type_of(facts, place->type);
		const char *name = name_at(facts, variable->name_off);

		if (str_equal(name, "runqueues")) {
			facts->run_queue_at = place->offset;
		} else if (str_equal(name, "__preempt_count")) {
			facts->preempt_count_at = place->offset;
		} else if (str_has_word("kstack_offset kstack_rnd_state", name)) {
			facts->call_marker_at = place->offset;
		} else if (str_equal(name, "pcpu_hot")) { /* Linux 6.2 to 6.14 */
			int64_t inside = member_offset(facts, type_of(facts, variable->type),
						       "preempt_count");

			if (inside != NOT_FOUND)
				facts->preempt_count_at = place->offset + inside;
		}
	}
}

static int note_types(struct btf_facts *facts)
{
	uint32_t count = libbpf.btf__type_cnt(facts->btf);

	for (uint32_t id = 1; id < count; id++) {
		const struct btf_type *type = type_of(facts, id);

		if (btf_is_struct(type))
			note_struct(facts, type);
		else if (btf_is_enum(type))
			note_enum(facts, type);
		else if (btf_is_datasec(type))
			note_section(facts, type);
		else if (btf_is_typedef(type) && note_typedef(facts, id, type) < 0)
			return -ENOMEM;
	}
	return 0;
}

static bool finds_preempt_count(const struct btf_facts *facts)
{
	return facts->has_count_in_thread ||
	       (facts->has_run_queue_pointer && facts->run_queue_at != NOT_FOUND &&
		facts->preempt_count_at != NOT_FOUND);
}

int btf_facts_read(struct btf_facts **out, struct error *err)
{
	AUTO(btf_facts_free) struct btf_facts *facts = calloc(1, sizeof(*facts));

	if (!facts)
		return error_no_memory(err);
	facts->run_queue_at = facts->preempt_count_at = facts->call_marker_at = NOT_FOUND;
	if (access(KERNEL_BTF, F_OK) < 0 && errno == ENOENT)
		return error_set(err, ENOENT,
				 "there is no " KERNEL_BTF ", which a kernel has if it was built "
				 "with CONFIG_DEBUG_INFO_BTF");
	facts->btf = libbpf.btf__parse_raw(KERNEL_BTF);
	if (!facts->btf)
		return error_system(err, errno, "libbpf cannot read " KERNEL_BTF);
	if (note_types(facts) < 0)
		return error_no_memory(err);
	if (!facts->has_typed_current_task)
		return error_set(
			err, ENOSYS,
			"this kernel lacks bpf_get_current_task_btf, which came with Linux 5.11");
	/* The programs take that lock in hard interrupts, and under the scheduler's lock. */
	if (facts->ring_lock_sleeps)
		return error_set(
			err, ENOSYS,
			"this real-time kernel's ring buffers have a lock that may sleep, "
			"which could hang it; Linux 6.1.115, 6.6.59 and 6.12 have the fix");
	if (!finds_preempt_count(facts))
		return error_set(err, ENOSYS,
				 "this kernel's BTF does not lead to its preempt count; that takes "
				 "CONFIG_FAIR_GROUP_SCHED, and per-CPU variables in the BTF");
	*out = MOVE(facts);
	return 0;
}

void btf_facts_free(struct btf_facts *facts)
{
	if (!facts)
		return;
	libbpf.btf__free(facts->btf);
	free(facts->tracepoints);
	free(facts);
}

const struct btf *btf_facts_types(const struct btf_facts *facts)
{
	return facts->btf;
}

static struct tracepoint_type find_tracepoint(const struct btf_facts *facts, const char *name)
{
	FOR_EACH(type, facts->tracepoints, facts->tracepoint_count)
		if (str_equal(type->name, name))
			return *type;
	return (struct tracepoint_type){ name, NOT_FOUND, NOT_FOUND };
}

int btf_facts_arguments(const struct btf_facts *facts, const char *tracepoint)
{
	return find_tracepoint(facts, tracepoint).arguments;
}

int btf_facts_type_id(const struct btf_facts *facts, const char *tracepoint)
{
	return find_tracepoint(facts, tracepoint).id;
}

int64_t btf_facts_preempt_count_offset(const struct btf_facts *facts)
{
	return facts->preempt_count_at - facts->run_queue_at;
}

int64_t btf_facts_call_marker_offset(const struct btf_facts *facts)
{
	if (!facts->has_run_queue_pointer || facts->run_queue_at == NOT_FOUND ||
	    facts->call_marker_at == NOT_FOUND)
		return 0;
	return facts->call_marker_at - facts->run_queue_at;
}

bool btf_facts_has_registers(const struct btf_facts *facts)
{
	return facts->user_copy.has_registers;
}

const char *btf_facts_user_copy_obstacle(const struct btf_facts *facts)
{
	struct utsname kernel = { 0 };

	uname(&kernel);
	return user_copy_obstacle(&facts->user_copy, kernel.release, kernel.version);
}
