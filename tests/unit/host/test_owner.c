#include "unit.h"

#include <unistd.h>

#include "host/cgroup.h"
#include "host/mounts.h"
#include "host/owner.h"
#include "host/tasks.h"

#define CGROUPS "/sys/fs/cgroup"
#define ID "0123456789abcdef0123456789abcdef0123456789abcdef0123456789abcdef"
#define UID "2fc932ce-fdcc-454b-97bd-aadfdeb4c340"
#define UID_IN_SLICE "2fc932ce_fdcc_454b_97bd_aadfdeb4c340"
#define STATIC_UID "9cdd4dd9b0a0d5e4e6c6a1b2c3d4e5f6"
#define ALICE "/user.slice/user-1000.slice/user@1000.service"
#define STEPD "/system.slice/n1_slurmstepd.scope"
#define PODMAN_LIST "containers/storage/overlay-containers/containers.json"

static struct tree tree;
static struct task_view tasks;

static int start(UNUSED void **state)
{
	tree = tree_new();
	tasks = (struct task_view){ tree.root, .has_our_ids = true, .has_host_ids = true };
	tree_put(&tree, "/etc/passwd",
		 "+::::::\nroot:x:0:0::/root:/bin/sh\nalice:x:1000:1000::/home/alice:/bin/sh");
	return 0;
}

static int stop(UNUSED void **state)
{
	tree_remove(&tree);
	return 0;
}

static const char *under_root(const char *path)
{
	static char full[512];

	STR_FORMAT(full, "%s%s", tree.root, path);
	return full;
}

static void put_task(int pid, const char *name, int uid, int flags)
{
	char path[64], text[256];

	STR_FORMAT(path, "/proc/%d/task/%d/stat", pid, pid);
	STR_FORMAT(
		text,
		"%d (%s) S 1 0 0 0 0 %d 0 0 0 0 0 0 0 0 0 0 0 0 0 0 0 0 0 0 0 0 0 0 0 0 0 0 0 0 0 "
		"0 0 0",
		pid, name, flags);
	tree_put(&tree, path, text);
	STR_FORMAT(path, "/proc/%d/task/%d/status", pid, pid);
	STR_FORMAT(text, "Uid:\t%d\t0\t0\t0\nCpus_allowed_list:\t0", uid);
	tree_put(&tree, path, text);
}

static void assert_owner(const char *path, const char *words)
{
	struct owner owner;

	owner_of_cgroup(&tasks, path, &owner);
	if (!str_equal(owner_label(&owner).text, words))
		fail_msg("%s is of '%s', not of '%s'", path, owner_label(&owner).text, words);
}

TEST(each_managers_paths_are_recognised)
{
	static const char *const cases[][2] = {
		{ "/slurm/uid_1000/job_211/step_0/task_0", "Slurm job 211 of alice" },
		{ "/slurm_n1/uid_4242/job_211", "Slurm job 211 of uid 4242" },
		{ "/system.slice/slurmstepd.scope/job_211/step_0/user/task_0", "Slurm job 211" },
		{ STEPD "/sEKNKTV3WPV500/step_0", "Slurm job sEKNKTV3WPV500" },
		{ STEPD "/system", "unit n1_slurmstepd.scope" },
		{ "/kubepods.slice/kubepods-burstable.slice/kubepods-burstable-pod" UID_IN_SLICE
		  ".slice/cri-containerd-" ID ".scope",
		  "pod shop/web-0" },
		{ "/kubepods.slice/kubepods-pod" UID_IN_SLICE ".slice/docker-" ID ".scope",
		  "pod shop/web-0" },
		{ "/kubepods/burstable/pod" UID "/" ID, "pod shop/web-0" },
		{ "/kubepods/pod" STATIC_UID, "pod kube-system/etcd" },
		{ "/kubepods/pod00000000-0000-0000-0000-000000000000",
		  "pod 00000000-0000-0000-0000-000000000000" },
		{ "/system.slice/containerd.service/kubepods-burstable-pod" UID_IN_SLICE
		  ".slice:cri-containerd:" ID,
		  "pod shop/web-0" },
		{ "/system.slice/docker-" ID ".scope", "container db" },
		{ "/docker/" ID, "container db" },
		{ "/machine.slice/libpod-" ID ".scope/container", "container cache" },
		{ "/machine.slice/libpod-conmon-" ID ".scope", "unit libpod-conmon-" ID ".scope" },
		{ "/machine.slice/machine-qemu\\x2d1\\x2dvm\\x2d1.scope/libvirt/vcpu0",
		  "virtual machine vm-1" },
		{ "/machine/qemu-1-vm1.libvirt-qemu", "virtual machine vm1" },
		{ "/system.slice/sshd.service", "unit sshd.service" },
		{ "/system.slice/_cpu.service", "unit cpu.service" },
		{ "/user.slice/user-1000.slice/session-3.scope", "unit session-3.scope of alice" },
		{ ALICE "/app.slice/sync.service", "unit sync.service of alice" },
		{ ALICE "/init.scope", "unit user@1000.service of alice" },
		{ "/../../system.slice/sshd.service", "unit sshd.service" },
		{ "/../../besteffort/pod" UID "/" ID, "pod shop/web-0" },
		{ "/../job_4/step_0", "Slurm job 4" },
		{ "/", "" },
		{ "/system.slice", "" },
		{ "/rt/job_5", "" },
	};

	tree_put(&tree, "/var/log/pods/shop_web-0_" UID "/log", "");
	tree_put(&tree, "/var/log/pods/kube-system_etcd_" STATIC_UID "/log", "");
	tree_put(&tree, "/var/lib/docker/containers/" ID "/config.v2.json",
		 "{\"Config\": {\"Name\": \"x\"}, \"Name\": \"/db\"}");
	tree_put(&tree, "/var/lib/" PODMAN_LIST,
		 "[7, {\"id\": \"1\", \"names\": [\"x\"]}, {\"id\": \"" ID
		 "\", \"names\": [\"cache\"]}]");
	FOR_EACH(row, cases, ARRAY_SIZE(cases))
		assert_owner((*row)[0], (*row)[1]);
}

TEST(a_pods_container_is_named_by_its_log)
{
	struct owner owner;

	tree_put(&tree, "/var/log/containers/web-0_shop_side-car-" ID ".log", "");
	assert_true(owner_of_cgroup(&tasks, "/kubepods/pod" UID "/" ID, &owner));
	assert_string_equal(owner_label(&owner).text, "pod shop/web-0");
	assert_string_equal(owner.container, "side-car");
}

TEST(names_below_an_owner_prove_nothing)
{
	static const char *const cases[][2] = {
		{ ALICE "/job_5", "unit user@1000.service of alice" },
		{ ALICE "/slurm/uid_0/job_5", "unit user@1000.service of alice" },
		{ ALICE "/system.slice/slurmstepd.scope/job_5", "unit slurmstepd.scope of alice" },
		{ ALICE "/system.slice/sshd.service", "unit sshd.service of alice" },
		{ ALICE "/user-0.slice/user@0.service/a.service", "unit user@0.service of alice" },
		{ ALICE "/kubepods/pod" UID, "unit user@1000.service of alice" },
		{ ALICE "/docker-" ID ".scope", "container 0123456789ab of alice" },
		{ ALICE "/$(reboot).service", "unit user@1000.service of alice" },
		{ "/system.slice/a.service/system.slice/sshd.service", "unit a.service" },
		{ STEPD "/job_7/step_0/user/job_5", "Slurm job 7" },
		{ "/docker/" ID "/kubepods/pod" UID, "container db" },
		{ "/lxc.payload.c1/slurm/uid_0/job_5", "" },
		{ "/rt/system.slice/sshd.service", "" },
	};

	tree_put(&tree, "/var/log/pods/shop_web-0_" UID "/log", "");
	tree_put(&tree, "/var/lib/docker/containers/" ID "/config.v2.json", "{\"Name\": \"/db\"}");
	FOR_EACH(row, cases, ARRAY_SIZE(cases))
		assert_owner((*row)[0], (*row)[1]);
}

TEST(names_in_a_cgroup_that_users_may_write_prove_nothing)
{
	static const char *const cases[][4] = {
		{ "/lab", "/lab/slurm/uid_0/job_5", "Slurm job 5 of root", "" },
		{ "/a.slice", "/a.slice/sshd.service", "unit sshd.service", "" },
		{ "/b.slice/c.service",
		  "/b.slice/c.service/kubepods-pod" UID_IN_SLICE ".slice:x:" ID, "pod " UID,
		  "unit c.service" },
	};
	char path[256];

	FOR_EACH(row, cases, ARRAY_SIZE(cases)) {
		STR_FORMAT(path, CGROUPS "%s/cgroup.procs", (*row)[0]);
		tree_put(&tree, path, "");
		assert_owner((*row)[1], (*row)[2]);
		*strrchr(path, '/') = '\0';
		if (chown(under_root(path), 1000, 1000) < 0 || getuid() == 1000)
			assert_int_equal(chmod(under_root(path), 0777), 0);
		assert_owner((*row)[1], (*row)[3]);
	}
}

TEST(a_jobs_id_and_user_come_from_its_processes)
{
	AUTO_BUF struct buf folder = { 0 };
	struct owner owner;
	struct error err;

	tree_put(&tree, CGROUPS "/cgroup.controllers", "");
	tree_put(&tree, CGROUPS "/cgroup.procs", "");
	tree_put(&tree, CGROUPS STEPD "/sEKNKTV3WPV500/cgroup.procs", "");
	tree_put(&tree, CGROUPS STEPD "/sEKNKTV3WPV500/step_0/slurm/cgroup.procs", "10");
	tree_put(&tree, CGROUPS STEPD "/sEKNKTV3WPV500/step_0/user/task_0/cgroup.procs",
		 "11\n12\n13");
	tree_put(&tree, "/proc/10/cmdline", "slurmstepd: [211.0]");
	put_task(11, "slurmstepd", 0, 0);
	tree_put(&tree, CGROUPS STEPD "/sEKNKTV3WPV500/step_extern/user/task_special/cgroup.procs",
		 "14");
	put_task(14, "sshd", 0, 0);
	assert_false(owner_of_cgroup(&tasks, STEPD "/sEKNKTV3WPV500/step_0", &owner));
	assert_string_equal(owner_label(&owner).text, "Slurm job 211");

	put_task(11, "sudo", 0, 0);
	assert_owner(STEPD "/sEKNKTV3WPV500/step_0", "Slurm job 211 of root");
	put_task(12, "contained", 100000, 0);
	put_task(13, "python", 1000, 0);
	assert_owner(STEPD "/sEKNKTV3WPV500/step_0", "Slurm job 211 of alice");
	assert_int_equal(owner_find_job(&tasks, "211", &folder, &err), 0);
	assert_string_equal(folder.data, CGROUPS STEPD "/sEKNKTV3WPV500");
	assert_string_equal(cgroup_path_of_folder(tree.root, folder.data), STEPD "/sEKNKTV3WPV500");
	assert_int_equal(owner_find_job(&tasks, "21", &folder, &err), -ENOENT);
	assert_int_equal(owner_find_job(&tasks, "*", &folder, &err), -ENOENT);
}

TEST(a_job_is_found_on_cgroup_v1)
{
	AUTO_BUF struct buf folder = { 0 };
	struct error err;

	tree_put(&tree, CGROUPS "/freezer/slurm/uid_1000/job_211/tasks", "");
	assert_int_equal(owner_find_job(&tasks, "211", &folder, &err), 0);
	assert_string_equal(cgroup_path_of_folder(tree.root, folder.data),
			    "/slurm/uid_1000/job_211");
}

TEST(a_user_who_is_only_in_a_directory_service_is_named_by_logind)
{
	tree_put(&tree, "/run/systemd/users/4242", "# private\nNAME=carol\nSTATE=active");
	assert_owner("/slurm/uid_4242/job_1", "Slurm job 1 of carol");
}

TEST(the_hierarchy_that_says_most_is_taken)
{
	static const char *const cases[][2] = {
		{ "0::/system.slice/a.service", "/system.slice/a.service" },
		{ "0::/system.slice/a.service (deleted)", "/system.slice/a.service" },
		{ "4:memory:/m\n3:cpu,cpuset:/slurm/uid_0/job_1\n0::/system.slice/slurmd.service",
		  "/slurm/uid_0/job_1" },
		{ "3:cpuset:/shield\n1:name=systemd:/system.slice/a.service\n0::/",
		  "/system.slice/a.service" },
		{ "3:cpuset:/\n2:freezer:/\n0::/rt:1", "/rt:1" },
		{ "4:memory:/m\n3:cpuset:/", "/" },
	};
	char path[OWNER_CGROUP_SIZE];

	put_task(7, "app", 0, 0);
	FOR_EACH(row, cases, ARRAY_SIZE(cases)) {
		tree_put(&tree, "/proc/7/task/7/cgroup", (*row)[0]);
		assert_true(owner_read_cgroup(&tasks, 7, path));
		assert_string_equal(path, (*row)[1]);
	}
	put_task(7, "exiting", 0, 4);
	assert_false(owner_read_cgroup(&tasks, 7, path));
	assert_false(owner_read_cgroup(&tasks, 8, path));
}

TEST(a_users_list_of_containers_must_be_that_users_own_plain_file)
{
	const char *list = "/home/alice/.local/share/" PODMAN_LIST;
	const char *json = "[{\"id\": \"" ID "\", \"names\": [\"mine\"]}]";
	AUTO_MOUNTS struct mounts mounts = { 0 };
	char elsewhere[512];

	tree_put(&tree, list, json);
	assert_int_equal(mounts_read("", &mounts), 0);
	if (geteuid() != 0 || !mounts_is_local(&mounts, tree.root))
		skip();
	assert_owner(ALICE "/user.slice/libpod-" ID ".scope", "container 0123456789ab of alice");
	assert_int_equal(chown(under_root(list), 1000, 1000), 0);
	assert_owner(ALICE "/user.slice/libpod-" ID ".scope", "container mine of alice");

	STR_COPY(elsewhere, under_root("/elsewhere"));
	assert_int_equal(rename(under_root("/home/alice/.local"), elsewhere), 0);
	assert_int_equal(symlink(elsewhere, under_root("/home/alice/.local")), 0);
	assert_owner(ALICE "/user.slice/libpod-" ID ".scope", "container 0123456789ab of alice");

	unlink(under_root("/home/alice/.local"));
	tree_put(&tree, list, "");
	unlink(under_root(list));
	assert_int_equal(mkfifo(under_root(list), 0644), 0);
	assert_owner(ALICE "/user.slice/libpod-" ID ".scope", "container 0123456789ab of alice");
}

TEST(a_home_on_a_server_is_not_local)
{
	AUTO_MOUNTS struct mounts mounts = { 0 };

	tree_put(&tree, "/proc/self/mountinfo",
		 "1 0 8:1 / / rw - ext4 /dev/sda1 rw\n2 1 0:9 / /home rw - autofs auto rw\n"
		 "3 1 8:2 / /homes rw - xfs /dev/sda2 rw");
	assert_int_equal(mounts_read(tree.root, &mounts), 0);
	assert_false(mounts_is_local(&mounts, "/home/alice/file"));
	assert_true(mounts_is_local(&mounts, "/homes/alice/file"));
}

TEST(a_long_path_loses_whole_components)
{
	char path[OWNER_CGROUP_SIZE + 8], copy[OWNER_CGROUP_SIZE];

	STR_FORMAT(path, "/%0250d/%0249d/a.service.x", 1, 2);
	owner_path_copy(copy, path);
	assert_int_equal(strlen(copy), 501);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		RUN_FRESH(each_managers_paths_are_recognised),
		RUN_FRESH(a_pods_container_is_named_by_its_log),
		RUN_FRESH(names_below_an_owner_prove_nothing),
		RUN_FRESH(names_in_a_cgroup_that_users_may_write_prove_nothing),
		RUN_FRESH(a_jobs_id_and_user_come_from_its_processes),
		RUN_FRESH(a_job_is_found_on_cgroup_v1),
		RUN_FRESH(a_user_who_is_only_in_a_directory_service_is_named_by_logind),
		RUN_FRESH(the_hierarchy_that_says_most_is_taken),
		RUN_FRESH(a_users_list_of_containers_must_be_that_users_own_plain_file),
		RUN_FRESH(a_home_on_a_server_is_not_local),
		RUN_FRESH(a_long_path_loses_whole_components),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
