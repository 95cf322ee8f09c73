/* Writes the workload's pins between the steps of a partition. */
#include "tune/repin.h"

#include "base/kfile.h"
#include "host/cgroup.h"

/*
 * The kernel adapts the cpusets to a CPU that has come or gone some time later. A write to any
 * cpuset waits for that first, even one that is then refused and changes nothing.
 */
static void await_hotplug(const struct host *host)
{
	AUTO_KFILE_LIST struct kfile_list files =
		kfile_glob(host->root, CGROUP_TOP "/*/cpuset.cpus");

	if (files.count && !host->root[0])
		kfile_write(host->root, "?", "%s", files.paths[0]);
}

void tune_repin_after(const struct tune_change *step, const struct tune_changes *changes,
		      const struct host *host, enum tune_pins pins)
{
	enum knob_id id = knob_id_of(step->knob);
	AUTO_BUF struct buf now = { 0 };
	bool is_hotplug = id == KNOB_CPU_ONLINE;
	/* An apply has written the other threads before it takes a CPU offline. */
	bool takes_all = is_hotplug && pins == TUNE_NEW_PINS;
	struct error ignored;

	if ((!is_hotplug && (id < KNOB_CPUSET_CONTROLLER || id > KNOB_PARTITION)) ||
	    host_kernel_is_from(host, 6, 2))
		return;
	if (is_hotplug)
		await_hotplug(host);
	FOR_EACH(change, changes->list, changes->count) {
		const char *old_value = change->found ?: change->action.old_value;

		/* Reading it proves that the id is still that of the same thread. */
		if ((change->is_workload || takes_all) && tune_change_is_thread(change) &&
		    tune_change_read(change, host, &now) == 0)
			knob_write(change->knob, host, change->action.target,
				   pins == TUNE_OLD_PINS ? old_value : change->action.new_value,
				   &ignored);
	}
}
