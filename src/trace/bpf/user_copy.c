/*
 * From Linux 5.19, a hardened kernel takes vmap_area_lock for each bpf_probe_read_user into a ring.
 * If a tick does that to the lock's holder, the machine hangs. Commit d319f344561d mends it, and
 * leaves no trace in the BTF. A trial is out of the question, so this goes by the features of the
 * releases around the fault, and errs on the safe side.
 */

#include "trace/bpf/user_copy.h"

#include <stdlib.h>
#include <string.h>

#include "base/util.h"

#define LONG_TERM_SERIES "6.1."
#define FIRST_SAFE_UPDATE 37

/* The N of "6.1.N" in the text, or 0. */
static long update_in(const char *text)
{
	const char *series = strstr(text, LONG_TERM_SERIES);

	return series ? strtol(series + strlen(LONG_TERM_SERIES), NULL, 10) : 0;
}

/* Debian's release is always 6.1.0, and its version has the real number. */
static bool is_mended_update(const char *release, const char *version)
{
	const char *debian = strstr(version, "Debian ");

	return str_after(release, LONG_TERM_SERIES) &&
	       update_in(debian ?: release) >= FIRST_SAFE_UPDATE;
}

const char *user_copy_obstacle(const struct user_copy_facts *facts, const char *release,
			       const char *version)
{
	if (!facts->has_registers)
		return "user frames need Linux 5.15";
	if (facts->has_folios && !facts->has_number_iterator && !is_mended_update(release, version))
		return "user frames are left out, because reading them may hang this kernel; "
		       "Linux 6.1.37 and 6.4 have the fix";
	return NULL;
}
