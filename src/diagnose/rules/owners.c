/* Remedies for a job, a pod, a container, a virtual machine or a systemd unit. */

#include "diagnose/rules/owners.h"

#include <string.h>

#include "base/kfile.h"
#include "host/cgroup.h"

#define DIGITS "0123456789"
#define KUBERNETES_NAME DIGITS "abcdefghijklmnopqrstuvwxyz.-"

static bool consists_of(const char *word, const char *characters)
{
	return *word && *word != '-' && !word[strspn(word, characters)];
}

static bool is_workload_a(const struct draft *draft, const char *kind)
{
	const struct noise_workload *workload = &draft->context->noise->workload;

	FOR_EACH(thread, workload->threads, workload->thread_count)
		if (str_equal(thread->owner.kind, kind) &&
		    cpuset_has(&draft->candidate->cpus, thread->cpu))
			return true;
	return false;
}

static void advise_job(struct draft *draft, const struct owner *job)
{
	draft_remedy(draft, "Slurm gives out the job's CPUs, so do not move its threads.");
	if (is_workload_a(draft, "job"))
		draft_remedy(draft,
			     "Two jobs ran on %s. To give each job CPUs of its own, set "
			     "OverSubscribe=NO for the partition and TaskPlugin=task/cgroup in "
			     "slurm.conf, and ConstrainCores=yes in cgroup.conf.",
			     draft->where.text);
	else
		draft_remedy(draft,
			     "To keep all jobs off %s, set CpuSpecList= in the node's line of "
			     "slurm.conf, by Slurm's own CPU numbers. That needs "
			     "TaskPlugin=task/cgroup, and "
			     "ConstrainCores=yes in cgroup.conf.",
			     draft->where.text);
	if (!consists_of(job->name, DIGITS))
		return;
	draft_remedy(draft, "To see the job's partition and the CPUs that it was given:");
	draft_hint(draft, "scontrol --details show job");
	draft_hint(draft, job->name);
}

static void advise_pod(struct draft *draft, const struct owner *pod)
{
	draft_remedy(draft, "The kubelet gives out the pod's CPUs, so do not move its threads.");
	if (is_workload_a(draft, "pod"))
		draft_remedy(draft, "To give your own pod CPUs that no other pod may use, set the "
				    "kubelet's cpuManagerPolicy to static, and make your pod "
				    "Guaranteed, with a whole number of CPUs.");
	else
		draft_remedy(draft,
			     "To keep all pods off %s, set the kubelet's reservedSystemCPUs. "
			     "That needs cpuManagerPolicy static with the option "
			     "strict-cpu-reservation.",
			     draft->where.text);
	if (!consists_of(pod->name, KUBERNETES_NAME) ||
	    !consists_of(pod->namespace, KUBERNETES_NAME))
		return;
	draft_remedy(draft, "To see what this pod has asked for:");
	draft_hint(draft, "kubectl describe pod --namespace");
	draft_hint(draft, pod->namespace);
	draft_hint(draft, pod->name);
}

/* The old value is the cgroup's own list of CPUs, which is empty if it has no limit. */
static void confine(struct draft *draft, const struct owner_plan *plan, enum knob_id knob,
		    const char *target)
{
	AUTO_BUF struct buf folder = { 0 };
	char path[OWNER_CGROUP_SIZE];
	struct cpuset old = { 0 };
	/* systemd switches the controller on when a unit needs it. */
	bool is_read = plan->parsed.manager == OWNER_SYSTEMD;

	STR_FORMAT(path, "%.*s", (int)plan->parsed.length, plan->cgroup);
	if (cgroup_find_folder(draft->host->root, path, &folder))
		is_read |= kfile_cpus(draft->host->root, &old, "%s/cpuset.cpus", folder.data) == 0;
	draft_remedy(draft, "Unless it is meant to run there, confine %s to %s.",
		     owner_label(&plan->owner).text, cpuset_label(&plan->target).text);
	draft_change_cpus(draft, knob, target, is_read ? &old : NULL, &plan->target);
}

struct unit_target {
	char text[sizeof(struct owner)];
};

static struct unit_target target_of_unit(const struct owner_plan *plan)
{
	struct unit_target target;
	bool is_users = plan->parsed.is_users;

	STR_FORMAT(target.text, "%s%s%s", is_users ? plan->owner.user : "", is_users ? "/" : "",
		   plan->parsed.id);
	return target;
}

/* Only a vCPU and the emulator can be told from the name of their cgroup. */
static bool advise_vm(struct draft *draft, const struct owner_plan *plan)
{
	const char *part = strrchr(plan->cgroup, '/') + 1, *vcpu = str_after(part, "vcpu");
	bool is_vcpu = vcpu && consists_of(vcpu, DIGITS);
	char target[64];

	if (!is_vcpu && !str_equal(part, "emulator"))
		return false;
	STR_FORMAT(target, "%ju%s%.16s", (uintmax_t)plan->parsed.domain_id, is_vcpu ? "/" : "",
		   is_vcpu ? vcpu : "");
	draft_remedy(draft,
		     "Unless it is meant to run there, pin %s of %s to %s. Add --config to keep "
		     "that when the machine restarts.",
		     is_vcpu ? "this vCPU" : "the emulator's threads",
		     owner_label(&plan->owner).text, cpuset_label(&plan->target).text);
	draft_change_cpus(draft, is_vcpu ? KNOB_VCPU_PIN : KNOB_EMULATOR_PIN, target,
			  &plan->allowed, &plan->target);
	return true;
}

/* As the units of systemd-run are. */
static bool is_transient(const struct draft *draft, const struct owner_path *unit)
{
	/* A user could put a link to a file server that hangs into the user's own folder. */
	if (unit->is_users)
		return str_after(unit->id, "run-");
	return kfile_exists(draft->host->root, "/run/systemd/transient/%s", unit->id);
}

bool owners_advise(struct draft *draft, const struct owner_plan *plan)
{
	const struct owner_path *parsed = &plan->parsed;

	if (plan->outcome != OWNER_PLAN_MANAGED && plan->outcome != OWNER_PLAN_CONFINE)
		return false;
	switch (parsed->manager) {
	case OWNER_SLURM:
		advise_job(draft, &plan->owner);
		return true;
	case OWNER_KUBERNETES:
		advise_pod(draft, &plan->owner);
		return true;
	case OWNER_DOCKER:
		confine(draft, plan, KNOB_DOCKER_CPUS, parsed->id);
		draft_remedy(draft, "The limit lasts until the container is removed.");
		return true;
	case OWNER_PODMAN:
		confine(draft, plan, KNOB_PODMAN_CPUS, parsed->id);
		draft_remedy(draft,
			     "Before Podman 5.1, the limit ends when the container restarts.");
		return true;
	case OWNER_LIBVIRT:
		return advise_vm(draft, plan);
	case OWNER_SYSTEMD:
		confine(draft, plan, parsed->is_users ? KNOB_USER_UNIT_CPUS : KNOB_UNIT_CPUS,
			target_of_unit(plan).text);
		draft_remedy(draft, "systemd applies the limit at once, and %s.",
			     is_transient(draft, parsed) ? "forgets it with this transient unit"
							 : "keeps it across restarts");
		return true;
	default:
		return false;
	}
}

static void advise_unit_affinity(struct draft *draft, const struct owner_plan *plan)
{
	AUTO_BUF struct buf list = { 0 };

	cpuset_format(&plan->target, &list);
	draft_remedy(
		draft,
		"For a lasting cure, set CPUAffinity=%s in %s, in place of any that it has, and "
		"restart the unit.",
		draft_text(draft, &list), owner_label(&plan->owner).text);
	if (plan->outcome == OWNER_PLAN_UNPINS)
		draft_remedy(draft, "Do not use AllowedCPUs=: on this kernel, switching the cpuset "
				    "controller on would unpin the threads of other units.");
	else
		draft_remedy(draft,
			     "AllowedCPUs= would have no effect, as the unit cannot have the "
			     "cpuset controller of cgroup v2.");
	draft_change_cpus(draft, KNOB_UNIT_AFFINITY, target_of_unit(plan).text, NULL,
			  &plan->target);
}

/* What sets the CPUs of such an owner when it starts. */
static const char *setting_of(const struct draft *draft, const struct owner_plan *plan)
{
	switch (plan->parsed.manager) {
	case OWNER_SYSTEMD:
		/* See OWNER_PLAN_UNPINS. */
		if (plan->outcome == OWNER_PLAN_UNSEEN && !host_kernel_is_from(draft->host, 6, 2))
			return "CPUAffinity=";
		return "CPUAffinity= or AllowedCPUs=";
	case OWNER_LIBVIRT:
		return "<cputune>";
	default:
		return "--cpuset-cpus";
	}
}

void owners_advise_lasting(struct draft *draft, const struct owner_plan *plan)
{
	struct owner_label label = owner_label(&plan->owner);

	switch (plan->outcome) {
	case OWNER_PLAN_NO_CPUSET:
	case OWNER_PLAN_UNPINS:
		advise_unit_affinity(draft, plan);
		break;
	case OWNER_PLAN_PINNED:
		draft_remedy(draft,
			     "The threads of %s may use only %s. If that is not intended, change "
			     "what pins them, such as its %s.",
			     label.text, cpuset_label(&plan->allowed).text,
			     setting_of(draft, plan));
		break;
	case OWNER_PLAN_MIXED:
		draft_remedy(
			draft,
			"The threads of %s have affinities or priorities of their own, so do not "
			"confine all of it. For a lasting cure, change its program's settings.",
			label.text);
		break;
	case OWNER_PLAN_UNSEEN:
		draft_remedy(
			draft,
			"The settings of %s cannot be seen, as it has stopped or is outside this "
			"namespace. Unless it is meant to run there, limit it to %s with its %s.",
			label.text, cpuset_label(&draft->housekeeping).text,
			setting_of(draft, plan));
		break;
	default:
		break;
	}
}

bool owners_advise_after_exit(struct draft *draft, const struct owner_plan *plan)
{
	if (owners_advise(draft, plan))
		return true;
	if (plan->outcome == OWNER_PLAN_NONE || plan->outcome == OWNER_PLAN_CONFINE)
		return false;
	owners_advise_lasting(draft, plan);
	return true;
}

void owners_write_finding(struct draft *draft)
{
	const struct cause *busiest = draft->candidate->cause;
	struct owner_plan plan = owner_plan_make(draft->context, draft->candidate, 0);

	draft_summary(draft, "run", "The threads of %s", owner_label(&plan.owner).text);
	if (busiest->threads)
		draft_evidence(draft, "The busiest were %ju %sthreads named \"%s\".",
			       (uintmax_t)busiest->threads,
			       busiest->has_ended ? "short-lived " : "", busiest->id.name);
	else
		draft_evidence(draft, "The busiest was \"%s\".", busiest->id.name);
	if (!owners_advise_after_exit(draft, &plan))
		draft_remedy(draft, "Its threads have changed since. Measure again.");
}
