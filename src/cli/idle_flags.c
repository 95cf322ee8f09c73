/* Parses the flags on idle states, and applies them. */

#include "cli/idle_flags.h"

#include <unistd.h>

#include "cli/values.h"

#define DEEPEST_STATE 63

int idle_flags_parse_request(const char *text, void *place, struct error *err)
{
	struct idle_flags *flags = place;
	uint64_t us = 0;
	int rc = parse_count(text, 0, IDLE_NO_REQUEST_US, 1, &us, err);

	flags->has_request = true;
	flags->request_us = (int32_t)us;
	return rc;
}

int idle_flags_parse_deepest(const char *text, void *place, struct error *err)
{
	struct idle_flags *flags = place;
	uint64_t state = 0;
	int rc = parse_count(text, -1, DEEPEST_STATE, 1, &state, err);

	flags->has_deepest = true;
	flags->deepest = (int)(int64_t)state;
	return rc;
}

int idle_flags_request(struct idle_flags *flags, const char *root, struct error *err)
{
	if (!flags->has_request)
		return 0;
	flags->request_fd = idle_request_latency(root, flags->request_us);
	flags->is_requested = flags->request_fd >= 0;
	if (flags->is_requested)
		return 0;
	return error_system(err, -flags->request_fd, "cannot write to " IDLE_REQUEST_FILE);
}

int idle_flags_limit(struct idle_flags *flags, const char *root, const struct cpuset *cpus,
		     struct error *err)
{
	int rc = flags->has_deepest
			 ? idle_limit_apply(&flags->limit, root, cpus, flags->deepest, err)
			 : 0;

	return rc < 0 ? error_wrap(err, rc, "--deepest-idle-state") : 0;
}

void idle_flags_undo(struct idle_flags *flags)
{
	if (flags->is_requested)
		close(flags->request_fd);
	flags->is_requested = false;
	idle_limit_undo(&flags->limit);
}
