/* Reads the kernel options that grubby or update-grub has stored for the next boot. */
#include "host/boot_loader.h"

#include <string.h>

#include "base/kfile.h"
#include "host/cmdline.h"

/* A file for each kernel, in the form of the Boot Loader Specification. */
#define ENTRY_FOLDER "/boot/loader/entries"

#define NAME_LETTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_"

/* Appends the value of a variable in GRUB's environment, which has a line NAME=VALUE for each. */
static void add_variable(struct buf *out, const struct buf *environment, const char *name)
{
	for (const char *line = buf_str(environment); *line; line += strspn(line, "\n")) {
		const char *rest = str_after(line, name);

		if (rest && *rest == '=') {
			buf_add(out, rest + 1, strcspn(rest + 1, "\n"));
			return;
		}
		line += strcspn(line, "\n");
	}
}

/* Expands $NAME and ${NAME}. grubby edits $kernelopts, but no other variable, such as tuned's. */
static void expand_options(const char *at, const struct buf *environment, struct boot_loader *out)
{
	/* An entry of unknown variables is still an entry, so its options are never empty. */
	buf_puts(&out->options, " ");
	while (*at && *at != '\n') {
		char name[64];

		if (*at != '$') {
			buf_add(&out->options, at++, 1);
			continue;
		}

		bool has_braces = at[1] == '{';
		at += has_braces ? 2 : 1;

		int length = (int)strspn(at, NAME_LETTERS);
		STR_FORMAT(name, "%.*s", length, at);
		at += length;
		if (has_braces && *at == '}')
			at++;
		add_variable(&out->options, environment, name);
		if (!str_equal(name, "kernelopts")) {
			add_variable(&out->foreign, environment, name);
			buf_puts(&out->foreign, " ");
		}
	}
}

/* Reads the entry that GRUB boots by default, which is the one that our command changes. */
static int read_entry(const struct host *host, struct boot_loader *out)
{
	AUTO_KFILE_LIST struct kfile_list running =
		kfile_glob(host->root, ENTRY_FOLDER "/*-%s.conf", host->identity.kernel);
	AUTO_BUF struct buf environment = { 0 }, id = { 0 }, text = { 0 };

	kfile_read(host->root, &environment, "/boot/grub2/grubenv");
	add_variable(&id, &environment, "saved_entry");
	if (kfile_read(host->root, &text, ENTRY_FOLDER "/%s.conf", buf_str(&id)) < 0 &&
	    running.count)
		kfile_read(host->root, &text, "%s", running.paths[0]);

	const char *line = kfile_find_key(buf_str(&text), "options");
	if (line)
		expand_options(line, &environment, out);
	return environment.failed || id.failed || text.failed ? -ENOMEM : 0;
}

/* Copies a shell script without its comments, and with each command on one line. */
static void join_lines(const char *script, struct buf *out)
{
	char quote = '\0';

	for (const char *at = script; *at; at++) {
		if (*at == '\\' && at[1] && quote != '\'') {
			if (at[1] != '\n')
				buf_add(out, at, 2);
			at++;
		} else if (*at == '#' && !quote && (at == script || strchr(" \t\n", at[-1]))) {
			at += strcspn(at, "\n") - 1;
		} else {
			if (*at == quote)
				quote = '\0';
			else if (!quote && strchr("\"'", *at))
				quote = *at;
			buf_add(out, quote && *at == '\n' ? " " : at, 1);
		}
	}
}

/*
 * Applies a shell line like NAME="$NAME more" to `variable`, if it assigns `name`. Returns whether
 * the line drops the earlier value.
 */
static bool follow_assignment(const char *line, const char *name, struct buf *variable)
{
	line += strspn(line, " \t");
	if (str_after(line, "export "))
		line += strlen("export ");

	const char *value = str_after(line, name);
	if (!value || *value++ != '=')
		return false;

	bool is_reset = !strstr(value, name);
	if (is_reset)
		buf_clear(variable);

	const char *end = value + strcspn(value, " \t");
	if (*value == '"' || *value == '\'') {
		end = strchrnul(value + 1, *value);
		value++;
	}
	buf_printf(variable, " %.*s", (int)(end - value), value);
	return is_reset;
}

/* update-grub runs these files in order, and joins two of their variables. */
static int read_grub_defaults(const char *root, struct boot_loader *out)
{
	AUTO_KFILE_LIST struct kfile_list more = kfile_glob(root, "/etc/default/grub.d/*.cfg");
	AUTO_BUF struct buf text = { 0 }, for_every_entry = { 0 }, for_default_entry = { 0 };

	for (size_t i = 0; i <= more.count; i++) {
		const char *path = i ? more.paths[i - 1] : "/etc/default/grub";
		AUTO_BUF struct buf script = { 0 };

		if (kfile_read(root, &text, "%s", path) == -ENOMEM)
			return -ENOMEM;
		join_lines(buf_str(&text), &script);
		if (script.failed)
			return -ENOMEM;
		if (!strstr(path, "/quietcore-"))
			buf_printf(&out->foreign, "%s\n", buf_str(&script));
		for (char *rest = script.data, *line; (line = strsep(&rest, "\n"));) {
			if (follow_assignment(line, "GRUB_CMDLINE_LINUX", &for_every_entry)) {
				buf_clear(&out->last_reset);
				buf_puts(&out->last_reset, path);
			}
			follow_assignment(line, "GRUB_CMDLINE_LINUX_DEFAULT", &for_default_entry);
		}
	}
	buf_printf(&out->options, "%s%s", buf_str(&for_every_entry), buf_str(&for_default_entry));
	return for_every_entry.failed || for_default_entry.failed ? -ENOMEM : 0;
}

int boot_loader_read(const struct host *host, struct boot_loader *out)
{
	const char *root = host->root;
	int rc = 0;

	if (kfile_exists(root, "/usr/sbin/grubby")) {
		out->tool = BOOT_TOOL_GRUBBY;
		rc = read_entry(host, out);
	} else if (kfile_exists(root, "/usr/sbin/update-grub")) {
		if (kfile_exists(root, "/etc/default/grub.d"))
			out->tool = BOOT_TOOL_UPDATE_GRUB;
		rc = read_grub_defaults(root, out);
	}
	if (out->options.failed || out->foreign.failed || out->last_reset.failed)
		rc = -ENOMEM;
	if (rc < 0)
		boot_loader_free(out);
	return rc;
}

void boot_loader_free(struct boot_loader *loader)
{
	buf_free(&loader->options);
	buf_free(&loader->foreign);
	buf_free(&loader->last_reset);
	loader->tool = BOOT_TOOL_NONE;
}

bool boot_loader_is_overridden(const struct boot_loader *loader, const char *name)
{
	char ours[128];

	STR_FORMAT(ours, GRUB_FILE_FORMAT, name);
	return strcmp(buf_str(&loader->last_reset), ours) > 0;
}

/* Whether the text has "NAME=" anywhere. The kernel takes "-" for "_". */
static bool mentions(const char *text, const char *name)
{
	for (; *text; text++) {
		size_t i = 0;

		while (name[i] && (text[i] == name[i] || (text[i] == '-' && name[i] == '_')))
			i++;
		if (!name[i] && text[i] == '=')
			return true;
	}
	return false;
}

bool boot_loader_can_set(const struct boot_loader *loader, const struct host *host,
			 const char *name)
{
	const char *options = buf_str(&loader->options);
	bool is_running = cmdline_has(host->identity.cmdline, name, NULL);

	if (mentions(buf_str(&loader->foreign), name))
		return false;
	/* A running option that the settings do not show comes from a place that we do not know. */
	if (loader->tool == BOOT_TOOL_GRUBBY)
		return !is_running || !*options || cmdline_has(options, name, NULL);
	return loader->tool == BOOT_TOOL_UPDATE_GRUB && !boot_loader_is_overridden(loader, name) &&
	       (!is_running || kfile_exists(host->root, GRUB_FILE_FORMAT, name));
}
