/* Reads the kubelet's log folders, and the JSON files of Docker and Podman. */

#include "host/owner_containers.h"

#include <fcntl.h>
#include <json.h>
#include <limits.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/kfile.h"
#include "host/mounts.h"
#include "host/user.h"

/* Podman's list takes under 1 kB for each container. */
#define JSON_LIMIT (1U << 20)

DEFINE_AUTO(struct json_object *, json_object_put)

/* Splits the name of the one file that matches into its three parts, which hold no "_". */
static bool read_parts(const struct kfile_list *files, char name[NAME_MAX + 1], char *parts[3])
{
	if (files->count != 1)
		return false;
	str_copy(name, NAME_MAX + 1, strrchr(files->paths[0], '/') + 1);
	for (int i = 0; i < 3; i++)
		parts[i] = strsep(&name, "_");
	return parts[2] && !name;
}

/* The link is POD_NAMESPACE_CONTAINER-ID.log. One whose name was cut is not found. */
static bool read_container_link(const char *root, const char *id, struct owner_pod *out)
{
	AUTO_KFILE_LIST struct kfile_list links =
		kfile_glob(root, "/var/log/containers/*-%s.log", id);
	char name[NAME_MAX + 1], *parts[3];

	if (!read_parts(&links, name, parts) || !strrchr(parts[2], '-'))
		return false;
	*strrchr(parts[2], '-') = '\0';
	STR_COPY(out->name, parts[0]);
	STR_COPY(out->namespace, parts[1]);
	STR_COPY(out->container, parts[2]);
	return true;
}

bool owner_read_pod(const char *root, const char *uid, const char *container_id,
		    struct owner_pod *out)
{
	if (*container_id && read_container_link(root, container_id, out))
		return true;

	AUTO_KFILE_LIST struct kfile_list folders = kfile_glob(root, "/var/log/pods/*_%s", uid);
	char name[NAME_MAX + 1], *parts[3];
	if (!read_parts(&folders, name, parts))
		return false;
	STR_COPY(out->namespace, parts[0]);
	STR_COPY(out->name, parts[1]);
	return true;
}

/*
 * A home folder may be on a server that hangs, and its user can put anything there. So the path
 * must be on local file systems, and no link in it is followed.
 */
static int open_in_home(const char *root, uid_t uid, const char *file)
{
	AUTO_MOUNTS struct mounts mounts = { 0 };
	struct user_local user = user_read_local(root, uid);
	char path[PATH_MAX], mounted_as[PATH_MAX];

	STR_FORMAT(path, "%s/.local/share/%s", user.home, file);
	STR_FORMAT(mounted_as, "%s%s", root, path);
	if (user.home[0] != '/' || mounts_read("", &mounts) < 0 ||
	    !mounts_is_local(&mounts, mounted_as))
		return -ENOENT;

	int fd = kfile_open(root, O_PATH, "/");
	for (char *rest = path + 1, *name; fd >= 0 && (name = strsep(&rest, "/"));) {
		AUTO_CLOSE int folder = fd;
		int how = rest ? O_PATH | O_DIRECTORY : O_RDONLY | O_NONBLOCK | O_NOCTTY;

		fd = openat(folder, *name ? name : ".", how | O_NOFOLLOW | O_CLOEXEC);
	}
	return fd;
}

/* `file` is below /var/lib, or below the user's ~/.local/share. NULL if it cannot be read. */
static struct json_object *read_json(const char *root, const uid_t *user, const char *file)
{
	AUTO_CLOSE int fd = user ? open_in_home(root, *user, file)
				 : kfile_open(root, O_RDONLY | O_NONBLOCK, "/var/lib/%s", file);
	AUTO_BUF struct buf text = { 0 };
	struct stat status;

	if (fd < 0 || fstat(fd, &status) < 0 || !S_ISREG(status.st_mode) ||
	    (user && status.st_uid != *user) || buf_read_fd(&text, fd, JSON_LIMIT) < 0)
		return NULL;
	return json_tokener_parse(buf_str(&text));
}

static struct json_object *member(const struct json_object *object, const char *key)
{
	struct json_object *value = NULL;

	json_object_object_get_ex(object, key, &value);
	return value;
}

static const char *text_of(struct json_object *value)
{
	return json_object_is_type(value, json_type_string) ? json_object_get_string(value) : "";
}

static size_t length_of(const struct json_object *list)
{
	return json_object_is_type(list, json_type_array) ? json_object_array_length(list) : 0;
}

static bool copy_name(const char *name, char *out, size_t size)
{
	if (*name)
		str_copy(out, size, name);
	return *name;
}

bool owner_read_docker_name(const char *root, const char *id, const uid_t *user, char *out,
			    size_t size)
{
	char file[128];

	STR_FORMAT(file, "docker/containers/%s/config.v2.json", id);

	AUTO(json_object_put) struct json_object *config = read_json(root, user, file);
	const char *name = text_of(member(config, "Name"));
	return copy_name(name + (*name == '/'), out, size);
}

bool owner_read_podman_name(const char *root, const char *id, const uid_t *user, char *out,
			    size_t size)
{
	static const char *const files[] = {
		"containers/storage/overlay-containers/containers.json",
		"containers/storage/overlay-containers/volatile-containers.json",
	};

	FOR_EACH(file, files, ARRAY_SIZE(files)) {
		AUTO(json_object_put) struct json_object *list = read_json(root, user, *file);

		for (size_t i = 0; i < length_of(list); i++) {
			struct json_object *container = json_object_array_get_idx(list, i);
			struct json_object *names = member(container, "names");

			if (str_equal(text_of(member(container, "id")), id) && length_of(names))
				return copy_name(text_of(json_object_array_get_idx(names, 0)), out,
						 size);
		}
	}
	return false;
}
