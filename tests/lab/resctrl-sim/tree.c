/* The tree of folders and files. */

#include "model.h"

struct node *find(struct node *dir, const char *name)
{
	struct node *n = dir->child;

	while (n && strcmp(n->name, name) != 0)
		n = n->next;
	return n;
}

struct node *lookup(const char *path)
{
	char *copy = must(strdup(path)), *rest = copy, *name;
	struct node *n = &root;

	while (n && (name = strsep(&rest, "/")))
		if (*name)
			n = find(n, name);
	free(copy);
	return n;
}

/* Returns the child called `name`, making it if need be. */
struct node *add(struct node *dir, const char *name, enum kind kind)
{
	struct node *n = find(dir, name);

	if (n)
		return n;
	n = must(malloc(sizeof *n));
	*n = (struct node){ .name = must(strdup(name)),
			    .kind = kind,
			    .parent = dir,
			    .next = dir->child,
			    .group = dir->group };
	return dir->child = n;
}

static struct node *add_numbered(struct node *dir, const char *prefix, int width, int number)
{
	char name[48];

	snprintf(name, sizeof name, "%s%0*d", prefix, width, number);
	return add(dir, name, K_DIR);
}

/* Makes or empties a file of fixed text; write the text to the stream, then close it. */
FILE *open_text(struct node *dir, const char *name)
{
	static size_t len;
	struct node *n = add(dir, name, K_TEXT);

	free(n->text);
	return must(open_memstream(&n->text, &len));
}

void add_text(struct node *dir, const char *name, const char *fmt, ...)
{
	FILE *f = open_text(dir, name);
	va_list ap;

	va_start(ap, fmt);
	vfprintf(f, fmt, ap);
	va_end(ap);
	fclose(f);
}

static void add_list(struct node *dir, const char *name, const bool *set)
{
	FILE *f = open_text(dir, name);

	print_list(f, set);
	fclose(f);
}

/* Prints "PREFIX0=VALUE;1=VALUE\n", one pair per L3 domain. */
void print_domains(FILE *f, const char *prefix, const char *value)
{
	for (int d = 0; d < opt.domains; d++)
		fprintf(f, "%s%d=%s", d ? ";" : prefix, domain_id(d), value);
	fputc('\n', f);
}

void add_domains(struct node *dir, const char *name, const char *prefix, const char *value)
{
	FILE *f = open_text(dir, name);

	print_domains(f, prefix, value);
	fclose(f);
}

void free_if_unused(struct node *n)
{
	if (n->dead && !n->opens) {
		free(n->name);
		free(n->text);
		free(n);
	}
}

void drop(struct node *n)
{
	struct node **link;

	if (!n)
		return;
	while (n->child)
		drop(n->child);
	for (link = &n->parent->child; *link != n;)
		link = &(*link)->next;
	*link = n->next;
	n->dead = true;
	free_if_unused(n);
}

/* Gives a directory of counters to a run of nodes, or removes it if they are all offline. */
static struct node *sync_counters(struct node *dir, int first, int count)
{
	bool set[MAX_CPUS] = { 0 };

	if (!online_cpus(first, count, set)) {
		for (int n = first; n < first + count; n++)
			memset(dir->group->value[n], 0, sizeof dir->group->value[n]);
		drop(dir);
		return NULL;
	}
	for (int e = 0; e < NEVENTS; e++) {
		if (!opt.no_event[e]) {
			struct node *n = add(dir, event_name[e], K_COUNTER);

			n->event = e;
			n->first = first;
			n->count = count;
		}
	}
	return dir;
}

void sync_mon_data(struct group *g)
{
	struct node *data = add(g->dir, "mon_data", K_DIR);

	for (int d = 0; d < opt.domains; d++) {
		int first = d * opt.snc;
		struct node *l3 = add_numbered(data, "mon_L3_", 2, domain_id(d));

		if (sync_counters(l3, first, opt.snc) && opt.snc > 1)
			for (int n = first; n < first + opt.snc; n++)
				sync_counters(add_numbered(l3, "mon_sub_L3_", 2, n), n, 1);
	}
}

void sync_cpu_dir(void)
{
	bool set[MAX_CPUS] = { 0 };

	online_cpus(0, num_nodes(), set);
	add_list(cpu_dir, "online", set);
	for (int c = 0; c < opt.cpus; c++)
		set[c] = !set[c];
	add_list(cpu_dir, "offline", set);
	memset(set, true, sizeof set);
	add_list(cpu_dir, "possible", set);
	add_list(cpu_dir, "present", set);
	add_text(cpu_dir, "isolated", "\n");

	for (int c = 0; c < opt.cpus; c++) {
		struct node *cpu = add_numbered(cpu_dir, "cpu", 1, c);
		struct node *cache = add(cpu, "cache", K_DIR), *topo = add(cpu, "topology", K_DIR);
		int d = node_of(c) / opt.snc;

		add_text(cpu, "online", "%d\n", cpu_group[c] != NULL);
		add_numbered(cpu, "node", 1, node_of(c));
		if (!cpu_group[c]) {
			drop(cache);
			drop(topo);
			continue;
		}
		add_text(topo, "physical_package_id", "%d\n", d);
		add_text(topo, "core_id", "%d\n", c);
		add_text(topo, "thread_siblings_list", "%d\n", c);
		online_cpus(d * opt.snc, opt.snc, set);
		for (int i = 0; i < 4; i++) {
			struct node *index = add_numbered(cache, "index", 1, i);

			add_text(index, "level", "%d\n", i ? i : 1);
			add_text(index, "type", "%s\n",
				 i > 1 ? "Unified"
				 : i   ? "Instruction"
				       : "Data");
			add_text(index, "id", "%d\n", i == 3 ? domain_id(d) : c);
			add_text(index, "size", "%dK\n", i == 3 ? 49152 : i == 2 ? 1024 : 32);
			if (i == 3)
				add_list(index, "shared_cpu_list", set);
			else
				add_text(index, "shared_cpu_list", "%d\n", c);
		}
	}
}
