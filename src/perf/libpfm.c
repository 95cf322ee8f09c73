/* Looks up event names in libpfm4. */
#include "perf/libpfm.h"

#include <perfmon/pfmlib.h>
#include <pthread.h>

static bool libpfm_is_ready(void)
{
	static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;

	pthread_mutex_lock(&lock);

	bool is_ready = pfm_initialize() == PFM_SUCCESS;
	pthread_mutex_unlock(&lock);
	return is_ready;
}

bool libpfm_find(const char *name, struct perf_event_attr *attr)
{
	/* libpfm's own header for this redefines the kernel's, so its argument is described here.
	 */
	struct {
		struct perf_event_attr *attr;
		char **full_name;
		size_t size;
		int index, cpu, flags, padding;
	} argument = { .size = sizeof(argument) };
	union {
		struct perf_event_attr attr;
		char room[256];
	} found = { .room = "" };

	found.attr.size = sizeof(found.attr);
	argument.attr = &found.attr;
	if (!libpfm_is_ready() ||
	    pfm_get_os_event_encoding(name, PFM_PLM0 | PFM_PLM3 | PFM_PLMH, PFM_OS_PERF_EVENT_EXT,
				      &argument) != PFM_SUCCESS)
		return false;
	/* libpfm sets exclude_guest unasked, and some PMUs refuse that, so it is not copied. */
	*attr = (struct perf_event_attr){ .type = found.attr.type,
					  .config = found.attr.config,
					  .config1 = found.attr.config1,
					  .config2 = found.attr.config2,
					  .exclude_user = found.attr.exclude_user,
					  .exclude_kernel = found.attr.exclude_kernel };
	attr->exclude_hv = attr->exclude_user || attr->exclude_kernel;
	return true;
}

void libpfm_list(void (*visit)(void *context, const char *name), void *context)
{
	if (!libpfm_is_ready())
		return;
	for (int number = 0; number < PFM_PMU_MAX; number++) {
		pfm_pmu_info_t pmu = { .size = sizeof(pmu) };

		if (pfm_get_pmu_info(number, &pmu) != PFM_SUCCESS || !pmu.is_present)
			continue;
		for (int i = pmu.first_event; i >= 0; i = pfm_get_event_next(i)) {
			pfm_event_info_t event = { .size = sizeof(event) };

			if (pfm_get_event_info(i, PFM_OS_NONE, &event) == PFM_SUCCESS)
				visit(context, event.name);
		}
	}
}
