#include "noise/engines/passive/cpu_share.h"

#include "base/duration.h"

#define FADE_STEP_NS (125 * NS_PER_MS)
#define FADE_STEPS 8

void usage_add(struct usage *usage, pid_t host_tid, uint64_t ns, uint64_t now_ns)
{
	struct user_time *place = usage->users;
	uint64_t steps = (now_ns - usage->faded_ns) / FADE_STEP_NS;

	usage->faded_ns += steps * FADE_STEP_NS;
	FOR_EACH(user, usage->users, ARRAY_SIZE(usage->users)) {
		for (uint64_t step = 0; step < MIN(steps, 10 * FADE_STEPS); step++)
			user->ns -= user->ns / FADE_STEPS;
		if (place->host_tid != host_tid &&
		    (user->host_tid == host_tid || user->ns < place->ns))
			place = user;
	}
	*place = (struct user_time){ host_tid, ns + (place->host_tid == host_tid ? place->ns : 0) };
}

uint64_t usage_of(const struct usage *usage, pid_t host_tid)
{
	FOR_EACH(user, usage->users, ARRAY_SIZE(usage->users))
		if (user->host_tid == host_tid)
			return user->ns;
	return 0;
}
