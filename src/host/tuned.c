/* Reads tuned's active profiles, with those that they include. */
#include "host/tuned.h"

#include <string.h>

#include "base/kfile.h"

#define PROFILE_LIMIT 64

/* tuned prefers an administrator's profile to its own. From 2.23 on they are in profiles/. */
static const char *const folders[] = { "/etc/tuned/profiles", "/etc/tuned",
				       "/usr/lib/tuned/profiles", "/usr/lib/tuned" };

/* The profiles that are still to be read, and those that have been. */
struct queue {
	struct queued_profile {
		char name[128];
		/* The index into `folders` at which the search starts. */
		size_t first_folder;
	} profiles[PROFILE_LIMIT];
	size_t count;
};

/* A profile that includes its own name means the one of that name in a later folder. */
static void add_profiles(struct queue *queue, char *names, const char *includer, size_t next_folder)
{
	for (char *name; (name = strsep(&names, ",; \t\r\n"));) {
		/* A dash marks a profile that may be missing. */
		name += *name == '-';
		if (!*name || strpbrk(name, "/$") || queue->count == PROFILE_LIMIT)
			continue;

		struct queued_profile *profile = &queue->profiles[queue->count++];
		STR_COPY(profile->name, name);
		profile->first_folder = str_equal(name, includer) ? next_folder : 0;
	}
}

static char *trim(char *text)
{
	size_t length = strlen(text);

	while (length && strchr(" \t\r", text[length - 1]))
		text[--length] = '\0';
	return text + strspn(text, " \t");
}

/* A section's type may follow its settings, which start at `first`. */
static void set_plugin(struct tuned *tuned, size_t first, const char *plugin)
{
	for (size_t i = first; i < tuned->count; i++)
		STR_COPY(tuned->settings[i].plugin, plugin);
}

static int read_profile(const char *root, const struct queued_profile *profile, struct queue *queue,
			struct tuned *tuned)
{
	AUTO_BUF struct buf text = { 0 };
	size_t folder = profile->first_folder, section_start = tuned->count;
	const char *plugin = "";

	while (folder < ARRAY_SIZE(folders) &&
	       kfile_read(root, &text, "%s/%s/tuned.conf", folders[folder], profile->name) < 0)
		folder++;
	for (char *rest = text.data, *value; (value = strsep(&rest, "\n"));) {
		char *key = trim(strsep(&value, "="));

		if (*key == '[') {
			*strchrnul(key, ']') = '\0';
			plugin = key + 1;
			section_start = tuned->count;
		} else if (!value || strchr("#;", *key)) {
			continue;
		} else if (str_equal(plugin, "main") && str_equal(key, "include")) {
			add_profiles(queue, value, profile->name, folder + 1);
		} else if (str_equal(key, "type")) {
			plugin = trim(value);
			set_plugin(tuned, section_start, plugin);
		} else {
			struct tuned_setting *setting = ARRAY_PUSH(tuned->settings, tuned->count);

			if (!setting)
				return -ENOMEM;
			STR_COPY(setting->plugin, plugin);
			STR_COPY(setting->key, key);
		}
	}
	return 0;
}

int tuned_read(const struct task_view *tasks, struct tuned *out)
{
	AUTO_BUF struct buf names = { 0 };
	struct queue queue = { 0 };

	if (!task_find_daemon(tasks, "tuned"))
		return 0;
	kfile_read(tasks->root, &names, "/etc/tuned/active_profile");
	STR_COPY(out->profile, buf_str(&names));
	add_profiles(&queue, names.data, "", 0);
	kfile_read(tasks->root, &names, "/etc/tuned/post_loaded_profile");
	add_profiles(&queue, names.data, "", 0);
	for (size_t i = 0; i < queue.count; i++) {
		int rc = read_profile(tasks->root, &queue.profiles[i], &queue, out);

		if (rc < 0)
			return rc;
	}
	return 0;
}

void tuned_free(struct tuned *tuned)
{
	free(tuned->settings);
	*tuned = (struct tuned){ 0 };
}
