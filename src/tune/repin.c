/* Writes the workload's pins between the steps of a partition. */
#include "tune/repin.h"

void tune_repin_after(const struct tune_change *step, const struct tune_changes *changes,
		      const struct host *host, enum tune_pins pins)
{
	enum knob_id id = knob_id_of(step->knob);
	AUTO_BUF struct buf now = { 0 };
	struct error ignored;

	if (id < KNOB_CPUSET_CONTROLLER || id > KNOB_PARTITION || host_kernel_is_from(host, 6, 2))
		return;
	FOR_EACH(change, changes->list, changes->count) {
		const char *old_value = change->found ?: change->action.old_value;

		/* Reading it proves that the id is still that of the same thread. */
		if (change->is_workload && tune_change_is_thread(change) &&
		    tune_change_read(change, host, &now) == 0)
			knob_write(change->knob, host, change->action.target,
				   pins == TUNE_OLD_PINS ? old_value : change->action.new_value,
				   &ignored);
	}
}
