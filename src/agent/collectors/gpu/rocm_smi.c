/* The figures of AMD's GPUs, from the binary table that their driver has in sysfs. */

#include <fcntl.h>
#include <string.h>
#include <unistd.h>

#include "agent/collectors/gpu/naming.h"
#include "base/kfile.h"

#define AMD_VENDOR "0x1002"
#define NOT_MEASURED UINT16_MAX
#define HBM_STACKS 4

/* The table starts with its size, and then the two numbers of its version. */
#define MAJOR_AT 2
#define MINOR_AT 3
#define HBM_AT 88

enum layout {
	UP_TO_MI250, /* the versions 1.1 to 1.3 */
	MI300,	     /* 1.4 to 1.8 */
	LAYOUTS
};

/* Each figure has 16 bits. An offset of 0 means that the layout lacks it. */
static const struct {
	const char *name;
	size_t offsets[LAYOUTS];
} rows[] = {
	{ "rocm_temp_edge", { 4 } },	  { "rocm_temp_hotspot", { 6, 4 } },
	{ "rocm_temp_mem", { 8, 6 } },	  { "rocm_temp_vrgfx", { 10 } },
	{ "rocm_temp_vrsoc", { 12, 8 } }, { "rocm_temp_vrmem", { 14 } },
	{ "rocm_gfx_util", { 16, 12 } },  { "rocm_umc_util", { 18, 14 } },
	{ "rocm_mm_util", { 20 } },	  { "rocm_avg_power", { 22, 10 } },
	{ "rocm_gfx_clock", { 40 } },	  { "rocm_soc_clock", { 42 } },
	{ "rocm_u_clock", { 44 } },	  { "rocm_v0_clock", { 46 } },
	{ "rocm_d0_clock", { 48 } },	  { "rocm_v1_clock", { 50 } },
	{ "rocm_d1_clock", { 52 } },
};

struct rocm_smi {
	struct collector collector;
	struct gpu_naming naming;
	bool adds_serial;
};

struct card {
	struct gpu_name name;
	const char *folder;
};

struct table {
	uint8_t bytes[4096];
	size_t size;
};

static bool read_address(const char *root, struct card *card)
{
	AUTO_BUF struct buf text = { 0 };
	unsigned long parts[4];

	if (kfile_read(root, &text, "%s/vendor", card->folder) < 0 ||
	    !str_equal(buf_str(&text), AMD_VENDOR) ||
	    kfile_read(root, &text, "%s/uevent", card->folder) < 0)
		return false;

	/* It is like PCI_SLOT_NAME=0000:c1:00.0. */
	char *at = text.data ? strstr(text.data, "PCI_SLOT_NAME=") : NULL;
	if (!at)
		return false;
	at = strchr(at, '=');
	FOR_EACH(part, parts, ARRAY_SIZE(parts))
		*part = *at ? strtoul(at + 1, &at, 16) : 0;
	gpu_name_set_address(&card->name, parts[0], parts[1], parts[2], parts[3]);
	return true;
}

static int compare_addresses(const void *left, const void *right)
{
	const struct card *a = left, *b = right;

	return strcmp(a->name.address, b->name.address);
}

static void send_figure(const struct collector_metric *base, const struct collector_tick *tick,
			const char *name, const struct table *table, size_t offset)
{
	uint16_t value;

	if (!offset || offset + sizeof(value) > table->size)
		return;
	memcpy(&value, table->bytes + offset, sizeof(value));
	if (value != NOT_MEASURED)
		metric_put(base, tick, name, NULL, VALUE_UINT(value));
}

static int send_card(struct rocm_smi *self, const struct collector_tick *tick,
		     const struct card *card, struct error *err)
{
	static const char *const stack_ids[HBM_STACKS] = { "0", "1", "2", "3" };
	const char *root = self->collector.settings->root;
	AUTO_CLOSE int fd = kfile_open(root, O_RDONLY, "%s/gpu_metrics", card->folder);
	AUTO_BUF struct buf serial = { 0 };
	struct collector_metric base;
	struct table table = { 0 };

	ssize_t size = fd < 0 ? -1 : read(fd, table.bytes, sizeof(table.bytes));
	if (size < 0)
		return error_system(err, fd < 0 ? -fd : errno, "cannot read its gpu_metrics");
	table.size = size;

	unsigned major = table.bytes[MAJOR_AT], minor = table.bytes[MINOR_AT];
	if (major != 1 || minor < 1 || minor > 8)
		return error_set(err, ENOTSUP,
				 "its gpu_metrics has version %u.%u, and only 1.1 to 1.8 are known",
				 major, minor);

	enum layout layout = minor <= 3 ? UP_TO_MI250 : MI300;
	gpu_metric_start(&base, &self->collector, tick, &self->naming, &card->name);
	if (self->adds_serial && kfile_read(root, &serial, "%s/serial_number", card->folder) == 0)
		message_set_meta(&base.message, "serial", buf_str(&serial));
	FOR_EACH(row, rows, ARRAY_SIZE(rows))
		send_figure(&base, tick, row->name, &table, row->offsets[layout]);
	message_set_tag(&base.message, "stype", "device");
	for (size_t i = 0; layout == UP_TO_MI250 && i < HBM_STACKS; i++) {
		message_set_tag(&base.message, "stype-id", stack_ids[i]);
		send_figure(&base, tick, "rocm_temp_hbm", &table, HBM_AT + i * sizeof(uint16_t));
	}
	return 0;
}

static int collect(struct collector *collector, const struct collector_tick *tick,
		   struct error *err)
{
	struct rocm_smi *self = (void *)collector;
	const char *root = collector->settings->root;
	struct error why;
	size_t count = 0;

	if (tick->kind != TICK_SAMPLE)
		return 0;

	AUTO_KFILE_LIST struct kfile_list folders = kfile_glob(root, "/sys/class/drm/card*/device");
	AUTO_FREE struct card *cards = calloc(folders.count + 1, sizeof(*cards));
	if (!cards)
		return error_no_memory(err);
	FOR_EACH(folder, folders.paths, folders.count) {
		cards[count].folder = *folder;
		count += read_address(root, &cards[count]);
	}
	/* ROCm numbers the GPUs by their addresses. */
	ARRAY_SORT(cards, count, compare_addresses);
	FOR_EACH(card, cards, count) {
		STR_FORMAT(card->name.index, "%td", card - cards);
		if (!gpu_is_excluded(&self->naming, &card->name) &&
		    send_card(self, tick, card, &why) < 0)
			notices_report(&collector->notices, "GPU %s (%s): %s", card->name.index,
				       card->name.address, why.text);
	}
	return count ? 0 : error_set(err, ENODEV, "this machine has no GPU of AMD's");
}

const struct collector_type rocm_smi_collector = {
	.name = "rocm_smi",
	.source = "RocmSmiCollector",
	.group = "AMD",
	.size = sizeof(struct rocm_smi),
	.options =
		(const struct option_row[]){
			GPU_NAMING_ROWS(struct rocm_smi),
			{ "add_serial_meta", option_switch,
			  offsetof(struct rocm_smi, adds_serial) },
			{ 0 },
		},
	.can_be_tried = true,
	.collect = collect,
};
