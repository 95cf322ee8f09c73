/* Maps HTTP statuses, and InfluxDB's error texts, to the codes that a queue acts on. */

#include "agent/delivery/http_answer.h"

#include <errno.h>
#include <string.h>

/*
 * InfluxDB reports these errors with a status that depends on its release, and no later attempt can
 * help. A gateway may be unable to parse other things than a quoted line, such as a token.
 */
static bool is_final(long status, const char *body)
{
	if (status != 400 && status != 422 && status / 100 != 5)
		return false;
	return strstr(body, "partial write") || strstr(body, "points beyond retention policy") ||
	       strstr(body, "unable to parse '");
}

/* InfluxDB's words for a write that took too long, and not a quoted line that has them. */
static bool is_timeout(const char *body)
{
	return str_after(body, "{\"error\":\"timeout\"") ||
	       strstr(body, "\"message\":\"timeout\"") || strstr(body, ": timeout\"}") ||
	       strstr(body, "deadline exceeded\"}");
}

/* A partial write ends in "dropped=N", which does not count the lines that could not be parsed. */
static bool counts_its_refusals(const char *body, uint64_t *count)
{
	const char *digits = strstr(body, " dropped=");

	if (!digits || strstr(body, "unable to parse"))
		return false;
	digits += strlen(" dropped=");
	return scan_u64(&digits, count) && *count > 0;
}

int http_answer_judge(long status, const char *body, uint64_t *refused_count)
{
	*refused_count = 0;
	/* A cluster has queued the lines for a member that is behind. */
	if (status / 100 == 5 && strstr(body, "hinted handoff queue not empty"))
		return 0;
	if (is_final(status, body))
		return counts_its_refusals(body, refused_count) ? 0 : -EINVAL;
	switch (status) {
	case 401:
	case 403:
	case 404:
		return -EACCES;
	case 407: /* a proxy refused, so the store has not seen the lines */
	case 429:
		return -EAGAIN;
	case 408:
	case 504:
		return -ETIMEDOUT;
	case 413:
		return -EMSGSIZE;
	case 500:
		return is_timeout(body) ? -ETIMEDOUT : -EREMOTEIO;
	default:
		return status / 100 == 4 ? -EINVAL : -EAGAIN;
	}
}
