#include "view/check.h"

#include "base/outfile.h"
#include "cli/values.h"

static const struct flag flags[] = {
	{ 0, "json", "FILE", parse_path, 0,
	  "save it as JSON too; - prints that in place of the text" },
	{ 0 },
};

static int run(const struct command *command, int argc, char **argv, struct error *err)
{
	AUTO_TOPOLOGY struct topology topology = { 0 };
	AUTO_PAGE struct page page = page_new();
	AUTO_BUF struct buf text = { 0 };
	struct capability capabilities[CAPABILITIES];
	struct arguments arguments;
	const char *json = NULL;
	struct host host;
	int rc = command_parse(command, argc, argv, &json, &arguments, err);

	if (rc < 0 || arguments.showed_help)
		return rc;
	rc = host_read(arguments.root, &host, err);
	if (rc == 0)
		rc = topology_read(&host, &topology, err);
	if (rc < 0)
		return rc;
	capabilities_find(&host, capabilities);
	if (json) {
		check_write_json(&text, &host, &topology, capabilities);
		rc = outfile_save(json, &text, err);
	}
	if (rc < 0 || (json && str_equal(json, "-")))
		return rc == -EPIPE ? 0 : rc;
	check_write(&page, &host, &topology, capabilities);
	return page_show(&page, err);
}

const struct command check_command = {
	.name = "check",
	.summary = "show the topology, and what this kernel and user can do",
	.description = "Shows how the CPUs are grouped, and which measurements work here, with how "
		       "to get those that do not. It measures nothing.",
	.flags = { flags },
	.examples = "  quietcore check\n  quietcore check --json - | jq .topology.socket\n",
	.run = run,
};
