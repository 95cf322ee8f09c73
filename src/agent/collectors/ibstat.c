/* The traffic of InfiniBand ports. */

#include "agent/collectors/reading.h"
#include "base/duration.h"
#include "base/kfile.h"

#define FOLDER "/sys/class/infiniband/"

struct ibstat {
	struct collector collector;
	struct reading_forms forms;
	const struct config_node *excluded_devices;
	bool has_sums;
};

#define SERIES(name, unit)                                               \
	{                                                                \
		name, unit, name "_bw", unit "/sec", .is_unsigned = true \
	}

/* Data comes in words of four bytes. Each sum is of two of the counters. */
static const char *const files[] = { "rcv_data", "xmit_data", "rcv_packets", "xmit_packets" };
static const struct reading_series series[] = {
	SERIES("ib_recv", "bytes"),	   SERIES("ib_xmit", "bytes"),
	SERIES("ib_recv_pkts", "packets"), SERIES("ib_xmit_pkts", "packets"),
	SERIES("ib_total", "bytes"),	   SERIES("ib_total_pkts", "packets")
};

static uint64_t read_counter(struct collector *collector, const char *port, const char *file)
{
	AUTO_BUF struct buf text = { 0 };
	uint64_t value;

	kfile_read(collector->settings->root, &text, "%s/counters/port_%s", port, file);

	const char *at = buf_str(&text);
	if (!scan_u64(&at, &value) || *at)
		return MISSING;
	/* A port without extended counters has 32 bits, which stop at their highest value. */
	if (value == UINT32_MAX) {
		notices_report(&collector->notices,
			       "a counter of 32 bits is full, and has no value until it is reset"
			       "\t(%.200s/counters/port_%s, and perhaps others)",
			       port, file);
		return MISSING;
	}
	return value;
}

static void read_port(struct collector *collector, const char *path,
		      uint64_t values[ARRAY_SIZE(series)])
{
	for (size_t i = 0; i < ARRAY_SIZE(files); i++)
		if (__builtin_mul_overflow(read_counter(collector, path, files[i]), i < 2 ? 4 : 1,
					   &values[i]))
			values[i] = MISSING;
	for (size_t i = 0; i < 2; i++)
		if (__builtin_add_overflow(values[2 * i], values[2 * i + 1],
					   &values[ARRAY_SIZE(files) + i]))
			values[ARRAY_SIZE(files) + i] = MISSING;
}

static bool send_port(struct ibstat *self, const struct collector_tick *tick, const char *path)
{
	const char *root = self->collector.settings->root;
	uint64_t values[ARRAY_SIZE(series)];
	AUTO_BUF struct buf lid = { 0 };
	struct collector_metric base;
	struct counter_delta delta;
	char device[80];

	STR_COPY(device, path + strlen(FOLDER));
	*strchrnul(device, '/') = '\0';
	if (texts_have(self->excluded_devices, device) ||
	    kfile_read(root, &lid, "%s/lid", path) < 0 || str_equal(buf_str(&lid), "0x0"))
		return false;
	read_port(&self->collector, path, values);
	counter_cache_delta_together(&self->collector.previous, path, values, ARRAY_SIZE(values),
				     clock_ns(CLOCK_MONOTONIC), &delta);
	metric_start(&base, &self->collector, tick, "", LEVEL_NODE, 0);
	message_set_tag(&base.message, "device", device);
	message_set_tag(&base.message, "lid", buf_str(&lid));
	message_set_tag(&base.message, "port", strrchr(path, '/') + 1);

	size_t count = self->has_sums ? ARRAY_SIZE(series) : ARRAY_SIZE(files);
	for (size_t i = 0; i < count; i++) {
		struct reading_forms forms = self->forms;

		forms.has_totals |= i >= ARRAY_SIZE(files);
		reading_send(&base, tick, &series[i], &forms, values[i], &delta, i);
	}
	return true;
}

static int collect(struct collector *collector, const struct collector_tick *tick,
		   struct error *err)
{
	AUTO_KFILE_LIST struct kfile_list ports =
		kfile_glob(collector->settings->root, FOLDER "*/ports/*");
	bool has_any = false;

	FOR_EACH(path, ports.paths, ports.count)
		has_any |= send_port((void *)collector, tick, *path);
	return has_any ? 0 : error_set(err, ENODEV, "no InfiniBand port has a LID");
}

const struct collector_type ibstat_collector = {
	.name = "ibstat",
	.source = "InfinibandCollector",
	.group = "Network",
	.size = sizeof(struct ibstat),
	.options =
		(const struct option_row[]){
			{ "exclude_devices", option_texts,
			  offsetof(struct ibstat, excluded_devices) },
			{ "send_total_values", option_switch, offsetof(struct ibstat, has_sums) },
			TOTALS_ROW(struct ibstat),
			RATES_ROW(struct ibstat),
			{ 0 },
		},
	.defaults = &(const struct ibstat){ .forms.has_totals = true },
	.can_be_tried = true,
	.collect = collect,
};
