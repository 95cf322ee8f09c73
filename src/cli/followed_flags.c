/* Parses the selection of cgroups and jobs, and logs what happens to them. */
#include "cli/followed_flags.h"

#include "base/log.h"

int parse_followed_cgroup(const char *text, void *place, struct error *err)
{
	return followed_select_cgroup(place, text, err);
}

int parse_followed_job(const char *text, void *place, struct error *err)
{
	return followed_select_job(place, text, err);
}

void log_new_notice(UNUSED void *context, const char *text, bool has_cleared)
{
	if (!has_cleared)
		log_line("%s", text);
}
