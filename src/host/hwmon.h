/* The temperature sensors of /sys/class/hwmon. */
#pragma once

#include "base/util.h"

struct hwmon_sensor {
	char hwmon[32];	  /* "hwmon3"; the number may change at a boot */
	char folder[128]; /* that holds its files */
	char channel[32]; /* "temp2", with which their names start */
	char chip[64], label[64];
};

struct hwmon_sensors {
	struct hwmon_sensor *items;
	size_t count;
};

#define AUTO_HWMON_SENSORS __attribute__((cleanup(hwmon_sensors_free)))
/* Reads only the sensors' names, which touches no hardware. It fails only for lack of memory. */
int hwmon_sensors_find(const char *root, struct hwmon_sensors *out);
void hwmon_sensors_free(struct hwmon_sensors *sensors);

/*
 * Writes the name of the chip's device, such as "coretemp.1" or "nvme0". For a chip without a
 * device, it writes the name of the hwmon directory.
 */
void hwmon_device_name(const char *root, const struct hwmon_sensor *sensor, char *out, size_t size);
/* Whether the chip says that the sensor is broken or not connected. */
bool hwmon_has_fault(const char *root, const struct hwmon_sensor *sensor);
/* Reads "input", "max" or "crit". False if that is absent, or no possible temperature. */
bool hwmon_read_millidegrees(const char *root, const struct hwmon_sensor *sensor, const char *item,
			     int64_t *out);
