/* Reads a group's files, and makes values of them that are never a false 0 or a spike. */
#include <fcntl.h>
#include <string.h>
#include <unistd.h>

#include "base/descriptors.h"
#include "base/duration.h"
#include "base/kfile.h"
#include "rdt/internal.h"

/* 10 TB/s. */
#define MOST_BYTES_A_NS 10000

static const char unavailable[] =
	"the kernel says Unavailable: no counter is following it just now";
static const char disturbed[] = "its CPUs or its monitor group changed during the interval";
static const char restarted[] = "counting started again during the interval";
static const char first_reading[] = "a rate needs two readings";
static const char just_made[] = "its monitor group has only just been made";

static const char *const lacking[] = {
	[RDT_OCCUPANCY] = "this machine does not measure cache occupancy",
	[RDT_TOTAL] = "this machine does not measure total bandwidth",
	[RDT_LOCAL] = "this machine does not measure local bandwidth",
	[RDT_REMOTE] = "remote bandwidth needs both the total and the local one",
};

/* Returns why there is no number, or NULL. */
static const char *read_event_file(const struct rdt *rdt, const struct rdt_group *group,
				   struct rdt_share *share, enum rdt_event event, uint64_t *out)
{
	struct rdt_event_file *file = &share->files[event];
	bool keeps = true;
	char text[32] = "";
	const char *at = text;

	if (file->fd < 0) {
		file->fd = descriptors_move_high(
			kfile_open(rdt->resctrl.dir, O_RDONLY, "%s/mon_data/mon_L3_%02d/%s",
				   share->mon_group ? share->mon_group->path : group->spec->path,
				   share->domain, rdt_event_files[event]));
		keeps = descriptors_can_spare(file->fd);
	}

	ssize_t length = file->fd < 0 ? -1 : pread(file->fd, text, sizeof(text) - 1, 0);
	if (length < 0 || !keeps)
		close_fd(&file->fd);
	if (length < 0) {
		/* A monitor group that is made again counts from 0. */
		file->has_base = false;
		return "its files cannot be read, as when a group or a cache's CPUs have gone";
	}
	if (scan_u64(&at, out) && (!*at || *at == '\n'))
		return NULL;
	if (str_after(text, "Unavailable"))
		return unavailable;
	if (str_after(text, "Unassigned"))
		return "the kernel says Unassigned: the bandwidth counters are used up; monitor "
		       "fewer groups";
	return str_after(text, "Error") ? "the kernel says Error: the hardware refused"
					: "the kernel gives no number";
}

/* Adds the bytes since the last reading to `sum`. False if there is no plausible difference. */
static bool add_delta(struct rdt_event_file *file, uint64_t number, uint64_t now_ns, uint64_t *sum)
{
	bool is_plausible = file->has_base && number >= file->base &&
			    (number - file->base) / MOST_BYTES_A_NS <= now_ns - file->base_ns;

	if (is_plausible)
		*sum += number - file->base;
	file->has_base = true;
	file->base = number;
	file->base_ns = now_ns;
	return is_plausible;
}

/*
 * Adds the occupancy, or the new bytes, of every share to `sum`. Returns why the sum is incomplete,
 * or NULL.
 */
static const char *read_event(const struct rdt *rdt, struct rdt_group *group, enum rdt_event event,
			      uint64_t *sum, bool *has_restarted)
{
	const char *absent = NULL;
	bool has_number = false;

	FOR_EACH(share, group->shares, group->share_count) {
		struct rdt_event_file *file = &share->files[event];
		uint64_t number = 0;

		if (!share->is_used) {
			rdt_share_close(share);
			continue;
		}

		/* AMD says Unavailable for a domain in which a group's threads have never run. */
		const char *fault = read_event_file(rdt, group, share, event, &number);
		if (fault) {
			if (file->has_had_number || fault != unavailable ||
			    group->spec->kind == RDT_CORES)
				absent = absent ?: fault;
			continue;
		}
		has_number = file->has_had_number = true;
		if (event == RDT_EVENT_OCCUPANCY)
			*sum += number;
		else
			*has_restarted |= !add_delta(file, number, clock_ns(CLOCK_BOOTTIME), sum);
	}
	if (!absent && !has_number)
		return unavailable;
	return absent;
}

/* If the kernel gave a word such as Unavailable meanwhile, the rate covers that time too. */
static struct rdt_value take_rate(struct rdt_byte_total *bytes, uint64_t now_ns, bool is_new)
{
	struct rdt_value value = { .has_total = bytes->has_mark || is_new, .total = bytes->total };

	if (bytes->has_mark) {
		value.interval_ns = MAX(now_ns - bytes->marked_ns, 1);
		value.value = (double)(bytes->total - bytes->marked_total) * NS_PER_S /
			      (double)value.interval_ns;
	} else {
		value.absent = is_new ? first_reading : restarted;
	}
	value.breaks = bytes->breaks + !value.has_total;
	*bytes = (struct rdt_byte_total){ bytes->total, true, value.breaks, bytes->total, now_ns };
	return value;
}

/*
 * Total and local bytes are read at different instants, so their difference may dip. The remote
 * total keeps its maximum, and so never goes back.
 */
static void update_remote(struct rdt_group *group)
{
	struct rdt_byte_total *remote = &group->byte_totals[RDT_REMOTE];
	int64_t difference = (int64_t)(group->byte_totals[RDT_TOTAL].total -
				       group->byte_totals[RDT_LOCAL].total);

	if (!remote->has_mark)
		group->remote_offset = (int64_t)remote->total - difference;
	remote->total = MAX((int64_t)remote->total, difference + group->remote_offset);
}

void rdt_group_read(const struct rdt *rdt, struct rdt_group *group)
{
	static const enum rdt_measure measures[RDT_EVENTS] = { RDT_OCCUPANCY, RDT_LOCAL,
							       RDT_TOTAL };
	const bool *has_event = rdt->resctrl.has_event;
	const char *absent[RDT_REMOTE + 1] = { 0 };
	bool is_cut = group->problem.text[0] || group->is_disturbed || group->is_cut;
	uint64_t occupancy = 0;

	for (enum rdt_event event = 0; event < RDT_EVENTS; event++) {
		enum rdt_measure measure = measures[event];
		struct rdt_byte_total *bytes = &group->byte_totals[measure];
		uint64_t *sum = measure == RDT_OCCUPANCY ? &occupancy : &bytes->total;
		bool has_restarted = false;

		if (!has_event[event])
			absent[measure] = lacking[measure];
		else if (group->problem.text[0])
			absent[measure] = group->problem.text;
		else
			absent[measure] = read_event(rdt, group, event, sum, &has_restarted);
		bytes->has_mark &= !has_restarted && !is_cut;
		group->byte_totals[RDT_REMOTE].has_mark &= !has_restarted && !is_cut;
	}
	absent[RDT_REMOTE] = has_event[RDT_EVENT_LOCAL] && has_event[RDT_EVENT_TOTAL]
				     ? absent[RDT_TOTAL] ?: absent[RDT_LOCAL]
				     : lacking[RDT_REMOTE];
	if (!absent[RDT_REMOTE])
		update_remote(group);

	uint64_t now_ns = clock_ns(CLOCK_BOOTTIME), unix_ns = clock_ns(CLOCK_REALTIME);
	for (enum rdt_measure measure = RDT_OCCUPANCY; measure <= RDT_REMOTE; measure++) {
		struct rdt_value *value = &group->values[measure];
		struct rdt_byte_total *bytes = &group->byte_totals[measure];

		*value = (struct rdt_value){ absent[measure] };
		if (absent[measure])
			continue;
		if (measure == RDT_OCCUPANCY)
			value->value = (double)occupancy;
		else
			*value = take_rate(bytes, now_ns, !bytes->marked_ns);
		if (group->is_disturbed)
			*value = (struct rdt_value){ disturbed };
		if (group->is_new && measure == RDT_OCCUPANCY)
			*value = (struct rdt_value){ just_made };
		value->unix_ns = unix_ns;
		value->is_no_fault = value->absent == first_reading || value->absent == just_made;
	}
	group->is_disturbed = group->is_cut = false;
}
