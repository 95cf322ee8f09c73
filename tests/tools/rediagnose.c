/* rediagnose ROOT [survey]: draws the findings of the result on standard input anew, for the tree
 * at ROOT.
 */

#include <err.h>

#include "diagnose/findings.h"
#include "result/file.h"

int main(int argc, char **argv)
{
	AUTO_RESULT struct result result = { 0 };
	struct error why = { "usage: rediagnose ROOT [survey]" };
	struct host host;

	if (argc < 2 || host_read(argv[1], &host, &why) < 0 || result_load("-", &result, &why) < 0)
		errx(1, "%s", why.text);

	struct task_view tasks = { .root = argv[1], .has_our_ids = true, .has_host_ids = true };
	if (diagnose_run(&result, &host, &tasks,
			 argc > 2 ? CPU_CHOICE_DEFAULT_MANY : CPU_CHOICE_PICKED) < 0 ||
	    result_save(&result, "-", &why) < 0)
		errx(1, "%s", why.text);
	return 0;
}
