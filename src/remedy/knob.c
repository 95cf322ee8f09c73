/* Reads, writes and compares the values of knobs. */

#include "remedy/knob.h"

#include <assert.h>
#include <string.h>

#include "base/kfile.h"
#include "host/cmdline.h"

const char *knob_target_noun(const struct knob *knob)
{
	static const char *const nouns[] = {
		[KNOB_ONCE] = "",	 [KNOB_EACH_CPU] = "CPU",     [KNOB_EACH_SIBLING] = "CPU",
		[KNOB_EACH_IRQ] = "IRQ", [KNOB_EACH_QUEUE] = "queue", [KNOB_EACH_TASK] = "thread",
	};

	return knob_id_of(knob) == KNOB_PROCESS_CGROUP ? "process" : nouns[knob->targets];
}

void knob_add_path(const struct knob *knob, const char *target, struct buf *out)
{
	assert(knob->path);
	buf_printf(out, "%s%s%s", knob->path, target, knob->path_end ? knob->path_end : "");
}

/*
 * If the command line repeats an option, this gives the last value. An option that is given without
 * a value has none to report, since "" stands for an option that is not given.
 */
static int read_boot_option(const struct host *host, const char *name, struct buf *out)
{
	const char *cursor = host->identity.cmdline;
	struct cmdline_word word;
	bool is_bare = false;

	if (!*cursor)
		return -ENOENT;
	buf_clear(out);
	while (cmdline_next(&cursor, &word))
		if (str_equal(word.name, name)) {
			buf_clear(out);
			buf_puts(out, word.has_value ? word.value : "");
			is_bare = !word.has_value || !word.value[0];
		}
	if (is_bare)
		return -ENODATA;
	return out->failed ? -ENOMEM : 0;
}

static int read_file(const struct knob *knob, const struct host *host, const char *target,
		     struct buf *out)
{
	AUTO_BUF struct buf path = { 0 }, text = { 0 };

	if (knob->requested_path && kfile_exists(host->root, "%s", knob->requested_path))
		buf_puts(&path, knob->requested_path);
	else
		knob_add_path(knob, target, &path);
	if (path.failed)
		return -ENOMEM;

	int rc = kfile_read(host->root, &text, "%s", buf_str(&path));
	if (rc < 0)
		return rc;

	const char *value = buf_str(&text), *end = value + text.length;
	if (knob->lists_choices) {
		const char *bracket = strchr(value, '[');

		end = bracket ? strchr(bracket, ']') : NULL;
		if (!end)
			return -EINVAL;
		value = bracket + 1;
	}
	/* Older kernels end some files with a second newline. */
	while (end > value && strchr("\n ", end[-1]))
		end--;
	buf_clear(out);
	buf_add(out, value, end - value);
	return out->failed ? -ENOMEM : 0;
}

int knob_read(const struct knob *knob, const struct host *host, const char *target, struct buf *out)
{
	if (knob->method == KNOB_BY_BOOT_LOADER)
		return read_boot_option(host, target, out);
	if (!knob->access || !knob->access->read)
		return read_file(knob, host, target, out);
	buf_clear(out);

	int rc = knob->access->read(host, target, out);
	return out->failed ? -ENOMEM : rc;
}

int knob_write(const struct knob *knob, const struct host *host, const char *target,
	       const char *value, struct error *err)
{
	AUTO_BUF struct buf path = { 0 }, line = { 0 };

	if (knob->access)
		return knob->access->write(host, target, value, err);
	knob_add_path(knob, target, &path);
	buf_printf(&line, "%s\n", value);
	if (path.failed || line.failed)
		return error_no_memory(err);

	int rc = kfile_write(host->root, line.data, "%s", path.data);
	if (rc < 0)
		return error_system(err, -rc, "cannot write %.100s to %.300s", value, path.data);
	return 0;
}

void knob_add_sysctl_name(const struct knob *knob, struct buf *out)
{
	const char *name = str_after(knob->path, "/proc/sys/");

	assert(name);
	for (; *name; name++)
		buf_add(out, *name == '/' ? "." : name, 1);
}

bool knob_takes_cpus(const struct knob *knob)
{
	return knob->takes_list || knob->takes_mask;
}

bool knob_parse_cpus(const struct knob *knob, const char *value, struct cpuset *out)
{
	struct error ignored;

	if (knob->takes_mask)
		return cpuset_parse_mask(value, out);
	return knob->takes_list && cpuset_parse(value, out, &ignored) == 0;
}

void knob_format_cpus(const struct knob *knob, const struct cpuset *cpus, struct buf *out)
{
	if (knob->takes_mask)
		cpuset_format_mask(cpus, out);
	else
		cpuset_format(cpus, out);
}

bool knob_values_equal(const struct knob *knob, const struct host *host, const char *a,
		       const char *b)
{
	struct cpuset a_cpus, b_cpus;

	if (str_equal(a, b))
		return true;
	if (!knob_parse_cpus(knob, a, &a_cpus) || !knob_parse_cpus(knob, b, &b_cpus))
		return false;
	a_cpus = cpuset_common(&a_cpus, &host->online);
	b_cpus = cpuset_common(&b_cpus, &host->online);
	return cpuset_equal(&a_cpus, &b_cpus);
}

bool knob_is_quiet(const struct knob *knob, const char *value)
{
	return str_equal(value, knob->quiet_value) ||
	       (knob->is_quiet_enough && knob->is_quiet_enough(value));
}
