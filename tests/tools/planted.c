/*
 * Loads whose cause is one known function, in a program that is built without frame pointers.
 *
 *   planted LOAD CPU [MICROSECONDS]
 *
 * Each load disturbs CPU, and a thread that is not pinned there stays on the caller's CPU.
 *
 *   burn       "planted" spends MICROSECONDS in planted_burn, and then sleeps in planted_rest
 *   wake       the same, but "planted-waker" ends each sleep from planted_wake
 *   shootdown  "planted" calls munmap from planted_unmap, while "planted-spin" runs on CPU
 *   rivals     two threads named "planted-spin" take turns on CPU
 *   timer      "planted" arms a timer from planted_arm, just after "planted-decoy" has armed it
 *   periodic   "planted" starts, from planted_start, a timer that then re-arms itself
 *   work       "planted" queues work for every CPU from planted_queue
 *   softirq    "planted" sends packets to itself from planted_send
 *   storm      thousands of timers expire together
 *   groups     "planted" has the kernel sort many groups from planted_groups, which never yields
 *   wakeall    "planted" wakes many waiters from planted_wake_all, with interrupts off
 *
 * MICROSECONDS scales the last three. It prints a line when it is ready, and goes on for 150 s or
 * until it is killed.
 */

#include <arpa/inet.h>
#include <err.h>
#include <fcntl.h>
#include <linux/perf_event.h>
#include <pthread.h>
#include <sched.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <sys/timerfd.h>
#include <time.h>
#include <unistd.h>

#define PLANTED static __attribute__((noinline))
#define MS 1000000L

static int cpu, fd, pipe_fds[2];
static long burn_ns;

static long check(long rc, const char *what)
{
	if (rc < 0)
		err(1, "%s", what);
	return rc;
}

static void say_ready(void)
{
	puts("ready");
	fflush(stdout);
}

static void move_to_cpu(void)
{
	cpu_set_t only;

	CPU_ZERO(&only);
	CPU_SET(cpu, &only);
	check(sched_setaffinity(0, sizeof(only), &only), "sched_setaffinity");
}

static void start_thread(void *(*run)(void *))
{
	pthread_t thread;

	check(-pthread_create(&thread, NULL, run, NULL), "pthread_create");
}

static void rest(long ns)
{
	nanosleep(&(struct timespec){ .tv_nsec = ns }, NULL);
}

/* The length varies, so that no load keeps step with the tick. */
PLANTED void planted_rest(void)
{
	check(nanosleep(&(struct timespec){ .tv_nsec = MS + random() % (4 * MS) }, NULL),
	      "nanosleep");
}

PLANTED void planted_burn(void)
{
	struct timespec start, now;

	clock_gettime(CLOCK_MONOTONIC, &start);
	do
		clock_gettime(CLOCK_MONOTONIC, &now);
	while ((now.tv_sec - start.tv_sec) * 1000 * MS + now.tv_nsec - start.tv_nsec < burn_ns);
}

static void burn(void)
{
	move_to_cpu();
	for (say_ready();; planted_rest())
		planted_burn();
}

PLANTED void planted_wake(void)
{
	check(write(pipe_fds[1], "x", 1), "write");
}

static void *keep_waking(void *unused)
{
	prctl(PR_SET_NAME, "planted-waker");
	for (;; rest(10 * MS))
		planted_wake();
	return unused;
}

static void wake(void)
{
	char bytes[64];

	check(pipe(pipe_fds), "pipe");
	start_thread(keep_waking);
	move_to_cpu();
	for (say_ready(); read(pipe_fds[0], bytes, sizeof(bytes)) > 0;)
		planted_burn();
}

static void *spin(void *unused)
{
	prctl(PR_SET_NAME, "planted-spin");
	move_to_cpu();
	for (say_ready();;) {
#ifdef __x86_64__
		__builtin_ia32_pause(); /* an emulator that runs its CPUs in turn passes on here */
#endif
	}
	return unused;
}

static void rivals(void)
{
	start_thread(spin);
	spin(NULL);
}

PLANTED void planted_unmap(char *page)
{
	check(munmap(page, 1), "munmap");
}

static void shootdown(void)
{
	start_thread(spin);
	for (;; rest(MS)) {
		char *page = mmap(NULL, 1, PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_POPULATE,
				  -1, 0);

		check(page == MAP_FAILED ? -1 : 0, "mmap");
		planted_unmap(page);
	}
}

PLANTED void planted_arm(void)
{
	check(timerfd_settime(fd, 0, &(struct itimerspec){ .it_value.tv_nsec = 2 * MS }, NULL),
	      "timerfd_settime");
}

/* It arms the same timer, which is armed anew before it can fire. */
static void *arm_in_vain(void *unused)
{
	prctl(PR_SET_NAME, "planted-decoy");
	for (;; rest(10 * MS)) {
		check(timerfd_settime(fd, 0, &(struct itimerspec){ .it_value.tv_sec = 1000 }, NULL),
		      "timerfd_settime");
		check(write(pipe_fds[1], "x", 1), "write");
	}
	return unused;
}

static void timer(void)
{
	char byte;

	fd = (int)check(timerfd_create(CLOCK_MONOTONIC, 0), "timerfd_create");
	check(pipe(pipe_fds), "pipe");
	move_to_cpu();
	start_thread(arm_in_vain);
	for (say_ready(); read(pipe_fds[0], &byte, 1) == 1;)
		planted_arm();
}

PLANTED void planted_start(void)
{
	check(ioctl(fd, PERF_EVENT_IOC_ENABLE, 0), "ioctl");
}

/* It starts anew now and then, because a tracer can only name an armer that it has seen. */
static void periodic(void)
{
	struct perf_event_attr attr = { .size = sizeof(attr),
					.type = PERF_TYPE_SOFTWARE,
					.config = PERF_COUNT_SW_CPU_CLOCK,
					.sample_period = MS / 2,
					.disabled = 1 };

	move_to_cpu();
	fd = (int)check(syscall(SYS_perf_event_open, &attr, -1, cpu, -1, 0), "perf_event_open");
	for (say_ready();; check(ioctl(fd, PERF_EVENT_IOC_DISABLE, 0), "ioctl")) {
		planted_start();
		rest(250 * MS);
	}
}

/* Reading this file makes each CPU's kworker fold its statistics. It changes no setting. */
PLANTED void planted_queue(void)
{
	char byte;

	check(pread(fd, &byte, 1, 0), "read");
}

static void work(void)
{
	fd = (int)check(open("/proc/sys/vm/stat_refresh", O_RDONLY), "stat_refresh");
	for (say_ready();; rest(5 * MS))
		planted_queue();
}

PLANTED void planted_send(void)
{
	check(send(fd, "x", 1, 0), "send");
}

static void softirq(void)
{
	struct sockaddr_in address = { AF_INET, .sin_addr.s_addr = htonl(INADDR_LOOPBACK) };
	socklen_t size = sizeof(address);
	char byte;

	fd = (int)check(socket(AF_INET, SOCK_DGRAM, 0), "socket");
	check(bind(fd, (struct sockaddr *)&address, size), "bind");
	check(getsockname(fd, (struct sockaddr *)&address, &size), "getsockname");
	check(connect(fd, (struct sockaddr *)&address, size), "connect");
	move_to_cpu();
	for (say_ready();; rest(2 * MS)) {
		planted_send();
		check(recv(fd, &byte, 1, 0), "recv");
	}
}

static void storm(void)
{
	enum {
		TIMERS = 4000
	};
	static int timers[TIMERS];
	struct itimerspec when = { 0 };

	check(setrlimit(RLIMIT_NOFILE, &(struct rlimit){ TIMERS + 96, TIMERS + 96 }), "setrlimit");
	for (int i = 0; i < TIMERS; i++)
		timers[i] = (int)check(timerfd_create(CLOCK_MONOTONIC, 0), "timerfd_create");
	move_to_cpu();
	for (say_ready();;) {
		uint64_t expiries;

		/* Arming them must be over before they expire, even in an emulator. */
		clock_gettime(CLOCK_MONOTONIC, &when.it_value);
		when.it_value.tv_nsec += 20 * burn_ns;
		when.it_value.tv_sec += when.it_value.tv_nsec / (1000 * MS);
		when.it_value.tv_nsec %= 1000 * MS;
		for (int i = 0; i < TIMERS; i++)
			check(timerfd_settime(timers[i], TFD_TIMER_ABSTIME, &when, NULL),
			      "timerfd_settime");
		check(read(timers[TIMERS - 1], &expiries, sizeof(expiries)), "read");
		rest(50 * MS);
	}
}

PLANTED void planted_groups(void)
{
	static gid_t list[65536];
	size_t count = (size_t)(burn_ns < 2 * MS ? burn_ns : 2 * MS) / 32;

	for (size_t i = 0; i < count; i++)
		list[i] = (gid_t)(random() % 1000000);
	check(syscall(SYS_setgroups, count, list), "setgroups");
}

static void groups(void)
{
	move_to_cpu();
	for (say_ready();; rest(50 * MS))
		planted_groups();
}

PLANTED void planted_wake_all(void)
{
	check(write(fd, &(uint64_t){ 1 }, sizeof(uint64_t)), "write");
}

/* Each pair of a poller and a copy of the descriptor is one waiter. */
static void wakeall(void)
{
	enum {
		COPIES = 400
	};
	int copies[COPIES];

	fd = (int)check(eventfd(0, 0), "eventfd");
	for (int i = 0; i < COPIES; i++)
		copies[i] = (int)check(dup(fd), "dup");
	for (long pollers = burn_ns / 4000; pollers > 0; pollers--) {
		int poller = (int)check(epoll_create1(0), "epoll_create1");

		for (int i = 0; i < COPIES; i++)
			check(epoll_ctl(poller, EPOLL_CTL_ADD, copies[i],
					&(struct epoll_event){ EPOLLIN }),
			      "epoll_ctl");
	}
	move_to_cpu();
	for (say_ready();; rest(50 * MS))
		planted_wake_all();
}

int main(int argc, char **argv)
{
	static const struct {
		const char *name;
		void (*run)(void);
	} loads[] = { { "burn", burn },	      { "wake", wake },		{ "shootdown", shootdown },
		      { "timer", timer },     { "periodic", periodic }, { "work", work },
		      { "softirq", softirq }, { "rivals", rivals },	{ "storm", storm },
		      { "groups", groups },   { "wakeall", wakeall } };

	if (argc < 3)
		errx(2, "usage: planted LOAD CPU [MICROSECONDS]");
	cpu = (int)strtol(argv[2], NULL, 10);
	burn_ns = argc > 3 ? strtol(argv[3], NULL, 10) * 1000 : MS;
	prctl(PR_SET_NAME, "planted");
	alarm(150);
	for (size_t i = 0; i < sizeof(loads) / sizeof(loads[0]); i++)
		if (!strcmp(argv[1], loads[i].name))
			loads[i].run();
	errx(2, "no such load");
}
