#include <fcntl.h>
#include <signal.h>
#include <unistd.h>

#include "base/log.h"
#include "cli/command.h"

static const struct command *const commands[] = { &why_command, &report_command };

static void write_overview(struct page *page)
{
	page_paragraph(page, STYLE_BOLD, "Usage: ", "quietcore COMMAND [FLAGS]");
	page_blank(page);
	page_paragraph(page, STYLE_PLAIN, "", "Finds what disturbs a Linux machine's CPU cores.");
	page_blank(page);
	for (size_t i = 0; i < ARRAY_SIZE(commands); i++)
		buf_printf(&page->text, "  %-10s%s\n", commands[i]->name, commands[i]->summary);
	buf_puts(&page->text,
		 "\nEach command takes --help; quietcore --version shows the version.\n"
		 "Start with: sudo quietcore why\n");
}

static int dispatch(int argc, char **argv, struct error *err)
{
	AUTO_PAGE struct page page = page_new();

	if (argc < 2)
		return error_set(err, EINVAL, "name a command, such as why (see quietcore --help)");
	for (size_t i = 0; i < ARRAY_SIZE(commands); i++)
		if (str_equal(argv[1], commands[i]->name))
			return commands[i]->run(commands[i], argc - 1, argv + 1, err);
	if (str_equal(argv[1], "--version"))
		buf_puts(&page.text, "quietcore " QUIETCORE_VERSION "\n");
	else if (str_has_word("--help -h help", argv[1]))
		write_overview(&page);
	else
		return error_set(err, EINVAL, "unknown command '%s' (see quietcore --help)",
				 argv[1]);
	return page_show(&page, err);
}

/* With a standard stream closed, the first file that we opened would take its place. */
static void fill_closed_streams(void)
{
	for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; fd++)
		if (fcntl(fd, F_GETFD) < 0)
			open("/dev/null", O_RDWR);
}

int main(int argc, char **argv)
{
	struct error err = { "" };

	fill_closed_streams();
	signal(SIGPIPE, SIG_IGN);

	int status = dispatch(argc, argv, &err);
	if (status >= 0)
		return status;
	log_line("%s", err.text);
	return STATUS_ERROR;
}
