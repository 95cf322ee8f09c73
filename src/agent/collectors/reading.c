/* Reads and splits kernel tables, sends the forms of a counter, and limits IPIs to quiet CPUs. */
#include "agent/collectors/reading.h"

#include <fcntl.h>
#include <math.h>
#include <unistd.h>

#include "base/duration.h"
#include "base/kfile.h"

#define TABLE_LIMIT (64U << 20)

static int read_from_start(int fd, struct buf *text)
{
	buf_clear(text);
	for (;;) {
		char *end = text->length < TABLE_LIMIT ? buf_reserve(text, 2048) : NULL;

		if (!end)
			return -ENOMEM;

		ssize_t size =
			pread(fd, end, text->capacity - text->length - 1, (off_t)text->length);
		if (size < 0)
			return -errno;
		buf_end_at(text, end + size);
		if (size == 0)
			return 0;
	}
}

int reading_table(struct collector *collector, const char *path, char **out, struct error *err)
{
	const char *root = collector->settings->root;

	if (collector->table_fd < 0)
		collector->table_fd = kfile_open(root, O_RDONLY, "%s", path);

	int fd = collector->table_fd;
	int rc = fd < 0 ? fd : read_from_start(fd, &collector->table);
	collector->read_ns = clock_ns(CLOCK_MONOTONIC);
	/* Under another root, a file may be replaced. */
	if (rc < 0 || *root)
		close_fd(&collector->table_fd);
	if (rc < 0)
		return error_system(err, -rc, "cannot read %s%s", root, path);
	*out = collector->table.data;
	return 0;
}

char *reading_line(char **rest)
{
	return *rest && **rest ? strsep(rest, "\n") : NULL;
}

char *reading_word(char **rest)
{
	char *word = *rest, *end;

	while (*word == ' ' || *word == '\t')
		word++;
	for (end = word; *end && *end != ' ' && *end != '\t';)
		end++;
	*rest = end + (*end != 0);
	*end = '\0';
	return *word ? word : NULL;
}

size_t reading_numbers(char **rest, uint64_t *out, size_t count)
{
	size_t found = 0;

	for (; found < count; found++) {
		while (**rest == ' ' || **rest == '\t')
			++*rest;
		if (!scan_u64((const char **)rest, &out[found]))
			break;
	}
	memset(out + found, 0xff, (count - found) * sizeof(*out));
	return found;
}

bool reading_decimal(const char *text, double *out)
{
	char *end;

	*out = strtod(text, &end);
	return end != text && !*end && !text[strspn(text, "+-.0123456789eE")] && isfinite(*out);
}

int reading_follow_topology(struct topology *topology, const struct host *host, struct error *err)
{
	if (cpuset_equal(&topology->cpus, &host->online))
		return 0;
	topology_free(topology);
	return topology_read(host, topology, err);
}

void reading_start_with_package(struct collector_metric *metric, const struct collector *collector,
				const struct collector_tick *tick, const struct topology *topology,
				int cpu)
{
	int socket = topology_object_of(topology, LEVEL_SOCKET, cpu);
	char package[16];

	metric_start(metric, collector, tick, "", LEVEL_HWTHREAD, cpu);
	if (socket < 0)
		return;
	STR_FORMAT(package, "%d", topology->levels[LEVEL_SOCKET].ids[socket]);
	message_set_tag(&metric->message, "package_id", message_keep(&metric->message, package));
}

void reading_send(const struct collector_metric *base, const struct collector_tick *tick,
		  const struct reading_series *series, const struct reading_forms *forms,
		  uint64_t total, const struct counter_delta *delta, size_t index)
{
	uint64_t change = delta->changes[index];

	if (forms->has_totals && series->name && total != MISSING &&
	    (series->is_unsigned || total <= INT64_MAX))
		metric_put(base, tick, series->name, series->unit,
			   series->is_unsigned ? VALUE_UINT(total) : VALUE_INT((int64_t)total));
	if (forms->has_changes && series->change_name && change <= INT64_MAX)
		metric_put(base, tick, series->change_name, series->unit,
			   VALUE_INT((int64_t)change));
	if (forms->has_rates && series->rate_name && change != MISSING)
		metric_put(base, tick, series->rate_name, series->rate_unit,
			   VALUE_FLOAT((double)change / delta->seconds));
}

int reading_ipi_policy_update(struct reading_ipi_policy *ipi_policy,
			      const struct collector *collector, struct error *err)
{
	const struct collector_settings *settings = collector->settings;
	uint64_t now_ns = clock_ns(CLOCK_MONOTONIC);

	if (cpuset_is_empty(&ipi_policy->host.online)) {
		int rc = host_read(settings->root, &ipi_policy->host, err);

		if (rc < 0)
			return rc;
		host_choose_quiet(&ipi_policy->host, settings->quiet);
	}
	host_refresh(&ipi_policy->host);
	ipi_policy->may_interrupt =
		settings->quiet_max_age_ns &&
		(!ipi_policy->last_ns || now_ns - ipi_policy->last_ns + settings->interval_ns / 4 >=
						 settings->quiet_max_age_ns);
	if (ipi_policy->may_interrupt)
		ipi_policy->last_ns = now_ns;
	return 0;
}

bool reading_ipi_policy_allow(const struct reading_ipi_policy *ipi_policy,
			      struct collector *collector, int cpu)
{
	if (!cpuset_has(&ipi_policy->host.quiet, cpu))
		return true;
	if (!collector->settings->quiet_max_age_ns)
		notices_report_once(&collector->notices,
				    "quiet CPUs are not read, as that can interrupt them; "
				    "quiet_max_age would allow it");
	return ipi_policy->may_interrupt;
}
