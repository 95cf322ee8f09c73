/* The table of owners, and how a table of causes sums threads by it. */
#include "unit.h"

#include "result/cause_groups.h"
#include "result/cause_table.h"
#include "result/owner_table.h"

#define CRON "/system.slice/cron.service"
#define BACKUP "/system.slice/backup.service"
#define SESSION "/user.slice/user-7.slice/session-1.scope"
#define JOB "/slurm/uid_7/job_211/step_0"

static struct tree tree;
static struct task_view tasks;
static struct owner_table *owners;
static struct cause_table causes;

static void open_table(void)
{
	owner_table_free(owners);
	owners = owner_table_new(&tasks);
	assert_non_null(owners);
	causes.owner_table = owners;
}

static int start(UNUSED void **state)
{
	tree = tree_new();
	tasks = (struct task_view){ tree.root, .has_our_ids = true, .has_host_ids = true };
	open_table();
	return 0;
}

static int stop(UNUSED void **state)
{
	owner_table_free(MOVE(owners));
	cause_table_free(&causes);
	tree_remove(&tree);
	return 0;
}

static void use_cgroup_v1(void)
{
	tree_put(&tree, "/sys/fs/cgroup/cpuset/tasks", "");
	open_table();
}

static void put_thread(pid_t tid, const char *path)
{
	char file[64], text[128];

	STR_FORMAT(file, "/proc/%d/task/%d/cgroup", tid, tid);
	STR_FORMAT(text, "3:cpuset:%s", path);
	tree_put(&tree, file, text);
}

static void note(pid_t tid, uint64_t cgroup_id)
{
	owner_table_note(owners, &(struct trace_event){
					 .type = TRACE_SWITCH,
					 .task = { { tid, tid, tid }, .cgroup_id = cgroup_id } });
}

static void note_fork(pid_t parent, pid_t child)
{
	owner_table_note(owners, &(struct trace_event){ .type = TRACE_FORK,
							.task.ids = { parent, parent, parent },
							.cause.task.host_tid = child });
}

static const char *path_of(pid_t tid)
{
	uint64_t id = owner_table_cgroup_id(owners, &(struct cause_id){ .task.host_tid = tid });
	const struct owner_table_cgroup *cgroup = owner_table_find(owners, id);

	return cgroup ? cgroup->path : "";
}

/* Reading files has a budget, so a busy machine may need more than one poll. */
static void run_until_found(pid_t tid, uint64_t cgroup_id, const char *path)
{
	uint64_t deadline_ns = clock_ns(CLOCK_MONOTONIC) + 30 * NS_PER_S;

	for (;; sleep_ns(NS_PER_MS)) {
		note(tid, cgroup_id);
		owner_table_poll(owners);
		if (str_equal(path_of(tid), path))
			return;
		assert_true(clock_ns(CLOCK_MONOTONIC) < deadline_ns);
	}
}

/* A thread runs for `ns`, and exits. */
static void live_briefly(pid_t tid, const char *name, uint64_t cgroup_id, uint64_t ns)
{
	struct cause_id id = { CAUSE_THREAD, .task = { tid, tid, tid } };

	STR_COPY(id.name, name);
	note(tid, cgroup_id);
	owner_table_poll(owners);
	id.cgroup_id = owner_table_cgroup_id(owners, &id);
	cause_table_get(&causes, &id)->total_ns += ns;
	cause_table_end_thread(&causes, &id);
}

static void assert_cause(size_t index, const char *name, uint64_t threads, const char *cgroup)
{
	assert_true(index < causes.count);
	assert_string_equal(causes.causes[index].id.name, name);
	assert_int_equal(causes.causes[index].threads, threads);
	assert_string_equal(causes.causes[index].cgroup, cgroup);
}

TEST(an_owners_short_lived_processes_are_one_cause_and_no_other_owners)
{
	owner_table_add_cgroup(owners, 1, CRON "/a");
	owner_table_add_cgroup(owners, 2, CRON "/ab");
	owner_table_add_cgroup(owners, 3, BACKUP);
	for (pid_t tid = 100; tid < 3100; tid += 3) {
		live_briefly(tid, "sed", 1, 10);
		live_briefly(tid + 1, "sh", 2, 20);
		live_briefly(tid + 2, "sh", 3, 1);
	}
	assert_int_equal(cause_table_rank(&causes), 0);
	assert_int_equal(causes.count, 2);
	assert_cause(0, "sh, sed", 2000, CRON);
	assert_cause(1, "sh", 1000, BACKUP);
	assert_int_equal(causes.causes[0].total_ns, 30000);
	assert_string_equal(causes.causes[0].owner.name, "cron.service");
	assert_true(cause_has_name(causes.causes, "sed") && !cause_has_name(causes.causes, "s"));
}

TEST(a_list_of_names_ends_where_it_has_no_room)
{
	char name[] = "a-long-name-?";

	owner_table_add_cgroup(owners, 1, CRON);
	for (int i = 0; i < 20; i++) {
		name[12] = (char)('a' + i);
		live_briefly(100 + i, name, 1, 100 - i);
	}
	cause_table_rank(&causes);
	assert_cause(0, "a-long-name-a, a-long-name-b, a-long-name-c, a-long-name-d, ...", 20,
		     CRON);
}

TEST(a_session_and_the_workloads_owner_are_summed_by_name)
{
	owner_table_add_cgroup(owners, 1, SESSION);
	owner_table_add_cgroup(owners, 2, CRON);
	owner_table_note(owners, &(struct trace_event){
					 .type = TRACE_SWITCH,
					 .task = { { 9 }, .is_measuring = true, .cgroup_id = 2 } });
	for (pid_t tid = 100; tid < 120; tid += 4) {
		live_briefly(tid, "sh", 1, 4);
		live_briefly(tid + 1, "sed", 1, 3);
		live_briefly(tid + 2, "sh", 2, 2);
		live_briefly(tid + 3, "sed", 2, 1);
	}
	cause_table_rank(&causes);
	assert_cause(0, "sh", 5, SESSION);
	assert_cause(1, "sed", 5, SESSION);
	assert_cause(2, "sh", 5, CRON);
	assert_cause(3, "sed", 5, CRON);
}

TEST(a_cause_keeps_its_owner_through_a_storm_of_cgroups)
{
	char path[64];

	owner_table_add_cgroup(owners, 1, CRON);
	owner_table_add_cgroup(owners, 2, BACKUP);
	live_briefly(50, "early", 1, NS_PER_S);
	for (pid_t tid = 100; tid < 6000; tid++) {
		STR_FORMAT(path, "/system.slice/run-%d.scope", tid);
		owner_table_add_cgroup(owners, tid, path);
		note(60, 2);
		live_briefly(tid, "sh", tid, 1);
	}
	assert_null(owner_table_find(owners, 1));
	assert_string_equal(path_of(60), BACKUP);
	cause_table_rank(&causes);
	assert_cause(0, "early", 0, CRON);
	FOR_EACH(cause, causes.causes, causes.count)
		assert_int_equal(cause->threads, 0);
}

TEST(a_name_that_comes_late_is_found_when_the_run_ends)
{
	owner_table_add_cgroup(owners, 1, "/kubepods/pod9cdd4dd9b0a0d5e4e6c6a1b2c3d4e5f6");
	for (pid_t tid = 100; tid < 104; tid++)
		live_briefly(tid, "sh", 1, 1);
	cause_table_rank(&causes);
	tree_put(&tree, "/var/log/pods/shop_web_9cdd4dd9b0a0d5e4e6c6a1b2c3d4e5f6/log", "");
	cause_table_name_owners(&causes, owners);
	assert_string_equal(owner_label(&causes.causes->owner).text, "pod shop/web");
}

TEST(proc_is_read_where_the_source_gives_no_cgroup)
{
	tree_put(&tree, "/proc/7/task/7/cgroup", "0::" CRON);
	run_until_found(7, 0, CRON);
	note_fork(1, 7);
	assert_string_equal(path_of(7), "");
}

TEST(on_cgroup_v1_proc_outranks_the_source)
{
	use_cgroup_v1();
	tree_put(&tree, "/proc/7/task/7/stat",
		 "7 (a) S 1 0 0 0 0 0 0 0 0 0 0 0 0 0 0 0 0 0 0 0 0 0 0 0 0 0 0 0 0 0 0 0 0 0 0 0 "
		 "0 0");
	tree_put(&tree, "/proc/7/task/7/cgroup",
		 "3:cpuset:" JOB "\n0::/system.slice/slurmd.service");
	owner_table_add_cgroup(owners, 1, "/system.slice/slurmd.service");
	run_until_found(7, 1, JOB);
}

TEST(a_child_that_is_gone_has_its_parents_cgroup_only_if_its_siblings_do)
{
	use_cgroup_v1();
	put_thread(10, JOB);
	put_thread(12, JOB);
	put_thread(13, BACKUP);
	for (pid_t child = 11; child <= 13; child++)
		note_fork(10, child);
	note(11, 0);
	owner_table_poll(owners);
	assert_string_equal(path_of(11), "");
	run_until_found(12, 0, JOB);
	assert_string_equal(path_of(11), JOB);
	run_until_found(13, 0, BACKUP);
	assert_string_equal(path_of(11), "");
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		RUN_FRESH(an_owners_short_lived_processes_are_one_cause_and_no_other_owners),
		RUN_FRESH(a_list_of_names_ends_where_it_has_no_room),
		RUN_FRESH(a_session_and_the_workloads_owner_are_summed_by_name),
		RUN_FRESH(a_cause_keeps_its_owner_through_a_storm_of_cgroups),
		RUN_FRESH(a_name_that_comes_late_is_found_when_the_run_ends),
		RUN_FRESH(proc_is_read_where_the_source_gives_no_cgroup),
		RUN_FRESH(on_cgroup_v1_proc_outranks_the_source),
		RUN_FRESH(a_child_that_is_gone_has_its_parents_cgroup_only_if_its_siblings_do),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
