/* The kernel's flags decide first, then the futex, and then the kind of system call. */

#include "noise/stalls/classify.h"

void classify_calls_init(struct classify_calls *calls)
{
	for (unsigned number = 0; number < SYSTEM_CALL_LIMIT; number++)
		calls->kinds[number] = system_call_kind_of(number);
}

enum system_call_kind classify_call(const struct classify_calls *calls, struct place place)
{
	if (place.flags & PLACE_EXITING)
		return SYSTEM_CALL_EXIT;
	if (place.flags & PLACE_RUNS_GUEST)
		return SYSTEM_CALL_WAIT;
	if (!(place.flags & PLACE_IN_CALL) || place.call >= SYSTEM_CALL_LIMIT)
		return SYSTEM_CALL_OTHER;
	return calls->kinds[place.call];
}

const char *classify_call_name(struct place place)
{
	return place.flags & PLACE_IN_CALL ? system_call_name(place.call) : NULL;
}

static enum classify_verdict stall_of(struct stall_part *out, enum stall_reason reason,
				      const char *name)
{
	out->reason = reason;
	out->name = name;
	return CLASSIFY_STALL;
}

static enum classify_verdict classify_deep_sleep(struct place place, enum system_call_kind kind,
						 const char *name, struct stall_part *out)
{
	if (place.flags & PLACE_MEMORY_STALL)
		return stall_of(out, STALL_RECLAIM, name);
	if (place.flags & PLACE_MMAP_LOCK)
		return stall_of(out, STALL_KERNEL_LOCK, STALL_NAME_MMAP_LOCK);
	if (place.flags & PLACE_KERNEL_LOCK)
		return stall_of(out, STALL_KERNEL_LOCK, name);
	if (place.flags & PLACE_IO_WAIT || kind == SYSTEM_CALL_IO)
		return stall_of(out, STALL_IO, name);
	return stall_of(out, STALL_UNKNOWN, name);
}

enum classify_verdict classify_sleep(const struct classify_calls *calls, struct place place,
				     bool is_in_fault, struct stall_part *out)
{
	enum system_call_kind kind = classify_call(calls, place);
	const char *name = is_in_fault ? STALL_NAME_FAULT : classify_call_name(place);

	out->reason = STALL_SLEEP;
	out->name = name;
	if (kind == SYSTEM_CALL_EXIT)
		return CLASSIFY_IDLE;
	if (place.flags & PLACE_STOPPED)
		return stall_of(out, STALL_UNKNOWN, STALL_NAME_STOPPED);
	if (place.flags & PLACE_UNINTERRUPTIBLE)
		return classify_deep_sleep(place, kind, name, out);
	if (!(place.flags & PLACE_KNOWN) ||
	    (place.flags & PLACE_IN_CALL && place.call == PLACE_FOREIGN_CALL))
		return CLASSIFY_NOT_KNOWN;
	switch (place.futex) {
	case PLACE_FUTEX_MUTEX:
		return stall_of(out, STALL_LOCK, STALL_NAME_MUTEX);
	case PLACE_FUTEX_PI_MUTEX:
		return stall_of(out, STALL_LOCK, STALL_NAME_PI_MUTEX);
	case PLACE_FUTEX_RWLOCK:
		return stall_of(out, STALL_LOCK, STALL_NAME_RWLOCK);
	case PLACE_FUTEX_UNCLEAR:
		return stall_of(out, STALL_FUTEX, NULL);
	default:
		break;
	}
	if (kind == SYSTEM_CALL_LOCK)
		return stall_of(out, STALL_LOCK, name);
	/* A fault sleeps interruptibly while another program serves it, as with userfaultfd. */
	if (kind == SYSTEM_CALL_IO || (is_in_fault && !(place.flags & PLACE_IN_CALL)))
		return stall_of(out, STALL_IO, name);
	return CLASSIFY_IDLE;
}
