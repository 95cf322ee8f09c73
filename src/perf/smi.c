/* Opens and reads the SMI counter. */
#include "perf/smi.h"

#include <unistd.h>

#include "base/kfile.h"
#include "perf/event.h"

#define MSR_PMU "/sys/bus/event_source/devices/msr"

int smi_open(const char *root, int cpu, struct error *err)
{
	AUTO_BUF struct buf alias = { 0 };
	int64_t type;

	if (kfile_number(root, &type, MSR_PMU "/type") < 0)
		return error_set(err, ENOENT, "the msr PMU is missing");
	kfile_read(root, &alias, MSR_PMU "/events/smi");

	const char *config = str_after(buf_str(&alias), "event=");
	if (!config)
		return error_set(err, ENOENT, "this CPU does not count them");

	struct perf_event_attr attr = { .type = type, .config = strtoull(config, NULL, 0) };
	int fd = perf_open_on_cpu(&attr, cpu, -1);
	return fd < 0 ? perf_explain(fd, "counting them", err) : fd;
}

int smi_read(int fd, uint64_t *out)
{
	return read(fd, out, sizeof(*out)) == sizeof(*out) ? 0 : -EIO;
}
