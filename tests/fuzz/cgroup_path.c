/* The owner of any path is well-formed, and nothing that a user adds below it changes whose it is.
 */
#include "fuzz.h"
#include "host/owner.h"
#include "host/tasks.h"

static void check_below(const char *start, const char *rest, enum owner_path_manager manager,
			const char *id)
{
	AUTO_BUF struct buf path = { 0 };

	buf_printf(&path, "%s/%s", start, rest);

	struct owner_path parsed = owner_path_parse(buf_str(&path));
	if (parsed.is_users)
		REQUIRE(str_after(id, "user@") && parsed.has_uid && parsed.uid == 1000 &&
			parsed.manager != OWNER_SLURM && parsed.manager != OWNER_KUBERNETES);
	else
		REQUIRE(parsed.manager == manager && str_equal(parsed.id, id));
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	AUTO_FREE char *text = fuzz_text(data, size);
	struct owner_path parsed = owner_path_parse(text);
	char copy[OWNER_CGROUP_SIZE];
	struct owner owner;

	REQUIRE(parsed.vouched_length <= parsed.length && parsed.length <= strlen(text));
	REQUIRE(!parsed.length || strchr("/", text[parsed.length]));
	owner_path_copy(copy, text);
	REQUIRE(str_after(text, copy) && (!copy[0] || strchr("/", text[strlen(copy)])));
	owner_of_cgroup(&(struct task_view){ .root = FUZZ_ROOT }, text, &owner);
	REQUIRE(owner_is_known(&owner) == (owner_label(&owner).text[0] != '\0'));

	check_below("/user.slice/user-1000.slice/user@1000.service", text, OWNER_SYSTEMD,
		    "user@1000.service");
	check_below("/system.slice/slurmstepd.scope/job_7", text, OWNER_SLURM, "7");
	check_below("/machine/qemu-1-vm1.libvirt-qemu", text, OWNER_LIBVIRT, "vm1");
	return 0;
}
