/* Recognises the names that Slurm, Kubernetes, container runtimes, libvirt and systemd give. */

#include "host/owner_path.h"

#include <fnmatch.h>
#include <limits.h>
#include <string.h>

#include "host/cgroup.h"

#define DIGITS "0123456789"
#define HEX_DIGITS DIGITS "abcdef"
#define CAPITALS "ABCDEFGHIJKLMNOPQRSTUVWXYZ"
#define UNIT_CHARACTERS DIGITS CAPITALS "abcdefghijklmnopqrstuvwxyz:-_.\\@"

#define SLUID_DIGITS 13
#define POD_UID_LENGTH 36
#define STATIC_POD_UID_LENGTH 32

/* One component of a path. It is a value, so a reader can look ahead with a copy. */
struct component {
	const char *path;
	size_t end;
	char name[NAME_MAX + 1]; /* "" after the last one */
};

static bool advance(struct component *at)
{
	size_t start = at->end + strspn(at->path + at->end, "/");
	size_t length = strcspn(at->path + start, "/");

	/* No manager makes so long a name, and a part of it might look like another. */
	if (length > NAME_MAX)
		length = 0;
	memcpy(at->name, at->path + start, length);
	at->name[length] = '\0';
	if (length)
		at->end = start + length;
	return length;
}

static bool matches(const char *name, const char *pattern)
{
	return fnmatch(pattern, name, FNM_NOESCAPE) == 0;
}

/* Whether `name` is the prefix, a number and the suffix. */
static bool read_numbered(const char *name, const char *prefix, const char *suffix, uint32_t *out)
{
	const char *rest = str_after(name, prefix);
	uint64_t number;

	if (!rest || !scan_u64(&rest, &number) || number > UINT32_MAX || !str_equal(rest, suffix))
		return false;
	*out = (uint32_t)number;
	return true;
}

static void found(struct owner_path *out, enum owner_path_manager manager, const char *id,
		  const struct component *at)
{
	out->manager = manager;
	STR_COPY(out->id, id);
	out->length = at->end;
	if (!out->is_users)
		out->vouched_length = at->end;
}

bool owner_path_is_sluid(const char *name)
{
	return name[0] == 's' && strspn(name + 1, DIGITS CAPITALS) == SLUID_DIGITS &&
	       !name[1 + SLUID_DIGITS];
}

/* Reads "uid_1000/job_211", "job_211" or "sEKNKTV3WPV500". */
static bool read_job(struct component at, struct owner_path *out)
{
	uint32_t uid, job;
	bool has_uid = read_numbered(at.name, "uid_", "", &uid);

	if (has_uid)
		advance(&at);
	if (read_numbered(at.name, "job_", "", &job))
		found(out, OWNER_SLURM, at.name + strlen("job_"), &at);
	else if (owner_path_is_sluid(at.name))
		found(out, OWNER_SLURM, at.name, &at);
	else
		return false;
	out->has_uid = has_uid;
	out->uid = has_uid ? uid : 0;
	return true;
}

/* Finds a container's id that is all of `name`, or is its last word before ".scope". */
static bool read_container_id(const char *name, char id[OWNER_CONTAINER_ID_LENGTH + 1])
{
	size_t end = strlen(name) - (matches(name, "*.scope") ? strlen(".scope") : 0);

	if (end < OWNER_CONTAINER_ID_LENGTH)
		return false;

	const char *start = name + end - OWNER_CONTAINER_ID_LENGTH;
	if (strspn(start, HEX_DIGITS) != OWNER_CONTAINER_ID_LENGTH ||
	    (start > name && !strchr("-:", start[-1])))
		return false;
	str_copy(id, OWNER_CONTAINER_ID_LENGTH + 1, start);
	return true;
}

/* Reads "podUID" or "kubepods-burstable-podUID.slice", and the container that follows either. */
static bool read_pod(struct component at, struct owner_path *out)
{
	const char *start = str_after(at.name, "pod");
	char uid[POD_UID_LENGTH + 1];

	if (matches(at.name, "*kubepods*-pod*.slice*"))
		start = strstr(strstr(at.name, "kubepods"), "-pod") + strlen("-pod");

	size_t length = start ? strspn(start, HEX_DIGITS "-_") : 0;
	if (length != POD_UID_LENGTH && length != STATIC_POD_UID_LENGTH)
		return false;
	str_copy(uid, length + 1, start);
	for (char *dash = uid; (dash = strchr(dash, '_'));)
		*dash = '-';
	found(out, OWNER_KUBERNETES, uid, &at);
	if (!read_container_id(at.name, out->container_id) && advance(&at))
		read_container_id(at.name, out->container_id);
	return true;
}

static bool read_container(const struct component *at, const char *parent, struct owner_path *out)
{
	static const struct {
		const char *parent, *prefix;
		enum owner_path_manager manager;
	} forms[] = {
		{ "*", "docker-", OWNER_DOCKER },
		{ "docker", "", OWNER_DOCKER },
		{ "*", "libpod-", OWNER_PODMAN },
	};
	char id[OWNER_CONTAINER_ID_LENGTH + 1];

	if (!read_container_id(at->name, id))
		return false;
	FOR_EACH(form, forms, ARRAY_SIZE(forms)) {
		const char *rest = str_after(at->name, form->prefix);

		if (rest && str_after(rest, id) && matches(parent, form->parent)) {
			found(out, form->manager, id, at);
			return true;
		}
	}
	return false;
}

/* Undoes systemd's \xNN in place. */
static void unescape(char *text)
{
	char *to = text;

	for (const char *from = text; *from; from++) {
		if (str_after(from, "\\x") && strspn(from + 2, HEX_DIGITS) >= 2) {
			*to++ = (char)strtol((char[]){ from[2], from[3], '\0' }, NULL, 16);
			from += 3;
		} else {
			*to++ = *from;
		}
	}
	*to = '\0';
}

/* Reads "machine-qemu\x2d1\x2dvm1.scope" or "qemu-1-vm1.libvirt-qemu". */
static bool read_vm(const struct component *at, struct owner_path *out)
{
	char name[sizeof(at->name)];
	uint64_t domain_id;

	if (matches(at->name, "machine-qemu*.scope"))
		STR_COPY(name, at->name + strlen("machine-"));
	else if (matches(at->name, "qemu-*.libvirt-qemu"))
		STR_COPY(name, at->name);
	else
		return false;
	*strrchr(name, '.') = '\0';
	unescape(name);

	const char *rest = str_after(name, "qemu-");
	if (!rest || !scan_u64(&rest, &domain_id) || rest[0] != '-' || !rest[1])
		return false;
	found(out, OWNER_LIBVIRT, rest + 1, at);
	out->domain_id = domain_id;
	return true;
}

static bool read_unit(const struct component *at, struct owner_path *out)
{
	static const char *const types[] = { "?*.service", "?*.scope", "?*.socket", "?*.mount",
					     "?*.swap" };
	/* systemd puts "_" before a name that could clash with a controller's file. */
	const char *name = at->name + (at->name[0] == '_');

	if (name[strspn(name, UNIT_CHARACTERS)])
		return false;
	FOR_EACH(type, types, ARRAY_SIZE(types))
		if (matches(name, *type)) {
			found(out, OWNER_SYSTEMD, name, at);
			return true;
		}
	return false;
}

/* `at` is the user's systemd, which stays the owner of all that is not one of its units. */
static void read_below_user(struct component at, uid_t uid, struct owner_path *out)
{
	out->has_uid = true;
	out->uid = uid;
	while (advance(&at) && matches(at.name, "*.slice"))
		continue;
	if (str_equal(at.name, "init.scope"))
		return;
	out->is_users = true;
	if (!read_container(&at, "", out) && !read_unit(&at, out))
		out->is_users = false;
}

/* A few system units hold the cgroups of other owners. */
static void read_below_unit(struct component at, struct owner_path *out)
{
	uint32_t uid;

	if (read_numbered(out->id, "user@", ".service", &uid))
		read_below_user(at, uid, out);
	else if (matches(out->id, "*slurmstepd.scope") && advance(&at))
		read_job(at, out);
	/* A runtime with the cgroupfs driver takes the name of a systemd slice literally. */
	else if (matches(out->id, "*.service") && advance(&at) &&
		 matches(at.name, "kubepods*.slice:*"))
		read_pod(at, out);
}

struct owner_path owner_path_parse(const char *path)
{
	struct owner_path out = { 0 };
	struct component at = { .path = path };
	char parent[sizeof(at.name)] = "";
	bool is_in_slices = true, is_in_kubepods = false;

	for (; advance(&at); STR_COPY(parent, at.name)) {
		/* From a cgroup namespace, the names of the ancestors that we share are hidden. */
		bool is_relative = str_equal(parent, "..");
		uint32_t uid;

		is_in_kubepods |= is_relative || matches(at.name, "*kubepods*");
		if ((is_relative || str_equal(parent, "slurm") || matches(parent, "slurm_*")) &&
		    read_job(at, &out))
			return out;
		if ((is_in_kubepods && read_pod(at, &out)) || read_container(&at, parent, &out) ||
		    read_vm(&at, &out))
			return out;
		if (is_in_slices && read_unit(&at, &out)) {
			out.has_uid = read_numbered(parent, "user-", ".slice", &uid);
			out.uid = out.has_uid ? uid : 0;
			read_below_unit(at, &out);
			return out;
		}
		/* Another kind of container, such as LXC's, has its own root user. */
		if (matches(at.name, "lxc*") || matches(at.name, "*.scope") ||
		    matches(at.name, "*.service"))
			break;
		is_in_slices &= matches(at.name, "*.slice") || str_equal(at.name, "..");
	}
	return out;
}

struct owner_path owner_path_verify(const char *root, const char *path)
{
	struct owner_path parsed = owner_path_parse(path);
	size_t length = cgroup_delegated_length(root, path, parsed.vouched_length);
	char start[OWNER_CGROUP_SIZE];

	if (length == parsed.vouched_length)
		return parsed;
	if (length >= sizeof(start))
		return (struct owner_path){ 0 };
	str_copy(start, length + 1, path);
	return owner_path_parse(start);
}

const char *owner_path_kind(const struct owner_path *parsed)
{
	static const char *const kinds[] = {
		[OWNER_NONE] = "",
		[OWNER_SLURM] = "job",
		[OWNER_KUBERNETES] = "pod",
		[OWNER_DOCKER] = "container",
		[OWNER_PODMAN] = "container",
		[OWNER_LIBVIRT] = "vm",
		[OWNER_SYSTEMD] = "unit",
	};

	return kinds[parsed->manager];
}

void owner_path_copy(char out[OWNER_CGROUP_SIZE], const char *path)
{
	size_t length = strnlen(path, OWNER_CGROUP_SIZE);

	if (length == OWNER_CGROUP_SIZE)
		for (length--; length && path[length] != '/';)
			length--;
	memcpy(out, path, length);
	out[length] = '\0';
}
