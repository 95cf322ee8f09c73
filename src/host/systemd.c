/* Runs systemctl. */
#include "host/systemd.h"

#include "base/child.h"
#include "base/duration.h"
#include "base/kfile.h"

/* A little longer than systemd's own default limit for a job. */
#define ANSWER_LIMIT_NS (100 * NS_PER_S)

bool systemd_is_running(const char *root)
{
	return kfile_exists(root, SYSTEMD_RUNTIME_FOLDER);
}

int systemd_control(const char *verb, const char *unit, struct error *err)
{
	const char *words[] = { "systemctl", "--no-ask-password", verb, unit, NULL };
	int rc = child_run(&(struct child_task){ words, ANSWER_LIMIT_NS }, err);

	if (rc < 0)
		return error_wrap(err, rc, "systemctl %s%s%s", verb, unit ? " " : "", unit ?: "");
	return 0;
}

pid_t systemd_main_process(const char *service)
{
	const char *words[] = {
		"systemctl", "show", "--property=MainPID", "--value", "--", service, NULL,
	};
	AUTO_BUF struct buf answer = { 0 };
	struct error ignored;
	uint64_t pid;

	if (child_run(&(struct child_task){ words, ANSWER_LIMIT_NS, &answer }, &ignored) < 0)
		return 0;

	const char *digits = buf_str(&answer);
	return scan_u64(&digits, &pid) ? (pid_t)pid : 0;
}
