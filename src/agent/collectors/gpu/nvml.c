/*
 * NVML's functions, and a table of what to ask them. Debian does not have NVIDIA's header, so the
 * few declarations are here. A test checks them with a library that is built against that header.
 */
#include "agent/collectors/gpu/nvml.h"

#include <dlfcn.h>
#include <string.h>

#include "base/duration.h"

#define LIBRARY_FILE "libnvidia-ml.so.1"
#define GET "nvmlDeviceGet"
#define LINK_LIMIT 36
#define MIG_LIMIT 64
#define PROCESS_BYTES 24
#define PROCESS_LIMIT 4096
#define AGGREGATE_ERRORS 1 /* since the GPU was made, and not since the driver was loaded */
#define UNKNOWN_STATE 32

enum status {
	SUCCESS = 0,
	NOT_SUPPORTED = 3,
	NO_PERMISSION = 4,
	NO_DRIVER = 9,
	FUNCTION_NOT_FOUND = 13,
	GPU_IS_LOST = 15,
	WRONG_VERSION = 18,
};

struct pci_info {
	char old_text[16];
	unsigned domain, bus, device, device_id, subsystem_id;
	char text[32];
};

/* How a function is called after the device's handle, and what becomes of its result. */
enum shape {
	NUMBERS,      /* a pointer to an unsigned, or to a struct of them */
	NUMBER_OF,    /* the argument, and a pointer to an unsigned */
	TWO_NUMBERS,  /* two pointers to unsigned */
	FOUR_NUMBERS, /* four of them */
	WIDE,	      /* a pointer to 64 bits, or to a struct of them */
	WIDE_OF,      /* the argument, and such a pointer */
	ERROR_COUNT,
	PROCESS_COUNT,
	ECC_MODE,
	PERFORMANCE_STATE,
	LINK_ERRORS,
};

#define MEBIBYTE (1 << 20)
#define PLAIN(name, unit, function) "nv_" name, unit, GET function
#define CLOCKS(name, kind)                                                                        \
	{ PLAIN(name "_clock", "MHz", "ClockInfo"), NUMBER_OF, .argument = (kind) },              \
	{                                                                                         \
		PLAIN("max_" name "_clock", "MHz", "MaxClockInfo"), NUMBER_OF, .argument = (kind) \
	}
#define VIOLATION(name, policy)                                                   \
	PLAIN("violation_" name, "sec", "ViolationStatus"), WIDE_OF, 1, NS_PER_S, \
		.argument = (policy)
#define LINKS(name, counter)                                                         \
	PLAIN("nvlink_" name "_errors", NULL, "NvLinkErrorCounter"), LINK_ERRORS,    \
		.argument = (counter), .type = FIELD_UINT, .is_for_whole_gpu = true, \
		.sum_name = "nv_nvlink_" name "_errors_sum"

static const struct query {
	const char *name, *unit, *function;
	enum shape shape;
	size_t pick;	  /* which of several results */
	uint64_t divisor; /* 0 for none */
	unsigned argument;
	enum message_field_type type;
	bool is_for_whole_gpu; /* a MIG device is not asked */
	const char *sum_name;
} queries[] = {
	{ PLAIN("util", "%", "UtilizationRates"), NUMBERS, 0, .is_for_whole_gpu = true },
	{ PLAIN("mem_util", "%", "UtilizationRates"), NUMBERS, 1, .is_for_whole_gpu = true },
	{ PLAIN("encoder_util", "%", "EncoderUtilization"), TWO_NUMBERS, .is_for_whole_gpu = true },
	{ PLAIN("decoder_util", "%", "DecoderUtilization"), TWO_NUMBERS, .is_for_whole_gpu = true },
	{ PLAIN("fb_mem_total", "MByte", "MemoryInfo"), WIDE, 0, MEBIBYTE },
	{ PLAIN("fb_mem_used", "MByte", "MemoryInfo"), WIDE, 2, MEBIBYTE },
	{ PLAIN("bar1_mem_total", "MByte", "BAR1MemoryInfo"), WIDE, 0, MEBIBYTE },
	{ PLAIN("bar1_mem_used", "MByte", "BAR1MemoryInfo"), WIDE, 2, MEBIBYTE },
	{ PLAIN("temp", "degC", "Temperature"), NUMBER_OF },
	{ PLAIN("fan", "%", "FanSpeed"), NUMBERS },
	{ PLAIN("power_usage", "watts", "PowerUsage"), NUMBERS, 0, 1000 },
	{ PLAIN("power_max_limit", "watts", "PowerManagementLimit"), NUMBERS, 0, 1000 },
	{ NVML_ENERGY, "Joules", GET "TotalEnergyConsumption", WIDE, .type = FIELD_UINT },
	CLOCKS("graphics", 0),
	CLOCKS("sm", 1),
	CLOCKS("mem", 2),
	CLOCKS("video", 3),
	{ PLAIN("ecc_corrected_error", NULL, "TotalEccErrors"), ERROR_COUNT, .argument = 0 },
	{ PLAIN("ecc_uncorrected_error", NULL, "TotalEccErrors"), ERROR_COUNT, .argument = 1 },
	{ PLAIN("ecc_mode", NULL, "EccMode"), ECC_MODE, .type = FIELD_STRING },
	{ PLAIN("perf_state", NULL, "PerformanceState"), PERFORMANCE_STATE, .type = FIELD_STRING },
	{ PLAIN("remapped_rows_corrected", NULL, "RemappedRows"), FOUR_NUMBERS, 0 },
	{ PLAIN("remapped_rows_uncorrected", NULL, "RemappedRows"), FOUR_NUMBERS, 1 },
	{ PLAIN("remapped_rows_pending", NULL, "RemappedRows"), FOUR_NUMBERS, 2,
	  .type = FIELD_INT },
	{ PLAIN("remapped_rows_failure", NULL, "RemappedRows"), FOUR_NUMBERS, 3,
	  .type = FIELD_INT },
	{ PLAIN("compute_processes", NULL, "ComputeRunningProcesses_v3"), PROCESS_COUNT,
	  .type = FIELD_INT },
	{ PLAIN("graphics_processes", NULL, "GraphicsRunningProcesses_v3"), PROCESS_COUNT,
	  .type = FIELD_INT },
	{ VIOLATION("power", 0) },
	{ VIOLATION("thermal", 1) },
	{ VIOLATION("sync_boost", 2) },
	{ VIOLATION("board_limit", 3) },
	{ VIOLATION("low_util", 4) },
	{ VIOLATION("reliability", 5) },
	{ VIOLATION("below_app_clock", 10) },
	{ VIOLATION("below_base_clock", 11) },
	{ LINKS("replay", 0) },
	{ LINKS("recovery", 1) },
	{ LINKS("crc_flit", 2) },
	{ LINKS("crc", 3) },
	{ LINKS("ecc", 4) },
};
_Static_assert(ARRAY_SIZE(queries) <= NVML_QUERY_LIMIT, "a request has a switch for each query");

/* It is never unloaded, as a call may still hang in it. */
static void *_Atomic library;

/* Calls a function, which an older driver may lack. `types` are those of its parameters. */
/* NOLINTBEGIN(bugprone-macro-parentheses) */
#define CALL(name, types, ...)                                           \
	({                                                               \
		int(*function_) types = dlsym(library, (name));          \
		function_ ? function_(__VA_ARGS__) : FUNCTION_NOT_FOUND; \
	})
/* NOLINTEND(bugprone-macro-parentheses) */

/* A whole GPU or one of its MIG devices, while it is read. */
struct device {
	struct nvml_reading *reading;
	void *handle;
	struct nvml_value pattern; /* what all its values have in common */
};

const char *nvml_query_name(size_t index)
{
	return index < ARRAY_SIZE(queries) ? queries[index].name : NULL;
}

static int explain(int status, const char *what, struct error *err)
{
	static const char *const reasons[] = {
		[NO_PERMISSION] = "there is no permission to use /dev/nvidia*",
		[NO_DRIVER] = "the driver is not loaded, or PrivateDevices= hides /dev/nvidia*",
		[FUNCTION_NOT_FOUND] = "the library is too old",
		[GPU_IS_LOST] = "it has fallen off the bus",
		[WRONG_VERSION] = "the library and the loaded driver have different versions",
	};

	if ((size_t)status < ARRAY_SIZE(reasons) && reasons[status])
		return error_set(err, EIO, "%s: %s", what, reasons[status]);
	return error_set(err, EIO, "%s: NVML returns the error %d", what, status);
}

int nvml_start(unsigned *gpu_count, struct error *err)
{
	if (!library)
		library = dlopen(LIBRARY_FILE, RTLD_NOW | RTLD_LOCAL);
	if (!library)
		return error_set(err, ELIBACC, "NVIDIA's driver is not installed: %.300s",
				 dlerror());

	int status = CALL("nvmlInit_v2", (void));
	if (status != SUCCESS)
		return explain(status, "NVML does not start", err);
	status = CALL(GET "Count_v2", (unsigned *), gpu_count);
	if (status == SUCCESS && *gpu_count)
		return 0;
	nvml_stop();
	return status == SUCCESS ? error_set(err, ENODEV, "NVML finds no GPU")
				 : explain(status, "NVML cannot count the GPUs", err);
}

void nvml_stop(void)
{
	CALL("nvmlShutdown", (void));
}

static void read_text(void *handle, const char *function, char out[NVML_TEXT_SIZE])
{
	if (CALL(function, (void *, char *, unsigned), handle, out, NVML_TEXT_SIZE) != SUCCESS)
		out[0] = '\0';
	out[NVML_TEXT_SIZE - 1] = '\0';
}

static int count_processes(void *handle, const char *function, unsigned *count)
{
	AUTO_FREE void *list = calloc(PROCESS_LIMIT, PROCESS_BYTES);

	*count = PROCESS_LIMIT;
	return list ? CALL(function, (void *, unsigned *, void *), handle, count, list)
		    : NOT_SUPPORTED;
}

/* Returns NVML's status. */
static int ask(const struct query *query, void *handle, unsigned link, uint64_t *out)
{
	const char *name = query->function;
	unsigned long long wide[4] = { 0 };
	unsigned narrow[4] = { 0 };
	int status;

	switch (query->shape) {
	case NUMBER_OF:
		status =
			CALL(name, (void *, unsigned, unsigned *), handle, query->argument, narrow);
		break;
	case TWO_NUMBERS:
	case ECC_MODE:
		status = CALL(name, (void *, unsigned *, unsigned *), handle, narrow, narrow + 1);
		break;
	case FOUR_NUMBERS:
		status = CALL(name, (void *, unsigned *, unsigned *, unsigned *, unsigned *),
			      handle, narrow, narrow + 1, narrow + 2, narrow + 3);
		break;
	case WIDE:
		status = CALL(name, (void *, void *), handle, wide);
		break;
	case WIDE_OF:
		status = CALL(name, (void *, unsigned, void *), handle, query->argument, wide);
		break;
	case ERROR_COUNT:
		status = CALL(name, (void *, unsigned, unsigned, void *), handle, query->argument,
			      AGGREGATE_ERRORS, wide);
		break;
	case LINK_ERRORS:
		status = CALL(name, (void *, unsigned, unsigned, void *), handle, link,
			      query->argument, wide);
		break;
	case PROCESS_COUNT:
		status = count_processes(handle, name, narrow);
		break;
	default:
		status = CALL(name, (void *, unsigned *), handle, narrow);
	}
	/* The call has left one of the two at 0. */
	*out = wide[query->pick] + narrow[query->pick];
	return status;
}

/* Returns NULL if memory has run out. */
static struct nvml_value *add_value(const struct device *device, const struct query *query,
				    uint64_t number)
{
	struct nvml_value *value = ARRAY_PUSH(device->reading->values, device->reading->count);

	if (!value)
		return NULL;
	*value = device->pattern;
	value->name = query->name;
	value->unit = query->unit;
	if (query->type == FIELD_FLOAT)
		value->field = VALUE_FLOAT((double)number / (double)(query->divisor ?: 1));
	else
		value->field = (struct message_field){ "value", query->type, .natural = number };
	return value;
}

/* The sum is sent only if every active link has answered. */
static void read_links(const struct device *device, const struct query *query)
{
	struct device link_of = *device;
	unsigned active = 0, answered = 0, is_on;
	uint64_t sum = 0, count;

	link_of.pattern.part = "nvlink";
	for (unsigned link = 0; link < LINK_LIMIT; link++) {
		if (CALL(GET "NvLinkState", (void *, unsigned, unsigned *), device->handle, link,
			 &is_on) != SUCCESS ||
		    is_on != 1)
			continue;
		active++;
		if (ask(query, device->handle, link, &count) != SUCCESS)
			continue;
		answered++;
		sum += count;
		STR_FORMAT(link_of.pattern.part_id, "%u", link);
		add_value(&link_of, query, count);
	}
	link_of.pattern.part_id[0] = '\0';

	struct nvml_value *total =
		active && answered == active ? add_value(&link_of, query, sum) : NULL;
	if (total)
		total->name = query->sum_name;
}

static int read_query(const struct device *device, const struct query *query)
{
	uint64_t number;
	int status = ask(query, device->handle, 0, &number);
	bool has_no_ecc = query->shape == ECC_MODE && status == NOT_SUPPORTED;

	if ((status != SUCCESS && !has_no_ecc) ||
	    (query->shape == PERFORMANCE_STATE && number >= UNKNOWN_STATE))
		return status;

	struct nvml_value *value = add_value(device, query, number);
	if (value && query->shape == ECC_MODE)
		STR_COPY(value->text, has_no_ecc ? "N/A" : number ? "ON" : "OFF");
	else if (value && query->shape == PERFORMANCE_STATE)
		STR_FORMAT(value->text, "P%u", (unsigned)number);
	else if (str_equal(query->name, NVML_ENERGY) && !device->pattern.part)
		device->reading->read_ns = clock_ns(CLOCK_MONOTONIC);
	return status;
}

static void read_device(const struct device *device)
{
	struct nvml_reading *reading = device->reading;

	FOR_EACH(query, queries, ARRAY_SIZE(queries)) {
		if (reading->request.skips_query[query - queries] || reading->fault.text[0] ||
		    (query->is_for_whole_gpu && device->pattern.part))
			continue;
		if (query->shape == LINK_ERRORS)
			read_links(device, query);
		else if (read_query(device, query) == GPU_IS_LOST)
			(void)explain(GPU_IS_LOST, "it cannot be read", &reading->fault);
	}
}

/* A MIG device has a name like "NVIDIA A100-SXM4-40GB MIG 1g.5gb", which ends with its slice. */
static void name_mig_device(struct device *mig, unsigned index)
{
	const struct nvml_request *request = &mig->reading->request;
	struct nvml_value *pattern = &mig->pattern;
	char name[NVML_TEXT_SIZE];

	pattern->part = "mig";
	read_text(mig->handle, GET "UUID", pattern->mig_uuid);
	read_text(mig->handle, GET "Name", name);

	const char *slice = strstr(name, "MIG ");
	if (request->names_mig_by_uuid && pattern->mig_uuid[0])
		STR_COPY(pattern->part_id, pattern->mig_uuid);
	else if (request->names_mig_by_slice && slice)
		STR_COPY(pattern->part_id, slice + strlen("MIG "));
	else
		STR_FORMAT(pattern->part_id, "%u", index);
}

static void read_mig_devices(const struct device *gpu)
{
	unsigned mode, pending, count;

	if (CALL(GET "MigMode", (void *, unsigned *, unsigned *), gpu->handle, &mode, &pending) !=
		    SUCCESS ||
	    mode != 1 ||
	    CALL(GET "MaxMigDeviceCount", (void *, unsigned *), gpu->handle, &count) != SUCCESS)
		return;
	for (unsigned index = 0; index < MIN(count, MIG_LIMIT); index++) {
		struct device mig = { gpu->reading };

		if (CALL(GET "MigDeviceHandleByIndex", (void *, unsigned, void **), gpu->handle,
			 index, &mig.handle) != SUCCESS)
			continue;
		name_mig_device(&mig, index);
		read_device(&mig);
	}
}

/* Returns the GPU's handle, unless it sets the reading's fault. */
static void *find_gpu(struct nvml_reading *reading)
{
	struct pci_info pci;
	void *handle;
	int status = CALL(GET "HandleByIndex_v2", (unsigned, void **), reading->index, &handle);

	if (status != SUCCESS) {
		(void)explain(status, "it cannot be opened", &reading->fault);
		return NULL;
	}
	if (CALL(GET "PciInfo_v3", (void *, struct pci_info *), handle, &pci) == SUCCESS)
		gpu_name_set_address(&reading->name, pci.domain, pci.bus, pci.device, 0);
	return handle;
}

void nvml_read(struct nvml_reading *reading)
{
	static const char *const label_functions[NVML_LABELS] = { GET "UUID", GET "Serial",
								  GET "BoardPartNumber" };
	struct device gpu = { reading, find_gpu(reading) };

	if (reading->fault.text[0])
		return;
	for (enum nvml_label label = 0; label < NVML_LABELS; label++)
		if (reading->request.wants_label[label])
			read_text(gpu.handle, label_functions[label], reading->labels[label]);
	reading->read_ns = clock_ns(CLOCK_MONOTONIC);
	read_device(&gpu);
	if (reading->request.reads_mig && !reading->fault.text[0])
		read_mig_devices(&gpu);
}
