/*
 * Known loads on one CPU.
 *
 *   disturb bursts CPU NAME COUNT MIN_US MAX_US
 *                              takes it at SCHED_FIFO, and prints the total ns
 *   disturb hog CPU NAME       takes it at SCHED_FIFO, and never gives it back
 *   disturb switches CPU NAME  wakes on it as often as it can
 *   disturb ticker CPU NAME PRIORITY PERIOD_US WORK_US
 *                              a control loop, at SCHED_FIFO unless PRIORITY is 0;
 *                              SIGUSR1 prints its cycles and its worst lateness in ns
 *   disturb pool CPU NAME THREADS
 *                              so many threads wake together, ten times a second
 *   disturb timers CPU NAME [PERIOD_US]
 *                              a timer interrupt every 100 us, or at that period
 *   disturb tlb CPU NAME       TLB shootdowns, sent from the caller's CPU
 *   disturb packets CPU NAME   loopback packets, sent from the caller's CPU
 *
 * And workloads, at ordinary priority:
 *
 *   disturb spin CPU NAME      never sleeps
 *   disturb naps CPU NAME      sleeps for 1 ms at a time
 *   disturb faults CPU NAME    touches fresh pages
 *   disturb pingpong CPU NAME  two threads wake each other; SIGUSR1 prints how often
 *
 * All but bursts go on for 150 s or until killed; bursts then waits for its input to end.
 */

#include <arpa/inet.h>
#include <err.h>
#include <linux/filter.h>
#include <net/if.h>
#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <stdio.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/mount.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/duration.h"
#include "base/kfile.h"
#include "host/priority.h"
#include "perf/event.h"

static int cpu;

static void check(long rc, const char *what)
{
	if (rc < 0)
		err(1, "%s", what);
}

static void say_ready(void)
{
	puts("ready");
	fflush(stdout);
}

static void take_cpu(void)
{
	struct cpuset only = cpuset_of(cpu);
	struct error why;

	if (priority_apply(&(struct priority){ .policy = SCHED_FIFO, .level = 50 }, 0, &why) < 0)
		errx(1, "%s", why.text);
	check(cpuset_set_affinity(0, &only), "sched_setaffinity");
}

static void bursts(char **arguments)
{
	uint64_t count = strtoull(arguments[0], NULL, 10), total_ns = 0;
	uint64_t min_us = strtoull(arguments[1], NULL, 10),
		 max_us = strtoull(arguments[2], NULL, 10);

	take_cpu();
	for (uint64_t i = 0; i < count; i++) {
		uint64_t length_ns = (min_us + (max_us - min_us) * (i % 8) / 7) * NS_PER_US;

		sleep_ns(20 * NS_PER_MS);

		uint64_t start_ns = clock_ns(CLOCK_MONOTONIC), now_ns = start_ns;
		while (now_ns - start_ns < length_ns)
			now_ns = clock_ns(CLOCK_MONOTONIC);
		total_ns += now_ns - start_ns;
	}
	printf("%ju\n", (uintmax_t)total_ns);
	fflush(stdout);
	while (getchar() != EOF)
		continue;
	_exit(0);
}

/* An emulator that runs its CPUs in turn passes to the next at this instruction. */
static void relax(void)
{
#ifdef __x86_64__
	__builtin_ia32_pause();
#else
	__asm__ volatile("");
#endif
}

static void hog(void)
{
	take_cpu();
	say_ready();
	for (;;)
		relax();
}

static void switches(void)
{
	take_cpu();
	say_ready();
	for (;;)
		sleep_ns(30 * NS_PER_US);
}

static void settle(void)
{
	struct cpuset only = cpuset_of(cpu);

	check(cpuset_set_affinity(0, &only), "sched_setaffinity");
	say_ready();
}

static void spin(void)
{
	for (settle();;)
		relax();
}

static void naps(void)
{
	for (settle();;)
		sleep_ns(NS_PER_MS);
}

static void faults(void)
{
	const size_t page = sysconf(_SC_PAGESIZE);
	volatile char *memory = mmap(NULL, page, PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

	check(memory == MAP_FAILED ? -1 : 0, "mmap");
	for (settle();;) {
		*memory = 1;
		madvise((void *)memory, page, MADV_DONTNEED);
		for (uint64_t end_ns = clock_ns(CLOCK_MONOTONIC) + 20 * NS_PER_US;
		     clock_ns(CLOCK_MONOTONIC) < end_ns;)
			continue;
	}
}

static int there[2], back[2];
static volatile sig_atomic_t is_asked;

static void *answer(void *unused)
{
	for (char byte; read(there[0], &byte, 1) == 1;)
		check(write(back[1], &byte, 1), "write");
	return unused;
}

static void ask(int number)
{
	is_asked = number;
}

static void pingpong(void)
{
	pthread_t other;
	char byte = 0;

	signal(SIGUSR1, ask);
	check(pipe(there) ?: pipe(back), "pipe");
	settle();
	check(-pthread_create(&other, NULL, answer, NULL), "pthread_create");
	for (uint64_t rounds = 0;; rounds++) {
		check(write(there[1], &byte, 1), "write");
		check(read(back[0], &byte, 1), "read");
		if (is_asked) {
			is_asked = 0;
			printf("%ju %ju\n", (uintmax_t)(2 * rounds),
			       (uintmax_t)clock_ns(CLOCK_MONOTONIC));
			fflush(stdout);
		}
	}
}

static void ticker(char **arguments)
{
	struct priority priority = { SCHED_FIFO, (int)strtol(arguments[0], NULL, 10) };
	uint64_t period_ns = strtoull(arguments[1], NULL, 10) * NS_PER_US;
	uint64_t work_ns = strtoull(arguments[2], NULL, 10) * NS_PER_US, worst_ns = 0;
	struct error why;

	signal(SIGUSR1, ask);
	if (priority.level && priority_apply(&priority, 0, &why) < 0)
		errx(1, "%s", why.text);
	settle();
	for (uint64_t cycles = 0, due_ns = clock_ns(CLOCK_MONOTONIC);; cycles++) {
		struct timespec due = timespec_of(due_ns += period_ns);

		clock_nanosleep(CLOCK_MONOTONIC, TIMER_ABSTIME, &due, NULL);

		uint64_t now_ns = clock_ns(CLOCK_MONOTONIC);
		worst_ns = MAX(worst_ns, now_ns - MIN(now_ns, due_ns));
		if (now_ns > due_ns + period_ns)
			due_ns = now_ns;
		while (clock_ns(CLOCK_MONOTONIC) < now_ns + work_ns)
			continue;
		if (is_asked) {
			is_asked = 0;
			printf("%ju %ju\n", (uintmax_t)cycles, (uintmax_t)worst_ns);
			fflush(stdout);
			worst_ns = 0;
		}
	}
}

static pthread_barrier_t round_begins;

static void *take_part(void *unused)
{
	for (;;)
		pthread_barrier_wait(&round_begins);
	return unused;
}

static void pool(const char *threads)
{
	unsigned count = (unsigned)strtoul(threads, NULL, 10);
	struct cpuset only = cpuset_of(cpu);
	pthread_attr_t small;
	pthread_t thread;

	check(cpuset_set_affinity(0, &only), "sched_setaffinity");
	pthread_attr_init(&small);
	pthread_attr_setstacksize(&small, 1 << 17);
	pthread_barrier_init(&round_begins, NULL, count);
	for (unsigned i = 1; i < count; i++)
		check(-pthread_create(&thread, &small, take_part, NULL), "pthread_create");
	for (say_ready();; sleep_ns(100 * NS_PER_MS))
		pthread_barrier_wait(&round_begins);
}

static void timers(const char *period_us)
{
	struct perf_event_attr attr = { .type = PERF_TYPE_SOFTWARE,
					.config = PERF_COUNT_SW_CPU_CLOCK,
					.sample_period =
						strtoull(period_us, NULL, 10) * NS_PER_US };

	check(perf_open_on_cpu(&attr, cpu, -1), "perf_event_open");
	say_ready();
	pause();
}

/* Each page of secret memory is taken out of the kernel's own mappings, on every CPU. */
static void tlb(void)
{
	const size_t size = 1 << 20, page = sysconf(_SC_PAGESIZE);
	/* A shootdown is so short that few of them lose to one hypervisor stall inside a tick. */
	const size_t pages_per_sleep = 8;

	for (bool first = true;; first = false) {
		AUTO_CLOSE int fd = (int)syscall(SYS_memfd_secret, 0);

		check(fd, "memfd_secret");
		check(ftruncate(fd, (off_t)size), "ftruncate");

		volatile char *memory = mmap(NULL, size, PROT_WRITE, MAP_SHARED, fd, 0);
		check(memory == MAP_FAILED ? -1 : 0, "mmap");
		if (first)
			say_ready();
		for (size_t at = 0; at < size; at += page) {
			memory[at] = 1;
			if (at / page % pages_per_sleep == 0)
				sleep_ns(100 * NS_PER_US);
		}
		munmap((void *)memory, size);
	}
}

/* In namespaces of its own, so that no setting of the machine changes. */
static void steer_loopback(int socket_fd)
{
	struct ifreq loopback = { .ifr_name = "lo", .ifr_flags = IFF_UP };
	struct cpuset only = cpuset_of(cpu);
	AUTO_BUF struct buf mask = { 0 };

	check(mount(NULL, "/", NULL, MS_REC | MS_PRIVATE, NULL), "mount");
	check(mount("sysfs", "/sys", "sysfs", 0, NULL), "mount");
	check(ioctl(socket_fd, SIOCSIFFLAGS, &loopback), "ioctl");
	cpuset_format_mask(&only, &mask);
	check(kfile_write("", buf_str(&mask), "/sys/class/net/lo/queues/rx-0/rps_cpus"),
	      "rps_cpus");
}

static void packets(void)
{
	struct sockaddr_in address = { .sin_family = AF_INET,
				       .sin_port = htons(9),
				       .sin_addr.s_addr = htonl(INADDR_LOOPBACK) };
	/* Divisions, and then a drop: each packet costs its softirq more than its IPI. */
	struct sock_filter steps[2000] = { BPF_STMT(BPF_LD | BPF_W | BPF_LEN, 0) };

	for (size_t i = 1; i < ARRAY_SIZE(steps); i++)
		steps[i] = (struct sock_filter)BPF_STMT(
			BPF_ALU | BPF_K | (i % 2 ? BPF_DIV : BPF_XOR), i % 2 ? 3 : 0x7fffffff);
	steps[ARRAY_SIZE(steps) - 1] = (struct sock_filter)BPF_STMT(BPF_RET | BPF_K, 0);
	check(unshare(CLONE_NEWNET | CLONE_NEWNS), "unshare");

	int fd = socket(AF_INET, SOCK_DGRAM, 0);
	steer_loopback(fd);
	check(bind(fd, (struct sockaddr *)&address, sizeof(address)), "bind");
	check(setsockopt(fd, SOL_SOCKET, SO_ATTACH_FILTER,
			 &(struct sock_fprog){ ARRAY_SIZE(steps), steps },
			 sizeof(struct sock_fprog)),
	      "setsockopt");
	say_ready();
	for (;; sleep_ns(NS_PER_MS))
		for (int i = 0; i < 32; i++)
			sendto(fd, "x", 1, 0, (struct sockaddr *)&address, sizeof(address));
}

int main(int argc, char **argv)
{
	static const struct {
		const char *name;
		void (*run)(void);
	} loads[] = { { "hog", hog },	    { "spin", spin },	      { "naps", naps },
		      { "faults", faults }, { "pingpong", pingpong }, { "switches", switches },
		      { "tlb", tlb },	    { "packets", packets } };

	if (argc < 4)
		errx(2, "usage: disturb LOAD CPU NAME [ARGUMENT...]");
	cpu = (int)strtol(argv[2], NULL, 10);
	prctl(PR_SET_NAME, argv[3]);
	alarm(150);
	if (str_equal(argv[1], "bursts") && argc == 7)
		bursts(argv + 4);
	if (str_equal(argv[1], "ticker") && argc == 7)
		ticker(argv + 4);
	if (str_equal(argv[1], "pool") && argc == 5)
		pool(argv[4]);
	if (str_equal(argv[1], "timers"))
		timers(argc > 4 ? argv[4] : "100");
	FOR_EACH(load, loads, ARRAY_SIZE(loads))
		if (str_equal(argv[1], load->name))
			load->run();
	errx(2, "no such load, or the wrong arguments for it");
}
