#include "cli/command.h"

#include <getopt.h>
#include <string.h>
#include <unistd.h>

#include "cli/values.h"

#define FLAG_LIMIT 48
#define HELP_COLUMN 28
/* What getopt returns for a flag without a letter is this plus its place in the list. */
#define NAME_ONLY 256

static const struct cli_flag common_flags[] = {
	{ 0, "root", "DIR", parse_root, offsetof(struct cli_arguments, root),
	  "read /sys and /proc under DIR, such as a host's mounts in a container" },
	{ 'h', "help", NULL, parse_switch, offsetof(struct cli_arguments, showed_help),
	  "show this help" },
	{ 0 },
};

struct flag_list {
	const struct cli_flag *flags[FLAG_LIMIT];
	size_t count, own_count; /* the common ones come last */
	struct option names[FLAG_LIMIT + 1];
	char letters[3 * FLAG_LIMIT + 3];
};

static bool is_optional(const struct cli_flag *flag)
{
	return flag->value && flag->value[0] == '[';
}

static void add_table(struct flag_list *list, const struct cli_flag *table)
{
	for (const struct cli_flag *flag = table; flag->name && list->count < FLAG_LIMIT; flag++) {
		size_t used = strlen(list->letters);
		int colons = !flag->value	 ? no_argument
			     : is_optional(flag) ? optional_argument
						 : required_argument;

		if (flag->letter)
			str_format(list->letters + used, sizeof(list->letters) - used, "%c%.*s",
				   flag->letter, colons, "::");
		list->names[list->count] = (struct option){
			.name = flag->name,
			.has_arg = colons,
			.val = flag->letter ? flag->letter : NAME_ONLY + (int)list->count,
		};
		list->flags[list->count++] = flag;
	}
}

static void list_flags(const struct command *command, struct flag_list *list)
{
	/* Operands come back in their place, and a missing value is told from an unknown flag. */
	*list = (struct flag_list){ .letters = "-:" };
	for (size_t i = 0; i < ARRAY_SIZE(command->flags) && command->flags[i]; i++)
		add_table(list, command->flags[i]);
	list->own_count = list->count;
	add_table(list, common_flags);
}

static size_t find_flag(const struct flag_list *list, int code)
{
	size_t i = 0;

	while (i < list->count && list->names[i].val != code)
		i++;
	return i;
}

static struct page_label label_flag(const struct cli_flag *flag)
{
	struct page_label label;

	if (flag->letter)
		STR_FORMAT(label.text, "-%c/--%s", flag->letter, flag->name);
	else
		STR_FORMAT(label.text, "--%s", flag->name);
	return label;
}

static int refuse(const struct command *command, const struct flag_list *list, int code,
		  const char *word, struct error *err)
{
	size_t index = find_flag(list, optopt);

	if (index < list->count)
		return error_set(err, EINVAL, "%s %s", label_flag(list->flags[index]).text,
				 code == ':' ? "needs a value" : "takes no value");
	if (optopt)
		return error_set(err, EINVAL, "unknown flag -%c (see quietcore %s --help)", optopt,
				 command->name);
	return error_set(err, EINVAL, "unknown or ambiguous flag %s (see quietcore %s --help)",
			 word, command->name);
}

static int take_operand(const struct command *command, const char *word, struct cli_arguments *out,
			struct error *err)
{
	if (!command->operands || command->takes_program || out->operand)
		return error_set(err, EINVAL, "unexpected word '%s' (see quietcore %s --help)",
				 word, command->name);
	out->operand = word;
	return 0;
}

/* An optional value may follow an equals sign, or be the next word unless that is a flag. */
static const char *optional_value(int argc, char **argv)
{
	if (optarg)
		return optarg + (optarg[0] == '=' && optarg == argv[optind - 1] + 2);
	return optind < argc && argv[optind][0] != '-' ? argv[optind++] : NULL;
}

int command_parse(const struct command *command, int argc, char **argv, void *options,
		  struct cli_arguments *out, struct error *err)
{
	struct flag_list list;
	int rc = 0;

	list_flags(command, &list);
	*out = (struct cli_arguments){ .root = "" };
	optind = 0;
	while (rc == 0 && !out->showed_help) {
		int code = (command->takes_one_dash ? getopt_long_only : getopt_long)(
			argc, argv, list.letters, list.names, NULL);
		size_t index = find_flag(&list, code);

		if (code == -1)
			break;
		if (code == 1) {
			rc = take_operand(command, optarg, out, err);
		} else if (index == list.count) {
			rc = refuse(command, &list, code, argv[optind - 1], err);
		} else {
			const struct cli_flag *flag = list.flags[index];
			char *base = index < list.own_count ? options : (void *)out;

			rc = flag->parse(is_optional(flag) ? optional_value(argc, argv) : optarg,
					 base + flag->offset, err);
			if (rc < 0)
				error_prefix(err, "%s", label_flag(flag).text);
		}
	}
	if (rc == 0 && out->showed_help) {
		AUTO_PAGE struct page page = page_new();

		page.has_colour &= !command->help_to_stderr;
		command_write_help(command, &page);
		return page_explain(buf_write_fd(&page.text, command->help_to_stderr
								     ? STDERR_FILENO
								     : STDOUT_FILENO),
				    err);
	}
	if (rc == 0 && command->takes_program && optind < argc) {
		out->program = argv + optind;
		return 0;
	}
	if (rc == 0 && command->takes_program && str_equal(argv[argc - 1], "--"))
		return error_set(err, EINVAL, "a command must follow --");
	while (rc == 0 && optind < argc)
		rc = take_operand(command, argv[optind++], out, err);
	return rc;
}

static void write_flag(struct page *page, const struct cli_flag *flag)
{
	char letter[8] = "", lead[96];

	if (flag->letter)
		STR_FORMAT(letter, "-%c,", flag->letter);
	STR_FORMAT(lead, "  %-3s --%s %s", letter, flag->name, flag->value ? flag->value : "");
	if (strlen(lead) >= HELP_COLUMN) {
		page_row(page, STYLE_PLAIN, lead, (int)strlen(lead), "%s", "");
		lead[0] = '\0';
	}

	char padded[sizeof(lead)];
	STR_FORMAT(padded, "%-*s", HELP_COLUMN, lead);
	page_paragraph(page, STYLE_PLAIN, padded, "%s", flag->help);
}

void command_write_help(const struct command *command, struct page *page)
{
	struct flag_list list;

	list_flags(command, &list);
	page_paragraph(page, STYLE_BOLD, "Usage: ", "quietcore %s [FLAGS] %s", command->name,
		       command->operands ? command->operands : "");
	page_blank(page);
	page_paragraph(page, STYLE_PLAIN, "", "%s", command->description);
	page_blank(page);
	for (size_t i = 0; i < list.count; i++)
		write_flag(page, list.flags[i]);
	buf_printf(&page->text, "\nExamples:\n%s", command->examples);
}

static void add_member(struct buf *out, const char *lead, const char *text)
{
	buf_puts(out, lead);
	text_add_json(out, text ?: "");
}

void command_write_json(const struct command *command, struct buf *out)
{
	struct flag_list list;

	list_flags(command, &list);
	add_member(out, "{\"name\": ", command->name);
	add_member(out, ", \"summary\": ", command->summary);
	add_member(out, ", \"operands\": ", command->operands);
	add_member(out, ", \"description\": ", command->description);
	add_member(out, ", \"examples\": ", command->examples);
	buf_puts(out, ", \"flags\": [");
	for (size_t i = 0; i < list.count; i++) {
		add_member(out, i ? ",\n  {\"name\": " : "\n  {\"name\": ", list.flags[i]->name);
		add_member(out, ", \"letter\": ", (char[]){ list.flags[i]->letter, '\0' });
		add_member(out, ", \"value\": ", list.flags[i]->value);
		add_member(out, ", \"help\": ", list.flags[i]->help);
		buf_puts(out, "}");
	}
	buf_puts(out, "]}");
}
