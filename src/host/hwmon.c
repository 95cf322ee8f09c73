/* Lists and reads the temperature sensors of hwmon. */
#include "host/hwmon.h"

#include <errno.h>
#include <limits.h>
#include <string.h>
#include <unistd.h>

#include "base/kfile.h"

#define CLASS "/sys/class/hwmon/"

/* An NVMe drive gives 0 K or 65535 K for what it lacks. */
#define COLDEST_MILLIDEGREES (-273000)
#define HOTTEST_MILLIDEGREES 2000000

static int add_folder(const char *root, const char *hwmon, const char *below,
		      struct hwmon_sensors *sensors)
{
	AUTO_KFILE_LIST struct kfile_list inputs =
		kfile_glob(root, CLASS "%s%s/temp*_input", hwmon, below);
	AUTO_BUF struct buf chip = { 0 }, label = { 0 };

	if (!inputs.count)
		return 0;
	if (kfile_read(root, &chip, CLASS "%s%s/name", hwmon, below) < 0)
		kfile_read(root, &chip, CLASS "%s/name", hwmon);
	FOR_EACH(path, inputs.paths, inputs.count) {
		struct hwmon_sensor *sensor = ARRAY_PUSH(sensors->items, sensors->count);
		const char *file = strrchr(*path, '/') + 1;

		if (!sensor)
			return -ENOMEM;
		STR_COPY(sensor->hwmon, hwmon);
		STR_FORMAT(sensor->folder, CLASS "%s%s", hwmon, below);
		STR_FORMAT(sensor->channel, "%.*s", (int)(strrchr(file, '_') - file), file);
		STR_COPY(sensor->chip, buf_str(&chip));
		kfile_read(root, &label, "%s/%s_label", sensor->folder, sensor->channel);
		STR_COPY(sensor->label, buf_str(&label));
	}
	return 0;
}

int hwmon_sensors_find(const char *root, struct hwmon_sensors *out)
{
	AUTO_KFILE_LIST struct kfile_list folders = kfile_glob(root, CLASS "*");

	hwmon_sensors_free(out);
	FOR_EACH(folder, folders.paths, folders.count) {
		const char *hwmon = *folder + strlen(CLASS);
		size_t before = out->count;
		int rc = add_folder(root, hwmon, "", out);

		/* Older drivers keep their files in the device's directory. */
		if (rc == 0 && out->count == before)
			rc = add_folder(root, hwmon, "/device", out);
		if (rc < 0) {
			hwmon_sensors_free(out);
			return rc;
		}
	}
	return 0;
}

void hwmon_sensors_free(struct hwmon_sensors *sensors)
{
	free(sensors->items);
	*sensors = (struct hwmon_sensors){ 0 };
}

void hwmon_device_name(const char *root, const struct hwmon_sensor *sensor, char *out, size_t size)
{
	char link[PATH_MAX], target[PATH_MAX];

	STR_FORMAT(link, "%s" CLASS "%s/device", root, sensor->hwmon);

	ssize_t length = readlink(link, target, sizeof(target) - 1);
	if (length <= 0) {
		str_copy(out, size, sensor->hwmon);
		return;
	}
	target[length] = '\0';

	const char *slash = strrchr(target, '/');
	str_copy(out, size, slash ? slash + 1 : target);
}

bool hwmon_has_fault(const char *root, const struct hwmon_sensor *sensor)
{
	int64_t fault;

	return kfile_number(root, &fault, "%s/%s_fault", sensor->folder, sensor->channel) == 0 &&
	       fault;
}

bool hwmon_read_millidegrees(const char *root, const struct hwmon_sensor *sensor, const char *item,
			     int64_t *out)
{
	return kfile_number(root, out, "%s/%s_%s", sensor->folder, sensor->channel, item) == 0 &&
	       *out > COLDEST_MILLIDEGREES && *out < HOTTEST_MILLIDEGREES;
}
