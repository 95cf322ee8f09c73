/* Puts an owner together from a cgroup's path and local files, and says it in words. */

#include "host/owner.h"

#include <fnmatch.h>
#include <string.h>

#include "base/kfile.h"
#include "host/cgroup.h"
#include "host/owner_containers.h"
#include "host/owner_slurm.h"
#include "host/user.h"

/* As many digits of a container's id as docker and podman show. */
#define SHORT_ID_LENGTH 12

int owner_compare(const struct owner *a, const struct owner *b)
{
	const char *pairs[][2] = { { a->kind, b->kind },
				   { a->namespace, b->namespace },
				   { a->name, b->name },
				   { a->user, b->user } };
	/* A job's id is unique, and its user is not always known. */
	size_t count = ARRAY_SIZE(pairs) - str_equal(a->kind, "job");

	for (size_t i = 0; i < count; i++) {
		int order = strcmp(pairs[i][0], pairs[i][1]);

		if (order)
			return order;
	}
	return 0;
}

bool owner_equal(const struct owner *a, const struct owner *b)
{
	return owner_compare(a, b) == 0;
}

static struct owner_label label_with(const struct owner *owner, const char *kind)
{
	struct owner_label label;

	STR_FORMAT(label.text, "%s%s%s%s%s", kind, *kind ? " " : "", owner->namespace,
		   owner->namespace[0] ? "/" : "", owner->name);
	return label;
}

struct owner_label owner_label_short(const struct owner *owner)
{
	return label_with(owner, str_equal(owner->kind, "unit") ? "" : owner->kind);
}

struct owner_label owner_label(const struct owner *owner)
{
	const char *kind = owner->kind;
	int64_t uid;

	if (str_equal(kind, "job"))
		kind = "Slurm job";
	else if (str_equal(kind, "vm"))
		kind = "virtual machine";

	struct owner_label label = label_with(owner, kind);
	size_t length = strlen(label.text);
	if (owner->user[0])
		str_format(label.text + length, sizeof(label.text) - length, " of %s%s",
			   parse_i64(owner->user, 0, UINT32_MAX, &uid) ? "uid " : "", owner->user);
	return label;
}

bool owner_starts_others(const struct owner *owner)
{
	/* clang-format off */
	static const char *const system_units[] = {
		"init.scope", "session-*.scope", "user@*", "*getty@*",
		"ssh.service", "sshd.service", "ssh@*", "sshd@*",
		"gdm*.service", "sddm.service", "lightdm.service",
		"slurmd*", "*slurmstepd.scope", "pbs*", "sge*", "gridengine*", "lsf*", "condor*",
		"containerd.service", "docker.service", "crio.service", "podman.service",
		"kubelet.service", "k3s*", "rke2*", "libvirtd.service", "virtqemud.service",
		"k0s*", "snap.docker.*", "snap.microk8s.*", "snap.lxd.*", "lxd*", "incus*",
		"nomad.service", "flux.service", "supervisor*", "rc-local.service",
		"dropbear*", "tailscaled.service", "xrdp*", "*vncserver*", "jupyterhub*",
	};
	/* clang-format on */
	static const char *const user_units[] = { "*.scope", "app-*", "*terminal*",
						  "tmux*",   "dbus*", "org.gnome.Shell*",
						  "plasma-*" };

	if (!str_equal(owner->kind, "unit"))
		return false;
	FOR_EACH(pattern, system_units, ARRAY_SIZE(system_units))
		if (fnmatch(*pattern, owner->name, 0) == 0)
			return true;
	FOR_EACH(pattern, user_units, ARRAY_SIZE(user_units))
		if (owner->user[0] && fnmatch(*pattern, owner->name, 0) == 0)
			return true;
	return false;
}

static struct owner unnamed_owner(const struct owner_path *parsed)
{
	struct owner owner = { 0 };

	STR_COPY(owner.kind, owner_path_kind(parsed));
	STR_COPY(owner.name, parsed->id);
	if (parsed->manager == OWNER_DOCKER || parsed->manager == OWNER_PODMAN)
		owner.name[SHORT_ID_LENGTH] = '\0';
	if (parsed->has_uid)
		STR_FORMAT(owner.user, "%u", parsed->uid);
	return owner;
}

void owner_of_cgroup_unnamed(const char *root, const char *path, struct owner *out)
{
	struct owner_path parsed = owner_path_verify(root, path);

	*out = unnamed_owner(&parsed);
}

static void name_user(const char *root, uid_t uid, struct owner *owner)
{
	STR_COPY(owner->user, user_read_local(root, uid).name);
}

static bool name_job(const struct task_view *tasks, const char *path,
		     const struct owner_path *parsed, struct owner *owner)
{
	AUTO_BUF struct buf folder = { 0 };
	char job_path[OWNER_CGROUP_SIZE];
	uid_t uid;

	if (parsed->has_uid)
		return true;
	STR_FORMAT(job_path, "%.*s", (int)parsed->length, path);
	if (!cgroup_find_folder(tasks->root, job_path, &folder))
		return false;

	bool has_id = !owner_path_is_sluid(parsed->id) ||
		      owner_slurm_read_id(tasks, folder.data, owner->name);
	if (!owner_slurm_read_uid(tasks, folder.data, &uid))
		return false;
	name_user(tasks->root, uid, owner);
	return has_id;
}

static bool name_pod(const char *root, const struct owner_path *parsed, struct owner *owner)
{
	struct owner_pod pod = { 0 };

	if (!owner_read_pod(root, parsed->id, parsed->container_id, &pod))
		return false;
	STR_COPY(owner->name, pod.name);
	STR_COPY(owner->namespace, pod.namespace);
	STR_COPY(owner->container, pod.container);
	return true;
}

bool owner_of_cgroup(const struct task_view *tasks, const char *path, struct owner *out)
{
	const char *root = tasks->root;
	struct owner_path parsed = owner_path_verify(root, path);
	/* A user can give a cgroup the id of root's container, so only that user's files count. */
	const uid_t *user = parsed.is_users ? &parsed.uid : NULL;

	*out = unnamed_owner(&parsed);
	if (parsed.has_uid)
		name_user(root, parsed.uid, out);
	switch (parsed.manager) {
	case OWNER_SLURM:
		return name_job(tasks, path, &parsed, out);
	case OWNER_KUBERNETES:
		return name_pod(root, &parsed, out);
	case OWNER_DOCKER:
		return owner_read_docker_name(root, parsed.id, user, out->name, sizeof(out->name));
	case OWNER_PODMAN:
		return owner_read_podman_name(root, parsed.id, user, out->name, sizeof(out->name));
	default:
		return true;
	}
}

/*
 * How much a line of /proc/PID/cgroup says, or 0 if it is of no use. A job on cgroup v1 is in its
 * own cpuset, while systemd still has it in slurmd.service.
 */
static int merit_of(const char *root, char *controllers, const char *path, bool is_only_line)
{
	int by_hierarchy = *controllers ? 0 : 2;

	if (is_only_line && by_hierarchy)
		return by_hierarchy;
	for (const char *name; (name = strsep(&controllers, ","));) {
		if (str_equal(name, "cpuset"))
			by_hierarchy = 4;
		else if (str_equal(name, "freezer"))
			by_hierarchy = MAX(by_hierarchy, 3);
		else if (str_equal(name, "name=systemd"))
			by_hierarchy = 1;
	}
	if (!by_hierarchy || str_equal(path, "/"))
		return by_hierarchy;

	enum owner_path_manager manager = owner_path_verify(root, path).manager;
	if (manager == OWNER_NONE)
		return 10 + by_hierarchy;
	return (manager == OWNER_SYSTEMD ? 20 : 30) + by_hierarchy;
}

bool owner_read_cgroup(const struct task_view *tasks, pid_t id, char path[OWNER_CGROUP_SIZE])
{
	AUTO_BUF struct buf text = { 0 };
	int best = 0;

	path[0] = '\0';
	if (id <= 0 || kfile_read(tasks->root, &text, "/proc/%d/task/%d/cgroup", id, id) < 0)
		return false;

	/* On cgroup v1, a thread that has begun to exit seems to be in the root cgroups. */
	bool is_only_line = !strchr(buf_str(&text), '\n');
	if (!is_only_line && task_is_exiting(tasks, id))
		return false;
	/* Lines are ID:CONTROLLERS:PATH. */
	for (char *rest = text.data, *line; (line = strsep(&rest, "\n"));) {
		strsep(&line, ":");

		char *controllers = strsep(&line, ":");
		if (!line || line[0] != '/')
			continue;
		if (fnmatch("* (deleted)", line, 0) == 0)
			*strrchr(line, ' ') = '\0';

		int merit = merit_of(tasks->root, controllers, line, is_only_line);
		if (merit > best) {
			best = merit;
			owner_path_copy(path, line);
		}
	}
	return path[0];
}

bool owner_of_thread(const struct task_view *tasks, pid_t id, char path[OWNER_CGROUP_SIZE],
		     struct owner *out)
{
	bool is_alive = owner_read_cgroup(tasks, id, path);

	owner_of_cgroup(tasks, path, out);
	return is_alive;
}

int owner_find_job(const struct task_view *tasks, const char *job_id, struct buf *folder,
		   struct error *err)
{
	if (owner_slurm_find(tasks, job_id, folder))
		return 0;
	if (folder->failed)
		return error_no_memory(err);
	return error_set(err, ENOENT,
			 "Slurm job %.32s has no cgroup on this machine; check that it runs here "
			 "(squeue -j), and that slurm.conf has ProctrackType=proctrack/cgroup",
			 job_id);
}
