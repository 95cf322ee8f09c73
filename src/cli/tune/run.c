/* The mode `tune run`: starts a program on the quiet CPUs. */
#include <signal.h>
#include <sys/stat.h>
#include <unistd.h>

#include "cli/tune/options.h"
#include "cli/values.h"
#include "tune/apply.h"

/* The statuses of a shell for a command that cannot be run, or is not there. */
#define STATUS_NOT_RUN 126
#define STATUS_NOT_FOUND 127

static const struct cli_flag flags[] = {
	{ 'c', "cpus", "CPUS", parse_cpus, offsetof(struct tune_options, request.cpus),
	  "run it on only these of the quiet CPUs" },
	{ 0 },
};

static int choose_cpus(struct tune_options *options, struct error *err)
{
	struct cpuset *cpus = &options->request.cpus;
	struct cpuset quiet = options->journal.cpus;

	if (cpuset_is_empty(&quiet))
		quiet = options->host.quiet;
	if (cpuset_is_empty(&quiet))
		return error_set(err, ENODEV,
				 "no CPU is quiet; run 'quietcore tune apply -c CPUS' first");

	struct cpuset outside = cpuset_minus(cpus, &quiet);
	if (!cpuset_is_empty(&outside))
		return error_set(err, EINVAL,
				 "-c: only %s can be used, as the others are not quiet",
				 cpuset_label(&quiet).text);
	if (cpuset_is_empty(cpus))
		*cpus = quiet;
	return 0;
}

/* Without root there is no partition to join either, and so nothing to journal. */
static int enter(struct tune_options *options, struct error *err)
{
	struct tune_journal *journal = &options->journal;
	bool is_journaled = geteuid() == 0 && tune_journal_exists(journal);
	mode_t mask = umask(022);
	int rc = 0;

	if (is_journaled)
		rc = tune_journal_lock(journal, "", err);
	if (is_journaled && rc == 0)
		rc = tune_journal_read(journal, "", err);
	if (rc == 0)
		rc = choose_cpus(options, err);
	if (rc == 0)
		rc = tune_enter(&options->host, &options->request.cpus,
				is_journaled && tune_journal_exists(journal) ? journal : NULL, err);
	umask(mask);
	return rc;
}

static int run(const struct command *command, int argc, char **argv, struct error *err)
{
	AUTO_TUNE_OPTIONS struct tune_options options = TUNE_OPTIONS_NONE;
	int rc = tune_options_start(&options, command, argc, argv, TUNE_NEEDS_NO_JOURNAL, err);
	char **program = options.arguments.program;

	if (rc < 0 || options.arguments.showed_help)
		return rc;
	if (!program)
		return error_set(err, EINVAL, "name the command to run after --");
	if (*options.host.root)
		return error_set(err, EINVAL, "--root: a command can be run only on this machine");
	rc = enter(&options, err);
	if (rc < 0)
		return rc;
	signal(SIGPIPE, SIG_DFL);
	execvp(program[0], program);
	rc = error_system(err, errno, "cannot run %.300s", program[0]);
	return (rc == -ENOENT ? STATUS_NOT_FOUND : STATUS_NOT_RUN) | STATUS_WITH_ERROR;
}

const struct command tune_run_command = {
	.name = "tune run",
	.summary = "start a program on the quiet CPUs",
	.operands = "-- COMMAND...",
	.takes_program = true,
	.ignores_root = true,
	.description = "Joins the quiet CPUs' partition, if they have one, and then becomes the "
		       "command. The scheduler does not spread threads over isolated CPUs, so the "
		       "program should pin each of its threads.",
	.flags = { flags },
	.examples = "  quietcore tune run -- ./trader --fast\n"
		    "  quietcore tune run -c 3 -- runuser -u alice -- ./poller\n",
	.run = run,
};
