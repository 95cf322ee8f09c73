/* cc-metric-collector's topology variables and functions, such as numSockets and getCpuCore. */

#include "agent/processor/scope.h"

#include <string.h>

static struct value get_hostname(UNUSED struct expr_run *run, const struct expr_binding *self,
				 UNUSED const struct value *arguments, UNUSED size_t count)
{
	return value_of_text(((const struct scope *)self->data)->hostname);
}

/* The number LEVELS asks for the threads per core. */
static struct value get_count(UNUSED struct expr_run *run, const struct expr_binding *self,
			      UNUSED const struct value *arguments, UNUSED size_t count)
{
	const struct topology_objects *levels = ((const struct scope *)self->data)->topology.levels;

	if (self->number == LEVELS)
		return INT(
			(int64_t)(levels[LEVEL_HWTHREAD].count / MAX(levels[LEVEL_CORE].count, 1)));
	return INT((int64_t)levels[self->number].count);
}

static int64_t id_of(struct value value)
{
	value = value_as_number(value);
	return value.type == TYPE_INT && value.integer <= INT32_MAX ? MAX(value.integer, -1) : -1;
}

/* A CPU that does not exist gives -1, as in cc-metric-collector. */
static struct value get_owner(UNUSED struct expr_run *run, const struct expr_binding *self,
			      const struct value *arguments, UNUSED size_t count)
{
	const struct topology *topology = &((const struct scope *)self->data)->topology;
	int cpu = (int)id_of(*arguments),
	    object = cpu < 0 ? -1 : topology_object_of(topology, self->number, cpu);

	return INT(object < 0 ? -1 : topology->levels[self->number].ids[object]);
}

/* With LEVELS, the first argument names the level. */
static struct value get_cpus(struct expr_run *run, const struct expr_binding *self,
			     const struct value *arguments, size_t count)
{
	const struct scope *scope = self->data;
	enum topology_level level = self->number;
	struct error ignored;

	if (level == LEVELS) {
		const char *name = arguments->type == TYPE_TEXT ? arguments->text : "";

		if (str_equal(name, "numa"))
			name = "memoryDomain";
		else if (str_equal(name, "cpu"))
			name = "hwthread";
		if (level_parse(name, &level, &ignored) < 0)
			return expr_fail(run, "getCpuListOfType needs a type such as socket");
		arguments++, count--;
	}
	if (level == LEVEL_NODE || !count)
		return scope->lists[LEVEL_NODE][0];

	const struct topology_objects *objects = &scope->topology.levels[level];
	for (size_t i = 0; i < objects->count; i++)
		if (objects->ids[i] == id_of(*arguments))
			return scope->lists[level][i];
	return (struct value){ TYPE_LIST };
}

static bool read_topology(struct scope *scope)
{
	struct topology *topology = &scope->topology;
	struct error ignored;

	if (topology->cpu_limit)
		return scope->lists[LEVELS - 1];
	if (topology_read(scope->host, topology, &ignored) < 0)
		return false;
	for (enum topology_level level = 0; level < LEVELS; level++) {
		struct value *next = scope->cpus[level] =
			calloc(topology->cpu_limit + 1, sizeof(*next));

		if (!next)
			return false;
		scope->lists[level] = calloc(topology->levels[level].count + 1, sizeof(*next));
		if (!scope->lists[level])
			return false;
		for (size_t object = 0; object < topology->levels[level].count; object++) {
			struct cpuset cpus = topology_cpus_of(topology, level, (int)object);

			scope->lists[level][object] =
				(struct value){ TYPE_LIST, .items = next,
						.count = cpuset_count(&cpus) };
			CPUSET_FOR_EACH(cpu, &cpus)
				*next++ = INT(cpu);
		}
	}
	return true;
}

bool scope_bind(struct scope *scope, const char *name, bool is_call, struct expr_binding *out)
{
	static const struct expr_binding names[] = {
		{ get_hostname, .name = "hostname" },
		{ get_count, .number = LEVEL_HWTHREAD, .name = "numHWThreads" },
		{ get_count, .number = LEVEL_SOCKET, .name = "numSockets" },
		{ get_count, .number = LEVEL_MEMORY_DOMAIN, .name = "numNumaDomains" },
		{ get_count, .number = LEVEL_DIE, .name = "numDies" },
		{ get_count, .number = LEVELS, .name = "smtWidth" },
		{ get_owner, 1, 1, LEVEL_CORE, .name = "getCpuCore" },
		{ get_owner, 1, 1, LEVEL_SOCKET, .name = "getCpuSocket" },
		{ get_owner, 1, 1, LEVEL_MEMORY_DOMAIN, .name = "getCpuNuma" },
		{ get_owner, 1, 1, LEVEL_DIE, .name = "getCpuDie" },
		{ get_cpus, 1, 1, LEVEL_CORE, .name = "getCoreCpuList" },
		{ get_cpus, 1, 1, LEVEL_SOCKET, .name = "getSockCpuList" },
		{ get_cpus, 1, 1, LEVEL_MEMORY_DOMAIN, .name = "getNumaCpuList" },
		{ get_cpus, 1, 1, LEVEL_DIE, .name = "getDieCpuList" },
		{ get_cpus, 0, 0, LEVEL_NODE, .name = "getCpuList" },
		{ get_cpus, 1, 2, LEVELS, .name = "getCpuListOfType" },
	};

	FOR_EACH(known, names, ARRAY_SIZE(names))
		if (str_equal(known->name, name) && is_call == (str_after(name, "get") != NULL)) {
			*out = *known;
			out->data = scope;
			return known->get == get_hostname || read_topology(scope);
		}
	return false;
}

void scope_free(struct scope *scope)
{
	for (enum topology_level level = 0; level < LEVELS; level++) {
		free(scope->cpus[level]);
		free(scope->lists[level]);
	}
	topology_free(&scope->topology);
}
