/* Looks up users, and changes the process's user and capabilities. */
#include "host/user.h"

#include <fcntl.h>
#include <grp.h>
#include <pwd.h>
#include <stdio.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/kfile.h"

int user_find(const char *name, struct user *out, struct error *err)
{
	const struct passwd *entry = getpwnam(name);
	int64_t number;

	if (!entry && parse_i64(name, 0, INT32_MAX, &number))
		entry = getpwuid(number);
	if (!entry)
		return error_set(err, ENOENT, "this machine has no user '%.64s'", name);
	*out = (struct user){ name, entry->pw_uid, entry->pw_gid };
	return 0;
}

int user_become(const struct user *user, uint64_t kept, struct error *err)
{
	struct __user_cap_header_struct header = { .version = _LINUX_CAPABILITY_VERSION_3 };
	struct __user_cap_data_struct sets[_LINUX_CAPABILITY_U32S_3] = { 0 };
	const struct passwd *entry = getpwuid(user->uid);

	if (user->uid == geteuid())
		return 0;
	if (prctl(PR_SET_KEEPCAPS, 1) < 0 ||
	    initgroups(entry ? entry->pw_name : user->name, user->gid) < 0 ||
	    setresgid(user->gid, user->gid, user->gid) < 0 ||
	    setresuid(user->uid, user->uid, user->uid) < 0 ||
	    syscall(SYS_capget, &header, sets) < 0)
		return error_system(err, errno, "cannot become the user %.64s", user->name);
	for (size_t i = 0; i < ARRAY_SIZE(sets); i++) {
		sets[i].permitted &= (uint32_t)(kept >> 32 * i);
		sets[i].effective = sets[i].inheritable = sets[i].permitted;
	}
	if (syscall(SYS_capset, &header, sets) < 0 || prctl(PR_SET_KEEPCAPS, 0) < 0)
		return error_system(err, errno, "cannot give up root's capabilities");
	return 0;
}

bool user_has_capability(int number)
{
	struct __user_cap_header_struct header = { .version = _LINUX_CAPABILITY_VERSION_3 };
	struct __user_cap_data_struct sets[_LINUX_CAPABILITY_U32S_3] = { 0 };

	return syscall(SYS_capget, &header, sets) == 0 &&
	       sets[number / 32].effective >> number % 32 & 1;
}

bool user_is_caller(uid_t uid)
{
	int64_t sudo_uid;

	if (parse_i64(getenv("SUDO_UID") ?: "", 0, UINT32_MAX, &sudo_uid))
		return uid == sudo_uid;
	return uid == getuid();
}

static bool read_passwd(const char *root, uid_t uid, struct user_local *out)
{
	AUTO_CLOSE int fd = kfile_open(root, O_RDONLY, "/etc/passwd");
	FILE *file = fd < 0 ? NULL : fdopen(fd, "r");
	struct passwd entry, *found = NULL;
	char strings[4096];

	if (!file)
		return false;
	(void)MOVE_FD(fd);
	/* A line that starts with "+" or "-" refers to NIS, and has no uid of its own. */
	while (fgetpwent_r(file, &entry, strings, sizeof(strings), &found) == 0)
		if (entry.pw_uid == uid && !strchr("+-", entry.pw_name[0]))
			break;
	(void)fclose(file);
	if (found) {
		STR_COPY(out->name, found->pw_name);
		STR_COPY(out->home, found->pw_dir ?: "");
	}
	return found;
}

struct user_local user_read_local(const char *root, uid_t uid)
{
	AUTO_BUF struct buf text = { 0 };
	struct user_local user = { 0 };

	if (read_passwd(root, uid, &user))
		return user;
	kfile_read(root, &text, "/run/systemd/users/%u", uid);

	const char *name = strstr(buf_str(&text), "\nNAME=");
	if (name) {
		name += strlen("\nNAME=");
		STR_FORMAT(user.name, "%.*s", (int)strcspn(name, "\n"), name);
	}
	if (!user.name[0])
		STR_FORMAT(user.name, "%u", uid);
	return user;
}

void user_name(uid_t uid, char *name, size_t size)
{
	struct passwd entry, *found = NULL;
	char strings[4096];

	getpwuid_r(uid, &entry, strings, sizeof(strings), &found);
	if (found)
		str_copy(name, size, found->pw_name);
	else
		str_format(name, size, "%u", uid);
}
