/* The FUSE operations. */

#include "model.h"

static void render(FILE *f, struct node *n)
{
	bool set[MAX_CPUS] = { 0 };
	char buf[32];

	switch (n->kind) {
	case K_CPUS:
	case K_CPUS_LIST:
		for (int c = 0; c < opt.cpus; c++)
			set[c] = owns(n->group, cpu_group[c]);
		(n->kind == K_CPUS ? print_mask : print_list)(f, set);
		break;
	case K_TASKS:
		scan_tasks();
		for (int i = 0; i < ntids; i++)
			if (owns(n->group, &groups[task_of[tids[i]].rmid]))
				fprintf(f, "%d\n", tids[i]);
		break;
	case K_COUNTER:
		settle();
		count_round(n);
		print_counter(f, n);
		break;
	case K_STATUS:
		fputs(*status ? status : "ok\n", f);
		break;
	case K_FREE_COUNTERS:
		snprintf(buf, sizeof buf, "%d", free_counters());
		print_domains(f, "", buf);
		break;
	case K_ASSIGNMENTS:
		for (int e = TOTAL; e < NEVENTS; e++) {
			snprintf(buf, sizeof buf, "%s:", event_name[e]);
			if (!opt.no_event[e])
				print_domains(f, buf, n->group->assigned[e] ? "e" : "_");
		}
		break;
	case K_STATS:
		fprintf(f, "mkdirs %ld\nrmdirs %ld\ncpu_writes %ld\ntask_writes %ld\n",
			stats.mkdirs, stats.rmdirs, stats.cpu_writes, stats.task_writes);
		for (int d = 0; d < opt.domains; d++)
			fprintf(f, "reads_L3_%02d %ld\n", domain_id(d), stats.reads[d]);
		break;
	default:
		fputs(n->text ? n->text : "", f);
	}
}

static mode_t mode_of(const struct node *n)
{
	switch (n->kind) {
	case K_DIR:
	case K_MON_GROUPS:
		return S_IFDIR | 0755;
	case K_CPUS:
	case K_CPUS_LIST:
	case K_TASKS:
	case K_SCHEMATA:
		return S_IFREG | 0644;
	case K_CONTROL:
		return S_IFREG | 0222;
	default:
		return S_IFREG | 0444;
	}
}

static struct handle *handle_of(struct fuse_file_info *fi)
{
	return (struct handle *)(uintptr_t)fi->fh;
}

static int op_getattr(const char *path, struct stat *st, struct fuse_file_info *fi)
{
	struct node *n = fi ? handle_of(fi)->node : lookup(path);

	if (!n)
		return -ENOENT;
	*st = (struct stat){ .st_mode = mode_of(n), .st_nlink = 1 };
	return 0;
}

static int op_open(const char *path, struct fuse_file_info *fi)
{
	struct node *n = lookup(path);
	struct handle *h;

	if (!n)
		return -ENOENT;
	if ((fi->flags & O_ACCMODE) != O_RDONLY && !(mode_of(n) & 0200))
		return -EACCES;
	h = must(calloc(1, sizeof *h));
	h->node = n;
	n->opens++;
	fi->fh = (uintptr_t)h;
	return 0;
}

static int op_release(const char *path, struct fuse_file_info *fi)
{
	struct handle *h = handle_of(fi);

	h->node->opens--;
	free_if_unused(h->node);
	free(h->text);
	free(h);
	return 0;
}

static int op_readdir(const char *path, void *buf, fuse_fill_dir_t fill, off_t off,
		      struct fuse_file_info *fi, enum fuse_readdir_flags flags)
{
	struct stat st = { .st_mode = S_IFDIR };

	fill(buf, ".", &st, 0, 0);
	fill(buf, "..", &st, 0, 0);
	for (struct node *n = handle_of(fi)->node->child; n; n = n->next) {
		st.st_mode = mode_of(n);
		fill(buf, n->name, &st, 0, 0);
	}
	return 0;
}

/* A read at offset 0 takes a new reading; later offsets continue that one. */
static int op_read(const char *path, char *buf, size_t size, off_t off, struct fuse_file_info *fi)
{
	struct handle *h = handle_of(fi);

	if (off == 0 || !h->text) {
		FILE *f;

		if (h->node->dead)
			return -ENODEV;
		free(h->text);
		f = must(open_memstream(&h->text, &h->len));
		render(f, h->node);
		fclose(f);
	}
	if ((size_t)off >= h->len)
		return 0;
	if (size > h->len - off)
		size = h->len - off;
	memcpy(buf, h->text + off, size);
	return size;
}

/* Each write is one whole command, whatever the offset. */
static int op_write(const char *path, const char *buf, size_t size, off_t off,
		    struct fuse_file_info *fi)
{
	struct node *n = handle_of(fi)->node;
	char text[MAX_WRITE + 1];
	int err = 0;

	if (size > MAX_WRITE)
		return -E2BIG;
	if (n->dead)
		return -ENODEV;
	memcpy(text, buf, size);
	text[size] = '\0';
	settle();
	if (n->kind == K_CONTROL) {
		err = write_control(text);
	} else {
		status[0] = '\0';
		if (n->kind == K_TASKS)
			err = write_tasks(n->group, text);
		else if (n->kind != K_SCHEMATA)
			err = write_cpus(n, text);
	}
	return err ? err : (int)size;
}

static int op_mkdir(const char *path, mode_t mode)
{
	const char *name = strrchr(path, '/') + 1;
	char *above = must(strndup(path, name - path));
	struct node *dir = lookup(above);

	free(above);
	if (!dir)
		return -ENOENT;
	return find(dir, name) ? -EEXIST : make_group(dir, name);
}

static int op_rmdir(const char *path)
{
	struct node *n = lookup(path);

	if (!n)
		return -ENOENT;
	if (!n->group || n->group->dir != n || n->group == groups)
		return -EPERM;
	settle();
	stats.rmdirs++;
	remove_group(n->group);
	return 0;
}

static int op_truncate(const char *path, off_t size, struct fuse_file_info *fi)
{
	return 0;
}
static int op_create(const char *path, mode_t mode, struct fuse_file_info *fi)
{
	return -EACCES;
}
static int op_unlink(const char *path)
{
	return -EPERM;
}
static int op_rename(const char *from, const char *to, unsigned flags)
{
	return -EPERM;
}

struct pollfd owner = { .events = POLLIN };

static void *exit_with_owner(void *unused)
{
	while (poll(&owner, 1, -1) < 0)
		;
	_exit(0);
}

static void *op_init(struct fuse_conn_info *conn, struct fuse_config *cfg)
{
	pthread_t thread;

	cfg->entry_timeout = cfg->attr_timeout = cfg->negative_timeout = 0;
	cfg->direct_io = cfg->nullpath_ok = cfg->hard_remove = 1;
	if (pthread_create(&thread, NULL, exit_with_owner, NULL))
		abort();
	return NULL;
}

const struct fuse_operations operations = {
	.init = op_init,
	.getattr = op_getattr,
	.open = op_open,
	.opendir = op_open,
	.release = op_release,
	.releasedir = op_release,
	.readdir = op_readdir,
	.read = op_read,
	.write = op_write,
	.mkdir = op_mkdir,
	.rmdir = op_rmdir,
	.truncate = op_truncate,
	.create = op_create,
	.unlink = op_unlink,
	.rename = op_rename,
};
