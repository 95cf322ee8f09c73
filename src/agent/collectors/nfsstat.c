/* The calls that the NFS client has made in the interval, under the names that nfsstat has. */

#include "agent/collectors/reading.h"

#define MOST_CALLS_PER_SECOND 1e7

/* In the order of /proc/net/rpc/nfs. Newer kernels count more calls, which enter only the total. */
static const char version_3[] = "null getattr setattr lookup access readlink read write create "
				"mkdir symlink mknod remove rmdir "
				"rename link readdir readdirplus fsstat fsinfo pathconf commit";
static const char version_4[] = "null read write commit open open_conf open_noat open_dgrd close "
				"setattr fsinfo renew setclntid "
				"confirm lock lockt locku access getattr lookup lookup_root remove "
				"rename link symlink create pathconf statfs readlink readdir "
				"server_caps delegreturn getacl setacl fs_locations rel_lkowner "
				"secinfo fsid_present exchange_id create_session destroy_session "
				"sequence get_lease_time reclaim_comp layoutget getdevinfo "
				"layoutcommit layoutreturn secinfo_no test_stateid free_stateid "
				"getdevicelist bind_conn_to_ses destroy_clientid seek allocate "
				"deallocate layoutstats clone";

/* The counts have 32 bits. False if they are new, or were reset. */
static bool follow_counts(struct counter_delta *delta, const uint64_t *values, size_t count)
{
	for (size_t i = 0; i < count; i++)
		if (!counter_delta_unwrap(delta, i, values[i], MOST_CALLS_PER_SECOND) ||
		    delta->changes[i] == MISSING)
			return false;
	return true;
}

/* The line holds the number of counts, and then those. */
static void send_calls(struct collector *collector, const struct collector_tick *tick, bool is_3,
		       char *line)
{
	uint64_t values[COUNTER_DELTA_LIMIT], listed, total = 0;
	const char *word = is_3 ? version_3 : version_4;
	bool has_any = false;
	struct collector_metric base;
	struct counter_delta delta;
	char name[32];

	if (!reading_numbers(&line, &listed, 1))
		return;

	size_t count = reading_numbers(&line, values, COUNTER_DELTA_LIMIT);
	counter_cache_delta(&collector->previous, "", values, COUNTER_DELTA_LIMIT,
			    collector->read_ns, &delta);
	if (!follow_counts(&delta, values, count))
		return;
	metric_start(&base, collector, tick, "", LEVEL_NODE, 0);
	message_set_meta(&base.message, "version", is_3 ? "v3" : "v4");
	for (size_t i = 0; i < count; i++) {
		int length = (int)strcspn(word, " ");
		/* As with nfsstat, a call that was never made has no series. */
		bool was_made = values[i] || delta.changes[i];

		if (was_made && length) {
			STR_FORMAT(name, "%s%.*s", collector->type->prefix, length, word);
			metric_put(&base, tick, name, NULL, VALUE_INT((int64_t)delta.changes[i]));
		}
		has_any |= was_made;
		total += delta.changes[i];
		word += length + (word[length] == ' ');
	}
	if (listed > COUNTER_DELTA_LIMIT)
		notices_report(&collector->notices,
			       "there is no total, as the kernel counts more than %d kinds of call",
			       COUNTER_DELTA_LIMIT);
	else if (has_any)
		metric_put(&base, tick, is_3 ? "nfs3_total" : "nfs4_total", NULL,
			   VALUE_INT((int64_t)total));
}

static int collect(struct collector *collector, const struct collector_tick *tick,
		   struct error *err)
{
	bool is_3 = str_equal(collector->type->name, "nfs3stat");
	char *rest;
	int rc = reading_table(collector, "/proc/net/rpc/nfs", &rest, err);

	if (rc < 0)
		return error_wrap(err, rc, "the NFS client is not loaded");
	for (char *line; (line = reading_line(&rest));)
		if (str_equal(reading_word(&line) ?: "", is_3 ? "proc3" : "proc4"))
			send_calls(collector, tick, is_3, line);
	return 0;
}

/* The key for nfsstat's path is accepted and ignored, as nfsstat is not run. */
static const struct option_row options[] = { { "nfsstat" }, { 0 } };

const struct collector_type nfs3stat_collector = {
	.name = "nfs3stat",
	.source = "Nfs3Collector",
	.group = "NFS",
	.size = sizeof(struct collector),
	.options = options,
	.prefix = "nfs3_",
	.is_quick = true,
	.collect = collect,
};

const struct collector_type nfs4stat_collector = {
	.name = "nfs4stat",
	.source = "Nfs4Collector",
	.group = "NFS",
	.size = sizeof(struct collector),
	.options = options,
	.prefix = "nfs4_",
	.is_quick = true,
	.collect = collect,
};
