/* Parses the core and process groups that are to be monitored. */
#include "rdt/plan.h"

#include <ctype.h>
#include <string.h>

#include "host/tasks.h"
#include "rdt/resctrl.h"

#define BLANKS " \t\r\n"

void rdt_plan_free(struct rdt_plan *plan)
{
	FOR_EACH(spec, plan->specs, plan->count) {
		free(spec->name);
		free(spec->path);
	}
	free(plan->specs);
	followed_selection_free(&plan->selection);
	*plan = (struct rdt_plan){ 0 };
}

static int add_spec(struct rdt_plan *plan, const struct rdt_spec *model, const char *name,
		    struct error *err)
{
	FOR_EACH(other, plan->specs, plan->count) {
		if (model->kind == RDT_CORES && cpuset_overlaps(&other->cpus, &model->cpus) &&
		    other->kind == RDT_CORES) {
			struct cpuset both = cpuset_common(&other->cpus, &model->cpus);

			return error_set(err, EINVAL, "\"%.80s\" and \"%.80s\" both have %s",
					 other->name, name, cpuset_label(&both).text);
		}
		if (str_equal(other->name, name))
			return error_set(err, EINVAL, "two groups are named \"%.80s\"", name);
	}

	AUTO_FREE char *copy = strdup(name);
	struct rdt_spec *spec = copy ? ARRAY_PUSH(plan->specs, plan->count) : NULL;
	if (!spec)
		return error_no_memory(err);
	*spec = *model;
	spec->name = MOVE(copy);
	return 0;
}

static int add_each(struct rdt_plan *plan, const struct cpuset *cpus, bool is_not_decimal,
		    struct error *err)
{
	CPUSET_FOR_EACH(cpu, cpus) {
		struct rdt_spec spec = { RDT_CORES, .cpus = cpuset_of(cpu), is_not_decimal };
		char name[16];

		STR_FORMAT(name, "%d", cpu);

		int rc = add_spec(plan, &spec, name, err);
		if (rc < 0)
			return rc;
	}
	return 0;
}

static char *trimmed(const char *text)
{
	text += strspn(text, BLANKS);

	size_t length = strlen(text);
	while (length && strchr(BLANKS, text[length - 1]))
		length--;
	return strndup(text, length);
}

/* A number as C writes it. */
static int scan_cpu(const char **cursor, int *out, bool *is_not_decimal, struct error *err)
{
	const char *first = *cursor + strspn(*cursor, BLANKS);
	char *end;

	first += *first == '+';
	if (!isdigit((unsigned char)*first))
		return error_set(err, EINVAL, "a CPU's number was expected at '%.20s'", first);

	unsigned long long number = strtoull(first, &end, 0);
	if (isdigit((unsigned char)*end))
		return error_set(err, EINVAL,
				 "a leading 0 makes '%.20s' octal, which has no digit %c", first,
				 *end);
	if (number >= CPUSET_LIMIT)
		return error_set(err, ERANGE, "CPU %.*s does not exist", (int)MIN(end - first, 30),
				 first);
	*is_not_decimal |= *first == '0' && end > first + 1;
	*out = (int)number;
	*cursor = end;
	return 0;
}

static int parse_list(const char *at, struct rdt_spec *spec, struct error *err)
{
	while (*(at += strspn(at, "," BLANKS))) {
		int first = 0, last, rc = scan_cpu(&at, &first, &spec->is_not_decimal, err);

		last = first;
		if (rc == 0 && *at == '-') {
			at++;
			rc = scan_cpu(&at, &last, &spec->is_not_decimal, err);
		}
		if (rc < 0)
			return rc;
		if (*at && *at != ',')
			return error_set(err, EINVAL, "a comma was expected at '%.20s'", at);
		for (int cpu = MIN(first, last); cpu <= MAX(first, last); cpu++)
			cpuset_add(&spec->cpus, cpu);
	}
	return cpuset_is_empty(&spec->cpus) ? error_set(err, EINVAL, "it names no CPU") : 0;
}

/* Reads the CPUs of a list, or of a list in brackets, whose closing bracket is cut off. */
static int parse_cores(char *text, const struct host *host, struct rdt_spec *spec,
		       struct error *err)
{
	if (*text == '[') {
		char *last = text + strlen(text) - 1;

		if (*last != ']')
			return error_set(err, EINVAL, "it must end with its ]");
		*last = '\0';
		text++;
	}

	int rc = parse_list(text, spec, err);
	if (rc < 0)
		return rc;
	return host_check_online(host, &spec->cpus, err);
}

int rdt_plan_add_cores(struct rdt_plan *plan, const struct host *host, const char *text,
		       struct error *err)
{
	AUTO_FREE char *name = trimmed(text);
	struct rdt_spec spec = { RDT_CORES };

	if (!name)
		return error_no_memory(err);
	if (!*name)
		return 0;

	int rc = parse_cores(name, host, &spec, err);
	if (rc < 0)
		return error_wrap(err, rc, "\"%.80s\"", text);
	if (*name == '[')
		return add_each(plan, &spec.cpus, spec.is_not_decimal, err);
	return add_spec(plan, &spec, name, err);
}

int rdt_plan_default_cores(struct rdt_plan *plan, const struct host *host, struct error *err)
{
	FOR_EACH(spec, plan->specs, plan->count)
		if (spec->kind == RDT_CORES)
			return 0;
	return add_each(plan, &host->online, false, err);
}

/* Moves to the next name of a list, and returns its length; 0 at the end. */
static size_t next_name(const char **cursor)
{
	*cursor += strspn(*cursor, "," BLANKS);
	return strcspn(*cursor, ",");
}

static bool list_has(const char *list, const char *name, size_t length)
{
	for (size_t own; (own = next_name(&list)); list += own)
		if (own == length && memcmp(list, name, length) == 0)
			return true;
	return false;
}

bool rdt_spec_has_process(const struct rdt_spec *spec, const char *name)
{
	return spec->kind == RDT_PROCESSES && list_has(spec->name, name, strlen(name));
}

int rdt_plan_add_processes(struct rdt_plan *plan, const char *text, struct error *err)
{
	AUTO_FREE char *list = trimmed(text);
	const char *at = list;

	if (!list)
		return error_no_memory(err);
	if (strstr(list, ",,") || !next_name(&at))
		return error_set(err, EINVAL, "\"%.80s\" has an empty name", text);
	for (size_t length; (length = next_name(&at)); at += length) {
		bool is_repeated = list_has(at + length, at, length);

		FOR_EACH(other, plan->specs, plan->count)
			is_repeated |=
				other->kind == RDT_PROCESSES && list_has(other->name, at, length);
		if (length > TASK_NAME_SIZE)
			return error_set(
				err, EINVAL,
				"Linux keeps 15 bytes of a process's name, so write \"%.15s\"", at);
		if (is_repeated)
			return error_set(err, EINVAL, "the process \"%.*s\" is named twice",
					 (int)length, at);
	}
	return add_spec(plan, &(struct rdt_spec){ RDT_PROCESSES }, list, err);
}

int rdt_plan_add_existing(struct rdt_plan *plan, const char *root, struct error *err)
{
	AUTO_RESCTRL_GROUPS struct resctrl_groups listing = { 0 };
	struct resctrl resctrl;
	int rc = resctrl_open(&resctrl, root, err);

	if (rc < 0)
		return rc;
	rc = resctrl_list(&resctrl, &listing);
	resctrl_close(&resctrl);
	if (rc < 0)
		return error_system(err, -rc, "cannot list resctrl's groups");
	FOR_EACH(group, listing.groups, listing.count) {
		struct rdt_spec spec = { RDT_EXISTING, .cpus = group->cpus };

		rc = add_spec(plan, &spec, group->path[0] ? group->path : "/", err);
		if (rc < 0)
			return rc;
		plan->specs[plan->count - 1].path = MOVE(group->path);
	}
	return 0;
}

bool rdt_spec_remark(const struct rdt_spec *spec, struct error *out)
{
	const char *at = spec->name;

	if (spec->is_not_decimal) {
		error_format(out, "group %.80s was not written in decimal, and means %s",
			     spec->name, cpuset_label(&spec->cpus).text);
		return true;
	}
	if (spec->kind != RDT_PROCESSES)
		return false;
	for (size_t length; (length = next_name(&at)); at += length)
		if (length == TASK_NAME_SIZE) {
			error_format(out,
				     "\"%.16s\" never matches, as Linux keeps 15 bytes of a "
				     "process's name",
				     at);
			return true;
		}
	return false;
}
