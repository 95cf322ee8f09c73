/* Creates LIKWID's lock file, and looks at its owner. */
#include "agent/collectors/likwid/lock_file.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include "host/user.h"

int likwid_lock_create(const char *path, struct error *err)
{
	if (access(path, F_OK) == 0)
		return 0;

	AUTO_CLOSE int fd = open(path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0644);
	if (fd < 0 && errno != EEXIST)
		return error_system(err, errno, "cannot create the lock file %.300s", path);
	return 0;
}

uid_t likwid_lock_former_owner(void)
{
	struct user user;
	struct error unused;

	return user_find("clustercockpit", &user, &unused) == 0 ? user.uid : 0;
}

/* A job must find the counters free, so a file that cannot be looked at counts as taken. */
bool likwid_lock_is_taken(const char *path, uid_t our_uid, uid_t former_owner, struct error *why)
{
	struct stat file;

	if (stat(path, &file) < 0) {
		int code = -error_system(why, errno, "the lock file %.300s cannot be read", path);

		return code != ENOENT && code != ENOTDIR;
	}
	if (file.st_uid == 0 || file.st_uid == geteuid() || file.st_uid == our_uid ||
	    file.st_uid == former_owner)
		return false;
	error_format(why, "the user %u owns %.300s", file.st_uid, path);
	return true;
}
