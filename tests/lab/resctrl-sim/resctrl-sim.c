/*
 * resctrl-sim: a FUSE model of the monitoring side of Linux resctrl.
 *
 * One mount holds four things; with-resctrl binds the first two into /sys:
 *   resctrl/   the simulated file system
 *   cpu/       a matching stand-in for /sys/devices/system/cpu
 *   control    write-only: clock, faults, hotplug
 *   stats      read-only: how much work the client has asked for
 *
 * Single-threaded, so every request is atomic, as under the kernel's mutex.
 * README.md gives the value model and what is left out.
 */

#include "model.h"

static void build_tree(void)
{
	struct node *top = add(&root, "resctrl", K_DIR), *info = add(top, "info", K_DIR);
	struct node *mon = add(info, "L3_MON", K_DIR);
	FILE *f = open_text(mon, "mon_features");
	char buf[16];

	for (int e = 0; e < NEVENTS; e++)
		if (!opt.no_event[e])
			fprintf(f, "%s\n", event_name[e]);
	fclose(f);
	add_text(mon, "num_rmids", "%d\n", opt.rmids);
	add_text(mon, "max_threshold_occupancy", "%d\n", (48 << 20) / opt.rmids);
	add(info, "last_cmd_status", K_STATUS);
	if (opt.counters) {
		snprintf(buf, sizeof buf, "%d", opt.counters);
		add_domains(mon, "num_mbm_cntrs", "", buf);
		add(mon, "available_mbm_cntrs", K_FREE_COUNTERS);
		add_text(mon, "mbm_assign_mode", "[mbm_event]\ndefault\n");
		add_text(mon, "mbm_assign_on_mkdir", "1\n");
	}
	if (opt.closids) {
		struct node *l3 = add(info, "L3", K_DIR);

		add_text(l3, "num_closids", "%d\n", opt.closids);
		add_text(l3, "cbm_mask", "fff\n");
		add_text(l3, "min_cbm_bits", "1\n");
		add_text(l3, "shareable_bits", "0\n");
	}
	for (int c = 0; c < opt.cpus; c++)
		cpu_group[c] = &groups[0];
	create_group(&groups[0], top, NULL);
	cpu_dir = add(&root, "cpu", K_DIR);
	sync_cpu_dir();
	add(&root, "control", K_CONTROL);
	add(&root, "stats", K_STATS);
}

static bool parse_options(int argc, char **argv)
{
	static const struct option options[] = {
		{ "cpus", 1, NULL, 0 },
		{ "domains", 1, NULL, 0 },
		{ "snc", 1, NULL, 0 },
		{ "id-step", 1, NULL, 0 },
		{ "rmids", 1, NULL, 0 },
		{ "closids", 1, NULL, 0 },
		{ "counters", 1, NULL, 0 },
		{ "limbo-ms", 1, NULL, 0 },
		{ "interleave", 0, &opt.interleave, 1 },
		{ "frozen", 0, &opt.frozen, 1 },
		{ "no-llc", 0, &opt.no_event[LLC], 1 },
		{ "no-total", 0, &opt.no_event[TOTAL], 1 },
		{ "no-local", 0, &opt.no_event[LOCAL], 1 },
		{ 0 },
	};
	static const struct {
		int *value, min, max;
	} numbers[] = {
		/* same order as above */
		{ &opt.cpus, 1, MAX_CPUS },   { &opt.domains, 1, MAX_NODES },
		{ &opt.snc, 1, 8 },	      { &opt.id_step, 1, 1024 },
		{ &opt.rmids, 1, MAX_RMIDS }, { &opt.closids, 0, 256 },
		{ &opt.counters, 0, 4096 },   { &opt.limbo_ms, 0, 86400000 },
	};
	int c, i;

	opt.cpus = sysconf(_SC_NPROCESSORS_CONF);
	while ((c = getopt_long(argc, argv, "", options, &i)) == 0) {
		if (options[i].has_arg) {
			char *end;
			long v = strtol(optarg, &end, 10);

			if (end == optarg || *end || v < numbers[i].min || v > numbers[i].max)
				return false;
			*numbers[i].value = v;
		}
	}
	return c == -1 && optind == argc - 1 && opt.cpus <= MAX_CPUS && num_nodes() <= MAX_NODES &&
	       num_nodes() <= opt.cpus;
}

/* Returns once mounted, then serves in the background until the calling process ends. */
int main(int argc, char **argv)
{
	if (!parse_options(argc, argv)) {
		fputs("resctrl-sim: bad options, or more domains than CPUs; see README.md\n",
		      stderr);
		return 2;
	}
	if ((owner.fd = syscall(SYS_pidfd_open, getppid(), 0)) < 0) {
		perror("resctrl-sim: pidfd_open");
		return 1;
	}
	build_tree();
	settle();

	char *args[] = { argv[0], "-s", "-o",
			 "allow_other,default_permissions,fsname=resctrl,subtype=resctrl",
			 argv[optind] };

	return fuse_main(5, args, &operations, NULL);
}
