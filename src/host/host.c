/* Reads the machine's identity, and which of its CPUs are online and isolated. */
#include "host/host.h"

#include <fcntl.h>
#include <linux/magic.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/vfs.h>
#include <unistd.h>
#ifdef __x86_64__
#include <cpuid.h>
#endif

#include "base/kfile.h"
#include "host/cgroup.h"

#define CPU_DIR "/sys/devices/system/cpu"

static void copy_line(char *out, size_t size, const char *line)
{
	str_format(out, size, "%.*s", line ? (int)strcspn(line, "\n") : 0, line ? line : "");
}

/* Reads only the first CPU's entry: some kernels interrupt each CPU whose entry they print. */
static void read_cpuinfo(struct host *host)
{
	AUTO_CLOSE int fd = kfile_open(host->root, O_RDONLY, "/proc/cpuinfo");
	char text[4096], flags[sizeof(text)];
	ssize_t length = fd < 0 ? 0 : read(fd, text, sizeof(text) - 1);

	text[MAX(length, 0)] = '\0';
	copy_line(flags, sizeof(flags), kfile_find_key(text, "flags"));
	host->has_steady_tsc =
		str_has_word(flags, "constant_tsc") && str_has_word(flags, "nonstop_tsc");
	host->is_virtual = str_has_word(flags, "hypervisor");
	host->may_be_virtual = !flags[0];
	copy_line(host->processor.vendor, sizeof(host->processor.vendor),
		  kfile_find_key(text, "vendor_id"));
	host->processor.family = strtoul(kfile_find_key(text, "cpu family") ?: "", NULL, 10);
	host->processor.model = strtoul(kfile_find_key(text, "model") ?: "", NULL, 10);

	const char *model = kfile_find_key(text, "model name");
	const char *maker = kfile_find_key(text, "CPU implementer");
	const char *part = kfile_find_key(text, "CPU part");
	if (!model && maker && part)
		STR_FORMAT(host->identity.cpu_model, "Arm implementer %.4s, part %.5s", maker,
			   part);
	else
		copy_line(host->identity.cpu_model, sizeof(host->identity.cpu_model), model);
}

bool host_cpuinfo_interrupts(const struct host *host)
{
	return host_kernel_is_before(host, 5, 19);
}

#ifdef __x86_64__
#define CPUID_HYPERVISOR (1U << 31)   /* leaf 1, ECX */
#define CPUID_INVARIANT_TSC (1U << 8) /* leaf 0x80000007, EDX */

/* The extended family and model count only beside certain values of the plain family. */
static void read_processor(struct host_processor *out)
{
	unsigned signature = 0, vendor[4] = { 0 }, unused;

	__get_cpuid(0, &unused, &vendor[0], &vendor[2], &vendor[1]);
	STR_COPY(out->vendor, (char *)vendor);
	__get_cpuid(1, &signature, &unused, &unused, &unused);
	out->family = signature >> 8 & 0xf;
	out->model = signature >> 4 & 0xf;
	if (out->family >= 6)
		out->model |= signature >> 12 & 0xf0;
	if (out->family == 0xf)
		out->family += signature >> 20 & 0xff;
}

/*
 * Where merely opening /proc/cpuinfo interrupts the CPUs, CPUID gives the same facts. Returns false
 * if the caller must read /proc/cpuinfo instead.
 */
static bool read_cpuid(struct host *host)
{
	AUTO_CLOSE int fd = kfile_open(host->root, O_PATH, "/proc/cpuinfo");
	unsigned eax, ebx, ecx, edx, name[13] = { 0 };
	struct statfs where;

	if (!host_cpuinfo_interrupts(host) || fd < 0 || fstatfs(fd, &where) < 0 ||
	    where.f_type != PROC_SUPER_MAGIC)
		return false;
	read_processor(&host->processor);
	host->is_virtual = __get_cpuid(1, &eax, &ebx, &ecx, &edx) && ecx & CPUID_HYPERVISOR;
	host->has_steady_tsc =
		__get_cpuid(0x80000007, &eax, &ebx, &ecx, &edx) && edx & CPUID_INVARIANT_TSC;
	for (size_t leaf = 0; leaf < 3; leaf++) {
		unsigned *part = &name[4 * leaf];

		__get_cpuid(0x80000002 + leaf, &part[0], &part[1], &part[2], &part[3]);
	}

	/* The kernel shows the name without the blanks around it. */
	const char *model = (char *)name + strspn((char *)name, " ");
	size_t length = strlen(model);
	while (length && model[length - 1] == ' ')
		length--;
	STR_FORMAT(host->identity.cpu_model, "%.*s", (int)length, model);
	return true;
}
#else
static bool read_cpuid(UNUSED struct host *host)
{
	return false;
}
#endif

static void read_identity(struct host *host)
{
	AUTO_BUF struct buf text = { 0 };

	kfile_read(host->root, &text, "/proc/sys/kernel/hostname");
	STR_COPY(host->identity.name, buf_str(&text));
	kfile_read(host->root, &text, "/proc/sys/kernel/osrelease");
	STR_COPY(host->identity.kernel, buf_str(&text));
	kfile_read(host->root, &text, "/proc/cmdline");
	STR_COPY(host->identity.cmdline, buf_str(&text));
	if (!read_cpuid(host))
		read_cpuinfo(host);
	host->is_virtual |= kfile_exists(host->root, "/sys/hypervisor/type") ||
			    kfile_exists(host->root, "/proc/device-tree/hypervisor");
}

static void find_quiet(struct host *host)
{
	if (!host->chosen_quiet) {
		struct cpuset partitions = cgroup_isolated_cpus(host->root);

		host->isolated = cpuset_union(&host->isolated_at_boot, &partitions);
		host->quiet = cpuset_union(&host->isolated, &host->nohz_full);
	}
	host->quiet = cpuset_common(host->chosen_quiet ?: &host->quiet, &host->online);
}

int host_read(const char *root, struct host *out, struct error *err)
{
	*out = (struct host){ .root = root };

	int rc = kfile_cpus(root, &out->online, CPU_DIR "/online");
	if (rc < 0 || cpuset_is_empty(&out->online))
		return error_system(err, rc < 0 ? -rc : ENODATA, "cannot read %s%s/online", root,
				    CPU_DIR);
	if (kfile_cpus(root, &out->present, CPU_DIR "/present") < 0)
		out->present = out->online;

	out->has_nohz_full = kfile_cpus(root, &out->nohz_full, CPU_DIR "/nohz_full") != -ENOENT;
	kfile_cpus(root, &out->isolated_at_boot, CPU_DIR "/isolated");
	find_quiet(out);
	read_identity(out);
	return 0;
}

struct cpuset host_online_now(const struct host *host)
{
	struct cpuset online;

	kfile_cpus(host->root, &online, CPU_DIR "/online");
	return cpuset_is_empty(&online) ? host->online : online;
}

bool host_is_online_now(const struct host *host, int cpu)
{
	struct cpuset online = host_online_now(host);

	return cpuset_has(&online, cpu);
}

uint64_t host_cpu_generation(const struct host *host, int cpu, uint64_t known)
{
	AUTO_CLOSE int fd = kfile_open(host->root, O_PATH, CPU_DIR "/cpu%d/topology", cpu);
	struct stat folder;

	if (fd < 0 || fstat(fd, &folder) < 0)
		return 0;
	/* The folder comes before the CPU does. Meanwhile perf may accept events that never run. */
	return folder.st_ino == known || host_is_online_now(host, cpu) ? folder.st_ino : 0;
}

void host_choose_quiet(struct host *host, const struct cpuset *quiet)
{
	if (quiet) {
		host->chosen_quiet = quiet;
		find_quiet(host);
	}
}

bool host_refresh(struct host *host)
{
	struct cpuset online = host->online, quiet = host->quiet;

	host->online = host_online_now(host);
	find_quiet(host);
	return !cpuset_equal(&online, &host->online) || !cpuset_equal(&quiet, &host->quiet);
}

int host_check_online(const struct host *host, const struct cpuset *cpus, struct error *err)
{
	struct cpuset missing = cpuset_minus(cpus, &host->present);
	struct cpuset offline = cpuset_minus(cpus, &host->online);

	if (!cpuset_is_empty(&missing))
		return error_set(err, ENODEV, "%s %s not exist; this machine has %s",
				 cpuset_label(&missing).text,
				 cpuset_count(&missing) == 1 ? "does" : "do",
				 cpuset_label(&host->present).text);
	if (!cpuset_is_empty(&offline))
		return error_set(err, ENODEV, "%s %s offline", cpuset_label(&offline).text,
				 cpuset_count(&offline) == 1 ? "is" : "are");
	return 0;
}

struct cpuset host_core_of(const struct host *host, int cpu)
{
	struct cpuset core;

	kfile_cpus(host->root, &core, CPU_DIR "/cpu%d/topology/thread_siblings_list", cpu);
	cpuset_add(&core, cpu);
	return core;
}

/* Negative if the kernel is older than that version, and 0 if its version is not known. */
static int compare_kernel(const struct host *host, unsigned major, unsigned minor)
{
	const char *at = host->identity.kernel;
	uint64_t our_major, our_minor;

	if (!scan_u64(&at, &our_major) || *at++ != '.' || !scan_u64(&at, &our_minor))
		return 0;
	return our_major < major || (our_major == major && our_minor < minor) ? -1 : 1;
}

bool host_kernel_is_before(const struct host *host, unsigned major, unsigned minor)
{
	return compare_kernel(host, major, minor) < 0;
}

bool host_kernel_is_from(const struct host *host, unsigned major, unsigned minor)
{
	return compare_kernel(host, major, minor) > 0;
}
