/* Reads the CPU topology from sysfs. */
#include "host/topology.h"

#include <string.h>

#include "base/kfile.h"

#define CPU_DIR "/sys/devices/system/cpu/cpu%d"
#define NO_ID (-1)

const char *const level_names[LEVELS] = { "hwthread",	  "core",   "llc", "die",
					  "memoryDomain", "socket", "node" };

int level_parse(const char *text, enum topology_level *out, struct error *err)
{
	for (enum topology_level level = 0; level < LEVELS; level++)
		if (strcasecmp(text, level_names[level]) == 0) {
			*out = level;
			return 0;
		}
	return error_set(
		err, EINVAL,
		"'%.40s' is none of hwthread, core, llc, die, memoryDomain, socket and node", text);
}

/* A core, cache, socket or the like, as the files of one of its CPUs describe it. */
struct object {
	struct cpuset cpus;
	int64_t id;
};

static struct object read_object(const char *root, int cpu, const char *folder, const char *mask,
				 const char *id)
{
	struct object object = { .id = NO_ID };

	kfile_mask(root, &object.cpus, CPU_DIR "/%s/%s", cpu, folder, mask);
	kfile_number(root, &object.id, CPU_DIR "/%s/%s", cpu, folder, id);
	return object;
}

static struct object read_socket(const char *root, int cpu)
{
	return read_object(root, cpu, "topology", "core_siblings", "physical_package_id");
}

/* The last-level cache is the highest one that holds data. A CPU without caches has none. */
static struct object read_llc(const char *root, int cpu)
{
	AUTO_BUF struct buf type = { 0 };
	AUTO_KFILE_LIST struct kfile_list caches = kfile_glob(root, CPU_DIR "/cache/index*", cpu);
	char best[32] = "cache/none";
	int64_t level, highest = 0;

	FOR_EACH(path, caches.paths, caches.count) {
		kfile_read(root, &type, "%s/type", *path);
		if (kfile_number(root, &level, "%s/level", *path) == 0 && level > highest &&
		    !str_equal(buf_str(&type), "Instruction")) {
			highest = level;
			STR_FORMAT(best, "cache%s", strrchr(*path, '/'));
		}
	}
	return read_object(root, cpu, best, "shared_cpu_map", "id");
}

static struct object read_memory_domain(const char *root, const struct cpuset *online, int cpu)
{
	AUTO_KFILE_LIST struct kfile_list nodes =
		kfile_glob(root, "/sys/devices/system/node/node[0-9]*");
	struct object object = { .id = 0 };

	FOR_EACH(path, nodes.paths, nodes.count) {
		kfile_mask(root, &object.cpus, "%s/cpumap", *path);
		if (cpuset_has(&object.cpus, cpu) &&
		    parse_i64(strrchr(*path, 'e') + 1, 0, INT_MAX, &object.id))
			return object;
	}
	/* A kernel without NUMA has one memory domain. */
	object.cpus = *online;
	if (nodes.count)
		cpuset_remove(&object.cpus, cpu);
	return object;
}

static struct object object_at(const struct host *host, enum topology_level level, int cpu)
{
	struct object object = { cpuset_of(cpu), cpu };

	switch (level) {
	case LEVEL_CORE:
		object = read_object(host->root, cpu, "topology", "thread_siblings", "core_id");
		cpuset_add(&object.cpus, cpu);
		return object;
	case LEVEL_LLC:
		return read_llc(host->root, cpu);
	case LEVEL_DIE:
		/* Without an id, Arm lists each CPU as its own die. */
		object = read_object(host->root, cpu, "topology", "die_cpus", "die_id");
		return object.id < 0 ? read_socket(host->root, cpu) : object;
	case LEVEL_MEMORY_DOMAIN:
		return read_memory_domain(host->root, &host->online, cpu);
	case LEVEL_SOCKET:
		return read_socket(host->root, cpu);
	case LEVEL_NODE:
		return (struct object){ host->online, 0 };
	default:
		return object;
	}
}

static bool has_id(const struct topology_objects *objects, int64_t wanted)
{
	FOR_EACH(id, objects->ids, objects->count)
		if (*id == wanted)
			return true;
	return false;
}

static int read_level(const struct host *host, enum topology_level level, int cpu_limit,
		      struct topology_objects *out)
{
	bool are_ids_usable = true;

	out->object_of = malloc(cpu_limit * sizeof(int));
	if (!out->object_of)
		return -ENOMEM;
	memset(out->object_of, 0xff, cpu_limit * sizeof(int));
	CPUSET_FOR_EACH(cpu, &host->online) {
		if (out->object_of[cpu] >= 0)
			continue;

		struct object object = object_at(host, level, cpu);
		if (!cpuset_has(&object.cpus, cpu))
			continue;
		are_ids_usable &= object.id >= 0 && object.id <= INT_MAX;
		/* The ids of CPUs are unique, so that search is spared. */
		if (are_ids_usable && level != LEVEL_HWTHREAD)
			are_ids_usable = !has_id(out, object.id);

		int *id = ARRAY_PUSH(out->ids, out->count);
		if (!id)
			return -ENOMEM;
		*id = (int)object.id;
		CPUSET_FOR_EACH(member, &object.cpus)
			if (cpuset_has(&host->online, member) && out->object_of[member] < 0)
				out->object_of[member] = (int)out->count - 1;
	}
	if (are_ids_usable)
		return 0;
	/* Some ids are missing or repeated, so the objects are numbered in order instead. */
	for (size_t i = 0; i < out->count; i++)
		out->ids[i] = (int)i;
	return 0;
}

int topology_read(const struct host *host, struct topology *out, struct error *err)
{
	*out = (struct topology){ .cpus = host->online, .cpu_limit = 1 };
	CPUSET_FOR_EACH(cpu, &host->online)
		out->cpu_limit = cpu + 1;
	for (enum topology_level level = 0; level < LEVELS; level++)
		if (read_level(host, level, out->cpu_limit, &out->levels[level]) < 0) {
			topology_free(out);
			return error_no_memory(err);
		}
	return 0;
}

void topology_free(struct topology *topology)
{
	FOR_EACH(level, topology->levels, LEVELS) {
		free(level->ids);
		free(level->object_of);
	}
	*topology = (struct topology){ 0 };
}

int topology_object_of(const struct topology *topology, enum topology_level level, int cpu)
{
	return cpu >= 0 && cpu < topology->cpu_limit ? topology->levels[level].object_of[cpu] : -1;
}

struct cpuset topology_cpus_of(const struct topology *topology, enum topology_level level,
			       int object)
{
	struct cpuset cpus = { 0 };

	for (int cpu = 0; cpu < topology->cpu_limit; cpu++)
		if (topology->levels[level].object_of[cpu] == object)
			cpuset_add(&cpus, cpu);
	return cpus;
}

bool topology_nests(const struct topology *topology, enum topology_level fine,
		    enum topology_level coarse)
{
	AUTO_FREE int *first_cpus = memory_resize(NULL, topology->cpu_limit, sizeof(int));
	int seen = 0;

	if (!first_cpus)
		return false;
	memset(first_cpus, 0, topology->cpu_limit * sizeof(int));
	/* Objects are in the order of their lowest CPUs. */
	CPUSET_FOR_EACH(cpu, &topology->cpus) {
		int object = topology_object_of(topology, fine, cpu);

		if (object == seen)
			first_cpus[seen++] = cpu;
		if (object >= 0 && topology_object_of(topology, coarse, cpu) !=
					   topology_object_of(topology, coarse, first_cpus[object]))
			return false;
	}
	return true;
}
