/* A drop-in for collectd's intel_rdt plugin: the same block, and the same identifiers. */
#include <collectd/core/daemon/collectd.h>

#include <collectd/core/daemon/plugin.h>

#include "agent/metric/number.h"
#include "base/duration.h"
#include "base/text.h"
#include "rdt/reader.h"

#define PLUGIN "intel_rdt"
#define CLOSE_PATIENCE_NS (10 * NS_PER_S)

static void log_notice(void *context, const char *text, bool has_cleared);

static struct {
	struct rdt_plan plan;
	struct rdt_request request;
	bool has_cores, has_processes, is_wrong;
	struct notices notices, own_notices; /* of the reader's thread, and of collectd's */
	struct rdt_reader *reader;
	struct sent {
		uint64_t at_ns;
		unsigned breaks;
	} * sent; /* for each group and measure */
} plugin = { .request = { "", &plugin.plan, .wants[RDT_IPC] = true, .notices = &plugin.notices },
	     .notices = { log_notice },
	     .own_notices = { log_notice } };

static const struct identifier {
	const char *type, *instance;
	bool is_total;
} identifiers[RDT_MEASURES] = {
	[RDT_OCCUPANCY] = { "bytes", "llc" },
	[RDT_TOTAL] = { "memory_bandwidth", "total", true },
	[RDT_LOCAL] = { "memory_bandwidth", "local", true },
	[RDT_REMOTE] = { "memory_bandwidth", "remote", true },
	[RDT_IPC] = { "ipc", "" },
	[RDT_REFERENCES] = { "bytes", "llc_ref" },
	[RDT_MISSES] = { "bytes", "llc_miss" },
};

static void log_text(int level, const char *lead, const char *text)
{
	AUTO_BUF struct buf safe = { 0 };

	text_add_printable(&safe, text);
	plugin_log(level, PLUGIN ": %s%s", lead, buf_str(&safe));
}

static void log_notice(__attribute__((unused)) void *context, const char *text, bool has_cleared)
{
	log_text(has_cleared ? LOG_INFO : LOG_WARNING, has_cleared ? "this no longer holds: " : "",
		 text);
}

static int read_groups(const oconfig_item_t *item, bool are_cores, bool *was_given,
		       struct error *err)
{
	struct host host;
	int rc = host_read("", &host, err);

	if (*was_given)
		return error_set(err, EINVAL, "it is given twice; put all groups on one line");
	*was_given = true;
	if (rc < 0)
		return rc;
	FOR_EACH(value, item->values, item->values_num) {
		if (value->type != OCONFIG_TYPE_STRING)
			return error_set(err, EINVAL, "each group must be in quotes");
		if (are_cores)
			rc = rdt_plan_add_cores(&plugin.plan, &host, value->value.string, err);
		else
			rc = rdt_plan_add_processes(&plugin.plan, value->value.string, err);
		if (rc < 0)
			return rc;
	}
	return are_cores ? rdt_plan_default_cores(&plugin.plan, &host, err) : 0;
}

static int read_item(const oconfig_item_t *item, struct error *err)
{
	static const char *const switches[RDT_MEASURES] = { [RDT_IPC] = "MonIPCEnabled",
							    [RDT_REFERENCES] = "MonLLCRefEnabled",
							    [RDT_MISSES] = "MonLLCMissEnabled" };

	if (strcasecmp(item->key, "Cores") == 0)
		return read_groups(item, true, &plugin.has_cores, err);
	if (strcasecmp(item->key, "Processes") == 0)
		return read_groups(item, false, &plugin.has_processes, err);
	for (enum rdt_measure measure = RDT_IPC; measure < RDT_MEASURES; measure++)
		if (strcasecmp(item->key, switches[measure]) == 0)
			return cf_util_get_boolean(item, &plugin.request.wants[measure])
				       ? error_set(err, EINVAL, "it takes true or false")
				       : 0;
	/*
	 * collectd's own plugin accepts any key with these prefixes, so ignoring one would lose
	 * groups.
	 */
	if (strncasecmp(item->key, "Cores", 5) == 0 || strncasecmp(item->key, "Processes", 9) == 0)
		return error_set(err, EINVAL, "the keys are Cores and Processes");
	log_text(LOG_WARNING, "Unknown configuration parameter, ignored: ", item->key);
	return 0;
}

/* This also runs under collectd -t, and before the daemon forks, so it changes nothing. */
static int configure(oconfig_item_t *block)
{
	struct error err;

	FOR_EACH(item, block->children, block->children_num)
		if (read_item(item, &err) < 0) {
			error_prefix(&err, "%.64s", item->key);
			log_text(LOG_ERR, "", err.text);
			plugin.is_wrong = true;
		}
	return 0;
}

static int check_plan(struct error *err)
{
	const struct rdt_plan *plan = &plugin.plan;

	if (plugin.is_wrong)
		return error_set(
			err, EINVAL,
			"the plugin does not start, because its configuration has an error");
	if (!plan->count)
		return error_set(err, EINVAL,
				 "there is no group; Cores \"\" gives one for each CPU");
	FOR_EACH(spec, plan->specs, plan->count) {
		FOR_EACH(other, plan->specs, spec - plan->specs)
			if (strncmp(spec->name, other->name, DATA_MAX_NAME_LEN - 1) == 0)
				return error_set(err, EINVAL,
						 "two groups have the same name once collectd has "
						 "cut them to \"%.127s\"",
						 spec->name);
		if (rdt_spec_remark(spec, err))
			log_text(LOG_NOTICE, "", err->text);
		error_format(err, "group \"%.300s\" is %s", spec->name,
			     spec->kind == RDT_CORES ? cpuset_label(&spec->cpus).text
						     : "of processes");
		log_text(LOG_DEBUG, "", err->text);
	}
	return 0;
}

/*
 * After a break in counting, collectd would divide a total that lacks some bytes by the whole time
 * since the previous total. So no total is sent until collectd has forgotten that one.
 */
static bool may_send_total(struct sent *sent, const struct rdt_value *value)
{
	uint64_t now_ns = clock_ns(CLOCK_MONOTONIC);
	uint64_t memory_ns = timeout_g * plugin.request.interval_ns + CDTIME_T_TO_NS(interval_g);

	if (!value->has_total ||
	    (sent->at_ns && sent->breaks != value->breaks && now_ns - sent->at_ns <= memory_ns))
		return false;
	*sent = (struct sent){ now_ns, value->breaks };
	return true;
}

static void dispatch(const struct rdt_spec *spec, const struct rdt_value *values, struct sent *sent)
{
	value_t number;
	value_list_t list = { .values = &number, .values_len = 1, .plugin = PLUGIN };
	AUTO_BUF struct buf summary = { 0 };

	STR_COPY(list.plugin_instance, spec->name);
	text_add_printable(&summary, list.plugin_instance);
	for (enum rdt_measure measure = 0; measure < RDT_MEASURES; measure++) {
		const struct identifier *identifier = &identifiers[measure];
		const struct rdt_value *value = &values[measure];

		if (identifier->is_total ? !may_send_total(&sent[measure], value)
					 : value->absent != NULL)
			continue;
		list.time = NS_TO_CDTIME_T(value->unix_ns);
		if (identifier->is_total)
			number.derive = (derive_t)value->total;
		else
			number.gauge = value->value;
		STR_COPY(list.type, identifier->type);
		STR_COPY(list.type_instance, identifier->instance);
		plugin_dispatch_values(&list);

		char digits[NUMBER_SIZE];
		buf_puts(&summary, " ");
		buf_puts(&summary, rdt_measure_names[measure]);
		buf_puts(&summary, "=");
		buf_add(&summary, digits,
			number_put_float(digits, identifier->is_total ? (double)value->total
								      : value->value) -
				digits);
	}
	plugin_log(LOG_DEBUG, PLUGIN ": %s", buf_str(&summary));
}

static int open_reader(struct error *err)
{
	plugin.request.interval_ns = CDTIME_T_TO_NS(plugin_get_interval());
	return plugin.reader ? 0 : rdt_reader_open(&plugin.reader, &plugin.request, err);
}

/* Always returns 0, because collectd doubles its interval after each failure. */
static int read_values(__attribute__((unused)) user_data_t *data)
{
	const struct rdt *rdt = NULL;
	struct error err = { RDT_STALLED };

	/* What a stalled reading brings is too old to send. */
	if (open_reader(&err) == 0 && rdt_reader_await(plugin.reader, 0)) {
		rdt_reader_ask(plugin.reader);
		rdt = rdt_reader_await(
			plugin.reader,
			MIN(MAX(plugin.request.interval_ns, 2 * NS_PER_S), 10 * NS_PER_S));
	}
	if (!rdt || rdt_refusal(rdt))
		notices_report(&plugin.own_notices, "%s", rdt ? rdt_refusal(rdt) : err.text);
	notices_end_round(&plugin.own_notices);
	if (!rdt)
		return 0;
	for (size_t i = 0; i < plugin.plan.count; i++)
		dispatch(&plugin.plan.specs[i], rdt_values(rdt, i), &plugin.sent[i * RDT_MEASURES]);
	return 0;
}

static int prepare(struct error *err)
{
	plugin.sent = calloc(plugin.plan.count * RDT_MEASURES + 1, sizeof(*plugin.sent));
	if (!plugin.sent)
		return error_no_memory(err);

	int rc = check_plan(err);
	if (rc < 0)
		return rc;
	return open_reader(err);
}

static int start(void)
{
	struct error err;

	/* Nothing else distinguishes this plugin from the distribution's. */
	log_text(LOG_INFO, "", "this is the plugin of quietcore " QUIETCORE_VERSION);

	int rc = prepare(&err);

	/* resctrl may yet be mounted. */
	if (rc < 0 && rc != -ENOENT) {
		log_text(LOG_ERR, "", err.text);
		return -1;
	}
	return 0;
}

static int stop(void)
{
	if (!rdt_reader_close(MOVE(plugin.reader), CLOSE_PATIENCE_NS)) {
		log_text(LOG_WARNING, "the next start removes our monitor groups, as ",
			 RDT_STALLED);
		return 0;
	}
	free(MOVE(plugin.sent));
	rdt_plan_free(&plugin.plan);
	notices_free(&plugin.notices);
	notices_free(&plugin.own_notices);
	return 0;
}

__attribute__((visibility("default"))) void module_register(void)
{
	plugin_register_complex_config(PLUGIN, configure);
	plugin_register_init(PLUGIN, start);
	plugin_register_complex_read(NULL, PLUGIN, read_values, 0, NULL);
	plugin_register_shutdown(PLUGIN, stop);
}
