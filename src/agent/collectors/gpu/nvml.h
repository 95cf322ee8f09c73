/*
 * Reads NVIDIA's GPUs through their management library, NVML, which comes with the driver. Any call
 * may hang for good, so nothing here points into the caller's state.
 */
#pragma once

#include "agent/collectors/gpu/naming.h"

#define NVML_TEXT_SIZE 96
#define NVML_QUERY_LIMIT 64
/* Its value is in millijoules. */
#define NVML_ENERGY "nv_energy_abs"

enum nvml_label {
	NVML_UUID,
	NVML_SERIAL,
	NVML_BOARD_NUMBER,
	NVML_LABELS
};

struct nvml_request {
	bool skips_query[NVML_QUERY_LIMIT];
	bool wants_label[NVML_LABELS];
	bool reads_mig, names_mig_by_uuid, names_mig_by_slice;
};

struct nvml_value {
	const char *name, *unit;
	struct message_field field;
	char text[8];	  /* of a field that is a text */
	const char *part; /* "mig", "nvlink" or NULL */
	char part_id[NVML_TEXT_SIZE];
	char mig_uuid[NVML_TEXT_SIZE];
};

/* One reading of one GPU. The caller sets the first two members, and frees `values`. */
struct nvml_reading {
	unsigned index;
	struct nvml_request request;

	struct gpu_name name;
	char labels[NVML_LABELS][NVML_TEXT_SIZE]; /* empty if not known */
	struct nvml_value *values;
	size_t count;
	uint64_t read_ns;
	struct error fault; /* empty unless the GPU as a whole has failed */
};

/* The metric of query number `index`, or NULL past the last. */
const char *nvml_query_name(size_t index);
/* Loads the library and starts it, and says how many GPUs there are. */
int nvml_start(unsigned *gpu_count, struct error *err);
/* Ends what one nvml_start began. No reading may be under way. */
void nvml_stop(void);
/* Finds the GPU's address and its values. A query that fails gives no value. */
void nvml_read(struct nvml_reading *reading);
