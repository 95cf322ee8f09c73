/* Gives each core group its CPUs in monitor groups, and takes nothing from anyone else. */
#include <string.h>

#include "base/duration.h"
#include "rdt/internal.h"

/* libpqos waits only 100 ms for the lock. */
#define FOLDERS_FOR_EACH_LOCK 16

int rdt_add_folder(struct rdt *rdt, const char *control, bool has_tasks, struct rdt_mon_group **out,
		   struct error *err)
{
	/* One failure a reading is enough to know. */
	if (rdt->shortage.text[0])
		return error_set(err, ENOSPC, "%s", rdt->shortage.text);

	int rc = rdt_mon_group_make(&rdt->resctrl, control, out, err);
	if (rc < 0) {
		/* Another control group may fail alone: on Arm each has tags of its own. */
		if (!*control)
			rdt->shortage = *err;
		if (rc == -EACCES || rc == -EPERM || rc == -EROFS || (rc == -ENOENT && !*control))
			rdt->refusal = *err;
		return rc;
	}

	struct rdt_mon_group **place = ARRAY_PUSH(rdt->folders, rdt->folder_count);
	if (!place) {
		rdt_mon_group_remove(&rdt->resctrl, *out);
		return error_no_memory(err);
	}
	(*out)->has_tasks = has_tasks;
	*place = *out;
	return 0;
}

bool rdt_owns(const struct rdt *rdt, const char *path)
{
	FOR_EACH(folder, rdt->folders, rdt->folder_count)
		if (str_equal((*folder)->path, path))
			return true;
	return false;
}

int rdt_list_groups(struct rdt *rdt, struct resctrl_groups *out)
{
	int rc = resctrl_list(&rdt->resctrl, out);
	size_t removed = 0;

	FOR_EACH(group, out->groups, rc == 0 ? out->count : 0)
		removed +=
			!rdt_owns(rdt, group->path) && rdt_mon_group_reclaim(&rdt->resctrl, group);
	if (!removed)
		return rc;
	notices_tell_once(rdt->request.notices,
			  "removed what a killed run had left\t(monitor groups: %zu)", removed);
	resctrl_groups_free(out);
	return resctrl_list(&rdt->resctrl, out);
}

struct rdt_slot *rdt_group_add_slot(struct rdt_group *watch, struct rdt_mon_group *folder,
				    int domain)
{
	struct rdt_slot *slot = ARRAY_PUSH(watch->slots, watch->slot_count);

	if (!slot)
		return NULL;
	*slot = (struct rdt_slot){ folder, domain };
	FOR_EACH(file, slot->files, RDT_EVENTS)
		file->fd = -1;
	return slot;
}

static struct rdt_slot *find_slot(const struct rdt_group *watch, const struct rdt_mon_group *folder,
				  int domain)
{
	FOR_EACH(slot, watch->slots, watch->slot_count)
		if (slot->folder == folder && slot->domain == domain)
			return slot;
	return NULL;
}

int rdt_group_cover_domains(const struct rdt *rdt, struct rdt_group *watch,
			    struct rdt_mon_group *folder)
{
	size_t count;
	AUTO_FREE int *domains = resctrl_domains(&rdt->resctrl, &count);

	FOR_EACH(slot, watch->slots, watch->slot_count)
		slot->is_used &= slot->folder != folder;
	FOR_EACH(domain, domains, count) {
		struct rdt_slot *slot = find_slot(watch, folder, *domain)
						?: rdt_group_add_slot(watch, folder, *domain);

		if (!slot)
			return -ENOMEM;
		slot->is_used = true;
	}
	return domains ? 0 : -ENOMEM;
}

void slot_close(struct rdt_slot *slot)
{
	FOR_EACH(file, slot->files, RDT_EVENTS) {
		close_fd(&file->fd);
		file->has_base = false;
	}
}

/* Those of `folder`; or with NULL, those that were reserved and never used. */
static void drop_slots(struct rdt_group *watch, const struct rdt_mon_group *folder)
{
	size_t kept = 0;

	FOR_EACH(slot, watch->slots, watch->slot_count)
		if (folder ? slot->folder != folder : slot->was_ever_used) {
			watch->slots[kept++] = *slot;
		} else {
			watch->is_disturbed |= slot->is_used;
			slot_close(slot);
		}
	watch->slot_count = kept;
}

static void forget_folder(struct rdt *rdt, struct rdt_mon_group *folder)
{
	FOR_EACH(watch, rdt->watches, rdt->count)
		drop_slots(watch, folder);
	FOR_EACH(place, rdt->folder_of, rdt->cpu_limit)
		*place = *place == folder ? NULL : *place;
	rdt_mon_group_remove(&rdt->resctrl, folder);
}

static struct cpuset cpus_meant_for(const struct rdt *rdt, const struct rdt_mon_group *folder)
{
	struct cpuset cpus = { 0 };

	for (int cpu = 0; cpu < rdt->cpu_limit; cpu++)
		if (rdt->folder_of[cpu] == folder)
			cpuset_add(&cpus, cpu);
	return cpus;
}

/* Nobody is told when a CPU is taken from a monitor group, or the group is removed. */
static void check_folders(struct rdt *rdt)
{
	size_t kept = 0;

	FOR_EACH(place, rdt->folders, rdt->folder_count) {
		struct rdt_mon_group *folder = *place;
		struct cpuset before = folder->cpus;

		if (!rdt_mon_group_check(folder)) {
			forget_folder(rdt, folder);
			rdt->is_settled = false;
			continue;
		}
		rdt->folders[kept++] = folder;
		if (cpuset_equal(&before, &folder->cpus))
			continue;
		rdt->is_settled = false;

		/* A CPU that someone has put in counts for whoever has that domain's slot. */
		struct cpuset lost = cpuset_minus(&before, &folder->cpus),
			      added = cpuset_minus(&folder->cpus, &before);
		CPUSET_FOR_EACH(cpu, &lost)
			if (cpu < rdt->cpu_limit && rdt->watch_of[cpu])
				rdt->watch_of[cpu]->is_disturbed = true;
		FOR_EACH(watch, rdt->watches, cpuset_is_empty(&added) ? 0 : rdt->count)
			FOR_EACH(slot, watch->slots, watch->slot_count)
				watch->is_disturbed |= slot->folder == folder;
	}
	rdt->folder_count = kept;
}

static bool is_free(const struct rdt *rdt, const struct rdt_mon_group *folder, int domain)
{
	FOR_EACH(watch, rdt->watches, rdt->count)
		if (find_slot(watch, folder, domain))
			return false;
	return true;
}

static int take_slot(struct rdt *rdt, struct rdt_group *watch, const char *control, int domain,
		     struct rdt_slot **out)
{
	struct rdt_mon_group *chosen = NULL;

	FOR_EACH(slot, watch->slots, watch->slot_count)
		if (slot->domain == domain && rdt_mon_group_is_under(slot->folder, control)) {
			*out = slot;
			return 0;
		}
	FOR_EACH(folder, rdt->folders, rdt->folder_count)
		if (!chosen && !(*folder)->has_tasks && rdt_mon_group_is_under(*folder, control) &&
		    is_free(rdt, *folder, domain))
			chosen = *folder;

	int rc = chosen ? 0 : rdt_add_folder(rdt, control, false, &chosen, &watch->problem);
	if (rc < 0)
		return rc;
	*out = rdt_group_add_slot(watch, chosen, domain);
	return *out ? 0 : error_no_memory(&watch->problem);
}

static int check_free(const struct rdt *rdt, struct rdt_group *watch, const struct cpuset *cpus,
		      const struct resctrl_groups *all)
{
	if (cpuset_is_empty(cpus))
		return error_set(&watch->problem, ENODEV, "its CPUs are offline");
	FOR_EACH(group, all->groups, all->count)
		if (group->is_monitor && cpuset_overlaps(&group->cpus, cpus) &&
		    !rdt_owns(rdt, group->path))
			return error_set(&watch->problem, EBUSY,
					 "a CPU is in another program's monitor group, %.300s, and "
					 "is left there",
					 group->path + 1);
	return 0;
}

static int place_cpu(struct rdt *rdt, struct rdt_group *watch, int cpu,
		     const struct resctrl_groups *all)
{
	const char *control = "";
	struct rdt_slot *slot;

	FOR_EACH(group, all->groups, all->count)
		if (!group->is_monitor && cpuset_has(&group->cpus, cpu))
			control = group->path;
	if (rdt->domain_of[cpu] < 0)
		return error_set(&watch->problem, ENOENT, "sysfs shows no L3 cache for its CPUs");

	int rc = take_slot(rdt, watch, control, rdt->domain_of[cpu], &slot);
	if (rc == 0) {
		slot->is_used = true;
		rdt->folder_of[cpu] = slot->folder;
	}
	return rc;
}

/* Whole or not at all. A group that cannot be whole keeps what it has, so as to move no CPU. */
static void place_watch(struct rdt *rdt, struct rdt_group *watch, const struct resctrl_groups *all)
{
	struct cpuset cpus = cpuset_common(&watch->spec->cpus, &rdt->host.online);
	int rc = check_free(rdt, watch, &cpus, all);

	FOR_EACH(slot, watch->slots, watch->slot_count)
		slot->is_used = false;
	CPUSET_FOR_EACH(cpu, &cpus)
		rc = rc ?: place_cpu(rdt, watch, cpu, all);
	CPUSET_FOR_EACH(cpu, &watch->spec->cpus) {
		struct rdt_mon_group *folder = rdt->folder_of[cpu];
		bool is_there = folder && cpuset_has(&folder->cpus, cpu);

		if (!cpuset_has(&cpus, cpu) || (rc < 0 && !is_there))
			rdt->folder_of[cpu] = NULL;
		/* A group that had no slot before simply starts now. */
		FOR_EACH(slot, watch->slots,
			 cpuset_has(&cpus, cpu) && !is_there ? watch->slot_count : 0)
			watch->is_disturbed |= slot->was_ever_used;
	}
	if (rc < 0) {
		drop_slots(watch, NULL);
		rdt->is_settled &= rc == -ENODEV;
		return;
	}
	watch->problem.text[0] = '\0';
	FOR_EACH(slot, watch->slots, watch->slot_count)
		slot->was_ever_used = true;
}

static void write_folders(struct rdt *rdt, const struct resctrl_groups *all)
{
	struct cpuset foreign = { 0 };
	struct error why;

	FOR_EACH(group, all->groups, all->count)
		if (group->is_monitor && !rdt_owns(rdt, group->path))
			foreign = cpuset_union(&foreign, &group->cpus);
	FOR_EACH(folder, rdt->folders, rdt->folder_count) {
		struct cpuset cpus = cpus_meant_for(rdt, *folder);

		cpus = cpuset_minus(&cpus, &foreign);
		if (cpuset_equal(&cpus, &(*folder)->cpus) ||
		    rdt_mon_group_set_cpus(&rdt->resctrl, *folder, &cpus, &why) == 0)
			continue;
		rdt->is_settled = false;
		CPUSET_FOR_EACH(cpu, &cpus)
			rdt->watch_of[cpu]->problem = why;
	}
}

static void put_off(struct rdt *rdt, const char *reason)
{
	FOR_EACH(watch, rdt->watches, rdt->count) {
		bool is_whole = true;

		FOR_EACH(slot, watch->slots, watch->spec->kind == RDT_CORES ? watch->slot_count : 0)
			CPUSET_FOR_EACH(cpu, &slot->folder->cpus)
				is_whole &= cpu < rdt->cpu_limit &&
					    (rdt->watch_of[cpu] == watch ||
					     rdt->domain_of[cpu] != slot->domain);
		CPUSET_FOR_EACH(cpu, &watch->spec->cpus)
			is_whole &= watch->spec->kind != RDT_CORES ||
				    (rdt->folder_of[cpu] &&
				     cpuset_has(&rdt->folder_of[cpu]->cpus, cpu));
		if (!is_whole && !watch->problem.text[0])
			STR_COPY(watch->problem.text, reason);
	}
}

static void follow_hotplug(struct rdt *rdt)
{
	struct cpuset added = cpuset_minus(&rdt->host.online, &rdt->placed_online);

	rdt->is_settled = false;
	rdt->placed_online = rdt->host.online;
	CPUSET_FOR_EACH(cpu, &added)
		if (cpu < rdt->cpu_limit)
			rdt->domain_of[cpu] = resctrl_domain_of(&rdt->resctrl, cpu);
	FOR_EACH(watch, rdt->watches, rdt->count) {
		if (watch->spec->kind == RDT_EXISTING)
			rdt_group_cover_domains(rdt, watch, NULL);
		for (size_t i = 0; watch->spec->kind == RDT_PROCESSES && i < watch->slot_count; i++)
			if (!i || watch->slots[i].folder != watch->slots[i - 1].folder)
				rdt_group_cover_domains(rdt, watch, watch->slots[i].folder);
	}
}

/* From the group `next` on, until some folders have been made. Returns where to go on. */
static size_t place_some(struct rdt *rdt, size_t next)
{
	AUTO_RESCTRL_GROUPS struct resctrl_groups all = { 0 };
	bool has_lock = resctrl_lock(&rdt->resctrl);

	/* Whoever had the lock may have changed our folders. */
	check_folders(rdt);
	if (has_lock && rdt_list_groups(rdt, &all) == 0) {
		size_t limit = rdt->folder_count + FOLDERS_FOR_EACH_LOCK;

		rdt->is_settled |= !next;
		for (; next < rdt->count && rdt->folder_count < limit; next++)
			if (rdt->watches[next].spec->kind == RDT_CORES)
				place_watch(rdt, &rdt->watches[next], &all);
		write_folders(rdt, &all);
	} else {
		put_off(rdt, has_lock ? "resctrl's groups cannot be listed"
				      : "another program holds resctrl's lock");
		rdt->is_settled = false;
		next = rdt->count;
	}
	resctrl_unlock(&rdt->resctrl);
	return next;
}

void rdt_place_cores(struct rdt *rdt)
{
	bool makes_groups = false;

	check_folders(rdt);
	if (!cpuset_equal(&rdt->host.online, &rdt->placed_online))
		follow_hotplug(rdt);
	FOR_EACH(watch, rdt->watches, rdt->count)
		makes_groups |= watch->spec->kind != RDT_EXISTING;
	if (rdt->is_settled || !makes_groups)
		return;
	for (size_t next = 0; (next = place_some(rdt, next)) < rdt->count;)
		sleep_ns(NS_PER_MS);
}
