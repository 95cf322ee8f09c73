/*
 * rediagnose ROOT [--default-cpus]: reads a result from standard input, replaces its findings with
 * those for the machine whose files are under ROOT, and prints it. With the flag, the CPUs count as
 * measured by default, and not as picked with -c.
 */

#include <err.h>

#include "diagnose/findings.h"
#include "result/file.h"

int main(int argc, char **argv)
{
	AUTO_RESULT struct result result = { 0 };
	struct error why = { "usage: rediagnose ROOT [--default-cpus]" };
	struct host host;

	if (argc < 2 || host_read(argv[1], &host, &why) < 0 || result_load("-", &result, &why) < 0)
		errx(1, "%s", why.text);

	struct task_view tasks = { .root = argv[1], .has_our_ids = true, .has_host_ids = true };
	enum cpu_choice choice = argc > 2 ? CPU_CHOICE_DEFAULT_MANY : CPU_CHOICE_PICKED;
	if (diagnose_run(&result, &host, &tasks, choice) < 0)
		errx(1, "out of memory");
	if (result_save(&result, "-", &why) < 0)
		errx(1, "%s", why.text);
	return 0;
}
