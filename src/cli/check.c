#include "view/check.h"

#include "base/outfile.h"
#include "cli/values.h"

struct check {
	struct cpuset cpus;
	const char *json;
};

static const struct cli_flag flags[] = {
	{ 'c', "cpus", "CPUS", parse_cpus, offsetof(struct check, cpus),
	  "audit the isolation of these (default: the isolated CPUs)" },
	{ 0, "json", "FILE", parse_path, offsetof(struct check, json),
	  "save it as JSON too; - prints that in place of the text" },
	{ 0 },
};

static int run(const struct command *command, int argc, char **argv, struct error *err)
{
	AUTO_TOPOLOGY struct topology topology = { 0 };
	AUTO_PAGE struct page page = page_new();
	AUTO_BUF struct buf text = { 0 };
	struct feature features[FEATURES];
	struct cli_arguments arguments;
	struct check check = { 0 };
	struct host host;
	int rc = command_parse(command, argc, argv, &check, &arguments, err);

	if (rc < 0 || arguments.showed_help)
		return rc;
	rc = host_read(arguments.root, &host, err);
	if (rc == 0)
		rc = topology_read(&host, &topology, err);
	if (rc == 0 && (rc = host_check_online(&host, &check.cpus, err)) < 0)
		error_prefix(err, "-c");
	if (rc < 0)
		return rc;

	enum cpu_choice choice =
		cpuset_is_empty(&check.cpus) ? CPU_CHOICE_DEFAULT : CPU_CHOICE_PICKED;
	AUTO_AUDIT struct audit audit = { choice == CPU_CHOICE_PICKED ? check.cpus : host.quiet };
	struct task_view tasks = task_view_read(arguments.root);
	const char *json = check.json;
	if (!cpuset_is_empty(&audit.cpus) && audit_run(&audit, &host, &tasks, choice) < 0)
		return error_no_memory(err);
	features_find(&host, features);
	if (json) {
		check_write_json(&text, &host, &topology, features, &audit);
		rc = outfile_save(json, &text, err);
	}
	if (rc < 0 || (json && str_equal(json, "-")))
		return rc == -EPIPE ? 0 : rc;
	check_write(&page, &host, &topology, features);
	check_write_audit(&page, &audit);
	return page_show(&page, err);
}

const struct command check_command = {
	.name = "check",
	.summary = "audit CPUs' isolation, and show what this machine can do",
	.description = "Shows how the CPUs are grouped, and which measurements work here, with how "
		       "to get those that do not. Then it checks each setting that bears on the "
		       "isolation of "
		       "some CPUs. It measures nothing.",
	.flags = { flags },
	.examples = "  quietcore check -c 2-5\n  quietcore check --json - | jq .topology.socket\n",
	.run = run,
};
