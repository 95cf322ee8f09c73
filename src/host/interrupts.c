/* Parses /proc/interrupts and /proc/softirqs. */
#include "host/interrupts.h"

#include <ctype.h>
#include <string.h>

#include "base/kfile.h"

/* A device's line ends "CHIP HWIRQ-TYPE   NAMES", and the names follow the last run of blanks. */
static const char *describe(const char *label, const char *rest)
{
	rest += strspn(rest, " ");
	if (isdigit((unsigned char)*label))
		for (const char *gap; (gap = strstr(rest, "  "));)
			rest = gap + strspn(gap, " ");
	return *rest ? rest : label;
}

/* `indexes` gives, for each column, its index in a row's counts, or -1 if its CPU is not wanted. */
static int add_row(struct interrupts *table, char *line, const int *indexes, size_t columns,
		   bool is_soft)
{
	const char *label = strsep(&line, ":");
	const char *at = line;
	AUTO_FREE uint32_t *counts = calloc(cpuset_count(&table->cpus) + 1, sizeof(*counts));

	if (!counts)
		return -ENOMEM;
	for (size_t column = 0; column < columns; column++) {
		uint64_t count;

		at = at ? at + strspn(at, " ") : "";
		if (!scan_u64(&at, &count))
			return 0; /* a machine-wide row, like ERR */
		if (indexes[column] >= 0)
			counts[indexes[column]] = (uint32_t)count;
	}

	struct interrupt_row *row = ARRAY_PUSH(table->rows, table->count);
	if (!row)
		return -ENOMEM;
	label += strspn(label, " ");
	STR_COPY(row->label, label);
	STR_COPY(row->name, describe(label, at ? at : ""));
	row->is_soft = is_soft;
	row->counts = MOVE(counts);
	return 0;
}

static int read_table(const char *root, bool is_soft, struct interrupts *table)
{
	AUTO_BUF struct buf text = { 0 };
	AUTO_FREE int *indexes = NULL;
	size_t columns = 0;
	int rc = kfile_read(root, &text, "/proc/%s", is_soft ? "softirqs" : "interrupts");

	if (rc < 0)
		return rc;

	char *rest = text.data;
	int wanted = cpuset_next(&table->cpus, 0), place = 0;
	for (const char *at = strsep(&rest, "\n"); at && (at = strstr(at, "CPU"));) {
		int *index = ARRAY_PUSH(indexes, columns);
		uint64_t cpu = 0;

		if (!index)
			return -ENOMEM;
		at += 3;
		scan_u64(&at, &cpu);
		for (; wanted >= 0 && (uint64_t)wanted < cpu; place++)
			wanted = cpuset_next(&table->cpus, wanted + 1);
		*index = (uint64_t)wanted == cpu ? place : -1;
	}
	if (!columns)
		return -ENODATA; /* a container may mask the file */
	for (char *line; (line = strsep(&rest, "\n"));) {
		rc = add_row(table, line, indexes, columns, is_soft);
		if (rc < 0)
			return rc;
	}
	return 0;
}

int interrupts_read(const char *root, const struct cpuset *cpus, struct interrupts *out)
{
	interrupts_free(out);
	out->cpus = *cpus;

	int rc = read_table(root, false, out);
	if (rc == 0)
		rc = read_table(root, true, out);
	if (rc < 0)
		interrupts_free(out);
	return rc;
}

void interrupts_free(struct interrupts *table)
{
	FOR_EACH(row, table->rows, table->count)
		free(row->counts);
	free(table->rows);
	*table = (struct interrupts){ 0 };
}

const struct interrupt_row *interrupts_match(const struct interrupts *table,
					     const struct interrupts *other, size_t index)
{
	/* Rows seldom come or go, so the search starts where the row most likely is. */
	for (size_t i = 0; i < table->count; i++) {
		const struct interrupt_row *row = &table->rows[(index + i) % table->count];

		if (row->is_soft == other->rows[index].is_soft &&
		    str_equal(row->label, other->rows[index].label))
			return row;
	}
	return NULL;
}
