/* Reads the host, its topology and its PMUs together. */
#include "perf/machine.h"

int machine_read(struct machine *machine, const char *root, const struct cpuset *quiet,
		 struct error *err)
{
	machine_free(machine);

	int rc = host_read(root, &machine->host, err);
	if (rc < 0)
		return rc;
	host_choose_quiet(&machine->host, quiet);
	rc = topology_read(&machine->host, &machine->topology, err);
	if (rc < 0)
		return rc;
	if (pmus_read(&machine->host, &machine->pmus) < 0) {
		machine_free(machine);
		return error_no_memory(err);
	}
	return 0;
}

void machine_free(struct machine *machine)
{
	pmus_free(&machine->pmus);
	topology_free(&machine->topology);
}
