/* The command `check`: audits the isolation of CPUs, and shows what can be measured here. */
#include "view/check.h"

#include "base/outfile.h"
#include "cli/values.h"

struct check_options {
	struct cpuset cpus;
	const char *json;
};

static const struct cli_flag flags[] = {
	{ 'c', "cpus", "CPUS", parse_cpus, offsetof(struct check_options, cpus),
	  "the CPUs that should be isolated, like 1,3-5 (default: those that already are)" },
	{ 0, "json", "FILE", parse_path, offsetof(struct check_options, json),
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

static int run(const struct command *command, int argc, char **argv, struct error *err)
{
	AUTO_TOPOLOGY struct topology topology = { 0 };
	struct feature features[FEATURES];
	struct check_options options = { 0 };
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

	enum cpu_choice choice =
		cpuset_is_empty(&options.cpus) ? CPU_CHOICE_DEFAULT : CPU_CHOICE_PICKED;
	AUTO_AUDIT struct audit audit = { choice == CPU_CHOICE_PICKED ? options.cpus : host.quiet };
	struct task_view tasks = task_view_read(arguments.root);
	if (!cpuset_is_empty(&audit.cpus) && audit_run(&audit, &host, &tasks, choice) < 0)
		return error_no_memory(err);
	features_find(&host, features);
	return show(&(struct check_answers){ &host, &topology, features, &audit }, options.json,
		    err);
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
	.examples = "  quietcore check -c 2-5\n  quietcore check --json - | jq .topology.socket\n",
	.run = run,
};
