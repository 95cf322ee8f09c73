/* The mode `tune export`: writes the tuning in a form that outlasts a boot. */
#include <unistd.h>

#include "cli/tune/options.h"
#include "cli/values.h"
#include "view/tune.h"

static const struct cli_flag flags[] = {
	{ 0, "out", "DIR", parse_path, offsetof(struct tune_options, out),
	  "save the files in this folder, instead of printing them" },
	{ 0 },
};

/* Standard output gets only the files, so that it can be redirected. */
static int print(const struct tune_export *export, struct error *err)
{
	AUTO_PAGE struct page files = { 0 }, guide = { 0 };

	tune_write_export_files(&files.text, export);
	tune_write_export_guide(&guide, export, NULL);

	int rc = page_show(&files, err);
	return rc < 0 ? rc : page_explain(buf_write_fd(&guide.text, STDERR_FILENO), err);
}

static int save(const struct tune_export *export, const char *folder, struct error *err)
{
	AUTO_PAGE struct page guide = page_new();
	int rc = tune_export_save(export, folder, err);

	if (rc < 0)
		return rc;
	tune_write_export_guide(&guide, export, folder);
	return page_show(&guide, err);
}

static int run(const struct command *command, int argc, char **argv, struct error *err)
{
	AUTO_TUNE_OPTIONS struct tune_options options = TUNE_OPTIONS_NONE;
	AUTO_TUNE_EXPORT struct tune_export export = { 0 };
	int rc = tune_options_start(&options, command, argc, argv,
				    TUNE_NEEDS_CPUS | TUNE_NEEDS_NO_JOURNAL, err);

	if (rc < 0 || options.arguments.showed_help)
		return rc;
	if (!options.arguments.operand)
		return error_set(err, EINVAL, "name a format: " TUNE_EXPORT_FORMATS);
	rc = tune_export_make(&export, options.arguments.operand, &options.host, &options.request,
			      &options.journal, err);
	if (rc < 0)
		return rc;
	return options.out ? save(&export, options.out, err) : print(&export, err);
}

const struct command tune_export_command = {
	.name = "tune export",
	.summary = "write the tuning as boot options, a profile, units or a script",
	.operands = "cmdline|tuned|systemd|openshift|script",
	.description =
		"Writes the kernel's command line, a profile for tuned, units and drop-ins for "
		"systemd, a PerformanceProfile for OpenShift, or a shell script, and says how to "
		"install and how to remove it. It installs nothing, and needs no root.",
	.flags = { tune_choice_flags, flags },
	.examples = "  quietcore tune export cmdline -c 2-3\n"
		    "  quietcore tune export systemd -c 2-3 --with governor --out units\n",
	.run = run,
};
