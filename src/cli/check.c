/* The command `check`: audits the isolation of CPUs, and shows what can be measured here. */
#include "view/check.h"

#include <string.h>

#include "base/outfile.h"
#include "cli/values.h"

struct check_options {
	struct cpuset cpus;
	const char *json, *process;
	bool is_strict;
	struct buf accepted; /* ids, each followed by a blank */
};

static void check_options_free(struct check_options *options)
{
	buf_free(&options->accepted);
}

static int parse_accepted(const char *text, void *place, struct error *err)
{
	AUTO_FREE char *ids = strdup(text);

	if (!ids)
		return error_no_memory(err);
	for (char *rest = ids, *id; (id = strsep(&rest, ","));) {
		if (!audit_has_check(id))
			return error_set(
				err, EINVAL,
				"there is no check '%.60s'; 'quietcore check -c CPUS' names "
				"each one",
				id);
		buf_printf(place, "%s ", id);
	}
	return 0;
}

static const struct cli_flag flags[] = {
	{ 'c', "cpus", "CPUS", parse_cpus, offsetof(struct check_options, cpus),
	  "the CPUs that should be isolated, like 1,3-5 (default: those that already are)" },
	{ 'p', "pid", "PID|NAME", parse_process, offsetof(struct check_options, process),
	  "also audit this program: its pins, policy, locked memory, timer slack, memory node and "
	  "quota; the default for -c is then the CPUs that it is pinned to",
	  CLI_ADDED_0_2 },
	{ 0, "strict", NULL, parse_switch, offsetof(struct check_options, is_strict),
	  "exit with 2 if there is a finding", CLI_ADDED_0_2 },
	{ 0, "accept", "ID", parse_accepted, offsetof(struct check_options, accepted),
	  "let the finding of this check pass; may be repeated", CLI_ADDED_0_2 },
	{ 0, "json", "FILE", parse_output_path, offsetof(struct check_options, json),
	  "also save the answers as JSON; - prints that instead of the text" },
	{ 0 },
};

static int show(const struct check_answers *answers, const char *json, struct error *err)
{
	AUTO_PAGE struct page page = page_new();

	if (json) {
		AUTO_BUF struct buf text = { 0 };

		check_write_json(&text, answers);

		int rc = outfile_save(json, &text, err);
		if (rc == -EPIPE)
			return 0;
		if (rc < 0 || str_equal(json, "-"))
			return rc;
	}
	check_write(&page, answers);
	return page_show(&page, err);
}

static int run_audit(struct audit *audit, struct audit_program *program,
		     const struct check_options *options, const struct host *host,
		     struct error *err)
{
	struct task_view tasks = task_view_read(host->root);
	bool is_picked = !cpuset_is_empty(&options->cpus);
	pid_t pid;

	audit->cpus = is_picked ? options->cpus : host->quiet;
	if (options->process) {
		int rc = find_listed_process(host->root, options->process, &pid, err);

		if (rc < 0)
			return rc;
		if (audit_program_read(program, host, &tasks, pid, &options->cpus) < 0)
			return error_no_memory(err);
		audit->program = program;
		if (!is_picked && !cpuset_is_empty(&program->pinned))
			audit->cpus = program->pinned;
	}
	if (audit_run(audit, host, &tasks, is_picked ? CPU_CHOICE_PICKED : CPU_CHOICE_DEFAULT) < 0)
		return error_no_memory(err);
	FOR_EACH(check, audit->checks, audit->check_count)
		check->is_accepted = check->outcome == OUTCOME_FINDING &&
				     str_has_word(buf_str(&options->accepted), check->id);
	return 0;
}

static int run(const struct command *command, int argc, char **argv, struct error *err)
{
	AUTO_TOPOLOGY struct topology topology = { 0 };
	struct feature features[FEATURES];
	__attribute__((cleanup(check_options_free))) struct check_options options = { 0 };
	AUTO_AUDIT_PROGRAM struct audit_program program = { 0 };
	AUTO_AUDIT struct audit audit = { 0 };
	struct cli_arguments arguments;
	struct host host;
	int rc = command_parse(command, argc, argv, &options, &arguments, err);

	if (rc < 0 || arguments.showed_help)
		return rc;
	rc = host_read(arguments.root, &host, err);
	if (rc < 0)
		return rc;
	rc = topology_read(&host, &topology, err);
	if (rc < 0)
		return rc;
	rc = host_check_online(&host, &options.cpus, err);
	if (rc < 0)
		return error_wrap(err, rc, "-c");
	rc = run_audit(&audit, &program, &options, &host, err);
	if (rc < 0)
		return rc;
	features_find(&host, features);
	rc = show(&(struct check_answers){ &host, &topology, features, &audit, options.is_strict },
		  options.json, err);
	if (rc < 0 || !options.is_strict)
		return rc;
	if (cpuset_is_empty(&audit.cpus))
		return error_set(err, ENODEV,
				 "--strict: no CPU is isolated, so none was audited; name the CPUs "
				 "with -c");
	return audit_count_failures(&audit) ? STATUS_LIMIT : STATUS_DONE;
}

const struct command check_command = {
	.name = "check",
	.summary = "audit the isolation of CPUs, and show what can be measured here",
	.description =
		"Checks the boot options and kernel settings that keep other work off your "
		"latency-critical CPUs, and gives a remedy for each check that fails. It also "
		"lists "
		"which of quietcore's measurements work on this machine, and how the CPUs share "
		"cores, caches and memory. It only reads settings: it measures and changes "
		"nothing.",
	.flags = { flags },
	.examples = "  quietcore check -c 2-5\n"
		    "  quietcore check -c 2-5 --strict --accept rt-throttling   gate a deployment\n"
		    "  quietcore check -p trader\n"
		    "  quietcore check --json - | jq .topology.socket\n",
	.run = run,
};
