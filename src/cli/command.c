/* Parses a command's flags with getopt, and writes its help and its JSON description. */
#include "cli/command.h"

#include <assert.h>
#include <getopt.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#define FLAG_LIMIT 64
#define HELP_COLUMN 28
/* For a flag without a letter, getopt returns this number plus the flag's index in the list. */
#define NAME_ONLY 256
/* getopt returns this for a word that is no flag. */
#define OPERAND 1

static int parse_root_directory(const char *text, void *place, struct error *err)
{
	struct stat directory;

	if (stat(text, &directory) < 0)
		return error_system(err, errno, "%s", text);
	if (!S_ISDIR(directory.st_mode))
		return error_system(err, ENOTDIR, "%s", text);
	*(const char **)place = str_equal(text, "/") ? "" : text;
	return 0;
}

static int parse_help(UNUSED const char *text, void *place, UNUSED struct error *err)
{
	*(bool *)place = true;
	return 0;
}

static const struct cli_flag root_flags[] = {
	{ 0, "root", "DIR", parse_root_directory, offsetof(struct cli_arguments, root),
	  "read /sys and /proc under DIR, such as a host's mounts in a container" },
	{ 0 },
};

#define HELP_FLAG(letter)                                                                      \
	{                                                                                      \
		letter, "help", NULL, parse_help, offsetof(struct cli_arguments, showed_help), \
			"show this help"                                                       \
	}
static const struct cli_flag help_flags[] = { HELP_FLAG('h'), { 0 } };
static const struct cli_flag long_help_flags[] = { HELP_FLAG(0), { 0 } };

struct flag_list {
	const struct cli_flag *flags[FLAG_LIMIT];
	size_t count, own_count; /* the common ones come last */
	struct option names[FLAG_LIMIT];
	char letters[3 * FLAG_LIMIT + 3];
};

static bool is_optional(const struct cli_flag *flag)
{
	return flag->value && flag->value[0] == '[';
}

/* An ignored flag is accepted, because a release has offered it, but it has no effect. */
static bool is_ignored(const struct command *command, const struct cli_flag *flag)
{
	return command->ignores_root && flag->parse == parse_root_directory;
}

static int argument_kind(const struct cli_flag *flag)
{
	if (!flag->value)
		return no_argument;
	return is_optional(flag) ? optional_argument : required_argument;
}

static void add_table(struct flag_list *list, const struct cli_flag *table)
{
	for (const struct cli_flag *flag = table; flag->name; flag++) {
		size_t used = strlen(list->letters);
		/* getopt's constants equal the number of colons that follow the letter. */
		int colons = argument_kind(flag);

		assert(list->count < FLAG_LIMIT);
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
	/* With "-:", getopt returns operands in order, and reports a missing value as ':'. */
	*list = (struct flag_list){ .letters = "-:" };
	for (size_t i = 0; i < ARRAY_SIZE(command->flags) && command->flags[i]; i++)
		add_table(list, command->flags[i]);
	list->own_count = list->count;
	add_table(list, root_flags);
	/* To cyclictest, -h means a histogram. */
	add_table(list, strchr(list->letters, 'h') ? long_help_flags : help_flags);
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
	if (!*word && command->skips_empty_words)
		return 0;
	if (!command->operands || command->takes_program || (out->operand && !command->takes_many))
		return error_set(err, EINVAL, "unexpected word '%s' (see quietcore %s --help)",
				 word, command->name);
	out->operand = out->operand ?: word;
	if (!command->takes_many)
		return 0;

	const char **place = ARRAY_PUSH(out->operands, out->operand_count);
	if (!place)
		return error_no_memory(err);
	*place = word;
	return 0;
}

/* An optional value may follow an equals sign, or be the next word unless that is a flag. */
static const char *optional_value(const struct command *command, int argc, char **argv)
{
	if (optarg)
		return optarg + (optarg[0] == '=' && optarg == argv[optind - 1] + 2);
	if (command->skips_empty_words && optind < argc && !*argv[optind])
		return NULL;
	return optind < argc && argv[optind][0] != '-' ? argv[optind++] : NULL;
}

/*
 * Fills `names` with the flags among which getopt is to look for `word`. A flag is left out if the
 * word abbreviates an older one, as it would make that abbreviation ambiguous.
 */
static void choose_names(const struct flag_list *list, const char *word, struct option *names)
{
	const char *name = word + strspn(word, "-");
	size_t length = strcspn(name, "="), count = 0;
	unsigned newest = UINT_MAX;

	for (size_t i = 0; i < list->count; i++)
		if (!strncmp(list->flags[i]->name, name, length))
			newest = MIN(newest, list->flags[i]->added);
	for (size_t i = 0; i < list->count; i++) {
		const struct cli_flag *flag = list->flags[i];
		bool is_exact = !strncmp(flag->name, name, length) && !flag->name[length];

		if (flag->added <= newest || is_exact)
			names[count++] = list->names[i];
	}
	names[count] = (struct option){ 0 };
}

/* As getopt_long. */
static int next_code(const struct command *command, const struct flag_list *list, int argc,
		     char **argv)
{
	struct option names[FLAG_LIMIT + 1];
	int next = MAX(optind, 1);

	choose_names(list, next < argc ? argv[next] : "", names);
	if (command->takes_one_dash)
		return getopt_long_only(argc, argv, list->letters, names, NULL);
	return getopt_long(argc, argv, list->letters, names, NULL);
}

/* Stops at --help, at "--" or at the end, and leaves optind there. */
static int parse_flags(const struct command *command, int argc, char **argv, void *options,
		       struct cli_arguments *out, struct error *err)
{
	struct flag_list list;

	list_flags(command, &list);
	optind = 0;
	while (!out->showed_help) {
		int code = next_code(command, &list, argc, argv);

		if (code == -1)
			break;
		if (code == OPERAND) {
			int rc = take_operand(command, optarg, out, err);

			if (rc < 0)
				return rc;
			continue;
		}

		size_t index = find_flag(&list, code);
		if (index == list.count)
			return refuse(command, &list, code, argv[optind - 1], err);

		const struct cli_flag *flag = list.flags[index];
		const char *value =
			is_optional(flag) ? optional_value(command, argc, argv) : optarg;
		char *base = index < list.own_count ? options : (void *)out;
		int rc = flag->parse(value, base + flag->offset, err);
		if (rc < 0)
			return error_wrap(err, rc, "%s", label_flag(flag).text);
	}
	return 0;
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

static int show_help(const struct command *command, struct error *err)
{
	AUTO_PAGE struct page page = page_new();
	int fd = command->help_to_stderr ? STDERR_FILENO : STDOUT_FILENO;
	struct flag_list list;

	list_flags(command, &list);
	page.has_colour &= !command->help_to_stderr;
	page_paragraph(&page, STYLE_BOLD, "Usage: ", "quietcore %s [FLAGS] %s", command->name,
		       command->operands ? command->operands : "");
	page_blank(&page);
	page_paragraph(&page, STYLE_PLAIN, "", "%s", command->description);
	page_blank(&page);
	for (size_t i = 0; i < list.count; i++)
		if (!is_ignored(command, list.flags[i]))
			write_flag(&page, list.flags[i]);
	buf_printf(&page.text, "\nExamples:\n%s", command->examples);
	return page_explain(buf_write_fd(&page.text, fd), err);
}

int command_parse(const struct command *command, int argc, char **argv, void *options,
		  struct cli_arguments *out, struct error *err)
{
	*out = (struct cli_arguments){ .root = "" };

	int rc = parse_flags(command, argc, argv, options, out, err);
	if (rc < 0)
		return rc;
	if (out->showed_help)
		return show_help(command, err);
	if (command->takes_program && optind < argc) {
		out->program = argv + optind;
		return 0;
	}
	if (command->takes_program && str_equal(argv[argc - 1], "--"))
		return error_set(err, EINVAL, "a command must follow --");
	for (; optind < argc; optind++) {
		rc = take_operand(command, argv[optind], out, err);
		if (rc < 0)
			return rc;
	}
	return 0;
}

static void add_member(struct buf *out, const char *lead, const char *text)
{
	buf_puts(out, lead);
	text_add_json(out, text ?: "");
}

/* Appends an array of the flags that are ignored, or of those that are not. */
static void add_flags(struct buf *out, const struct command *command, bool ignored)
{
	const char *lead = "\n  {\"name\": ";
	struct flag_list list;

	list_flags(command, &list);
	buf_puts(out, "[");
	for (size_t i = 0; i < list.count; i++) {
		const struct cli_flag *flag = list.flags[i];

		if (is_ignored(command, flag) != ignored)
			continue;
		add_member(out, lead, flag->name);
		add_member(out, ", \"letter\": ", (char[]){ flag->letter, '\0' });
		add_member(out, ", \"value\": ", flag->value);
		add_member(out, ", \"help\": ", flag->help);
		buf_puts(out, "}");
		lead = ",\n  {\"name\": ";
	}
	buf_puts(out, "]");
}

void command_write_json(const struct command *command, struct buf *out)
{
	add_member(out, "{\"name\": ", command->name);
	add_member(out, ", \"summary\": ", command->summary);
	add_member(out, ", \"operands\": ", command->operands);
	add_member(out, ", \"description\": ", command->description);
	add_member(out, ", \"examples\": ", command->examples);
	buf_puts(out, ", \"flags\": ");
	add_flags(out, command, false);
	buf_puts(out, ", \"ignored_flags\": ");
	add_flags(out, command, true);
	buf_puts(out, "}");
}
