/*
 * rediagnose ROOT [--default-cpus | --audit]: reads a result from standard input, replaces its
 * findings with those for the machine whose files are under ROOT, and prints it. With
 * --default-cpus, the CPUs count as measured by default, and not as picked with -c. --audit adds
 * the ranked audit.
 */

#include <err.h>

#include "diagnose/audit/audit.h"
#include "diagnose/findings.h"
#include "result/file.h"

int main(int argc, char **argv)
{
	AUTO_RESULT struct result result = { 0 };
	struct error why = { "usage: rediagnose ROOT [--default-cpus | --audit]" };
	struct host host;

	if (argc < 2 || host_read(argv[1], &host, &why) < 0 || result_load("-", &result, &why) < 0)
		errx(1, "%s", why.text);

	struct task_view tasks = { .root = argv[1], .has_our_ids = true, .has_host_ids = true };
	const char *flag = argc > 2 ? argv[2] : "";
	enum cpu_choice choice =
		str_equal(flag, "--default-cpus") ? CPU_CHOICE_DEFAULT_MANY : CPU_CHOICE_PICKED;
	int rc = str_equal(flag, "--audit") ? audit_rank(&result, &host, &tasks, choice)
					    : diagnose_run(&result, &host, &tasks, choice);
	if (rc < 0)
		errx(1, "out of memory");
	if (result_save(&result, "-", &why) < 0)
		errx(1, "%s", why.text);
	return 0;
}
