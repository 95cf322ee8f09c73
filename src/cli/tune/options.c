/* Parses the flags of `tune`, and takes the journal's lock. */
#include "cli/tune/options.h"

#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/outfile.h"
#include "base/signals.h"
#include "cli/exports.h"
#include "cli/values.h"

#define AT(member) offsetof(struct tune_options, member)

static int parse_knobs(const char *text, struct tune_choice *choice, bool is_wanted,
		       struct error *err)
{
	AUTO_FREE char *names = strdup(text);
	int rc = names ? 0 : error_no_memory(err);

	for (char *rest = names, *name; rc == 0 && (name = strsep(&rest, ","));)
		rc = tune_choice_add(choice, name, is_wanted, err);
	return rc;
}

static int parse_with(const char *text, void *place, struct error *err)
{
	return parse_knobs(text, place, true, err);
}

static int parse_without(const char *text, void *place, struct error *err)
{
	return parse_knobs(text, place, false, err);
}

const struct cli_flag tune_choice_flags[] = {
	{ 'c', "cpus", "CPUS", parse_cpus, AT(request.cpus), "the CPUs to make quiet, like 1,3-5" },
	{ 0, "with", "KNOB", parse_with, AT(request.choice),
	  "also use this knob, which 'tune plan --all' lists with its danger; may be repeated" },
	{ 0, "without", "KNOB", parse_without, AT(request.choice),
	  "leave this knob as it is; may be repeated" },
	{ 0, "balance", NULL, parse_switch, AT(request.balances),
	  "let the scheduler go on spreading threads over the quiet CPUs" },
	{ 0 },
};

const struct cli_flag tune_workload_flags[] = {
	{ 'p', "pid", "PID|NAME", parse_process, AT(process),
	  "the workload: this process and its children get the quiet CPUs, and keep their pins" },
	{ 0 },
};

const struct cli_flag tune_output_flags[] = {
	{ 0, "all", NULL, parse_switch, AT(shows_all), "list every thread, IRQ and cause" },
	{ 0, "json", "FILE", parse_output_path, AT(json),
	  "also save the actions as JSON; - prints that instead of the text" },
	{ 0 },
};

static int lock(struct tune_options *options, const struct command *command, struct error *err)
{
	if (geteuid() != 0 && !*options->host.root)
		return error_set(err, EPERM, "%s changes the machine, which needs root",
				 command->name);

	mode_t mask = umask(022);
	int rc = tune_journal_lock(&options->journal, options->host.root, err);
	/* The journal and the units must not be writable by others. */
	umask(mask | 022);
	/* From here on, only SIGKILL can cut a change short. */
	signals_hold();
	return rc;
}

int tune_options_start(struct tune_options *options, const struct command *command, int argc,
		       char **argv, unsigned needs, struct error *err)
{
	int rc = command_parse(command, argc, argv, options, &options->arguments, err);
	const char *root = options->arguments.root;

	if (rc < 0 || options->arguments.showed_help)
		return rc;
	if (needs & TUNE_NEEDS_CPUS && cpuset_is_empty(&options->request.cpus))
		return error_set(err, EINVAL, "name the CPUs to make quiet with -c, like -c 2-3");
	rc = host_read(root, &options->host, err);
	if (rc == 0 && options->process)
		rc = find_listed_process(root, options->process, &options->request.workload, err);
	if (rc == 0 && options->json)
		rc = outfile_check(options->json, err);
	if (rc == 0 && needs & TUNE_NEEDS_LOCK)
		rc = lock(options, command, err);
	if (rc < 0)
		return rc;
	rc = tune_journal_read(&options->journal, root, err);
	return rc == -EACCES && needs & TUNE_NEEDS_NO_JOURNAL ? 0 : rc;
}

struct page tune_options_page(const struct tune_options *options)
{
	struct page page = page_new();

	page.shows_all = options->shows_all;
	return page;
}

int tune_options_show(const struct tune_options *options, const struct page *page,
		      const struct buf *json, struct error *err)
{
	int rc = options->json ? exports_save_file(options->json, json, err) : 0;
	struct error ignored;

	if (options->json && str_equal(options->json, "-"))
		return rc;

	int shown = page_show(page, rc < 0 ? &ignored : err);
	return rc < 0 ? rc : shown;
}

void tune_options_free(struct tune_options *options)
{
	tune_journal_close(&options->journal);
}
