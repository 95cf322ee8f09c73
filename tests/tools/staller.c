/*
 * A program that stalls in known ways, and times that itself.
 *
 * usage: staller CPU OTHER_CPU FOLDER PLANT...
 *
 * Each plant has a victim thread of its name on CPU, and most have helpers on OTHER_CPU. It prints
 * "ready" once they all wait. For each line on standard input, it then runs the plants in turn, and
 * prints "PLANT NANOSECONDS" for each. FOLDER must be on a disk.
 */
#include <fcntl.h>
#include <linux/futex.h>
#include <pthread.h>
#include <sched.h>
#include <semaphore.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#define MS 1000000ULL
#define MIB (1UL << 20)
#define PAGE 4096
/* The stacks must show these functions. */
#define NAMED __attribute__((noinline, used))

static int cpu, other_cpu;
static const char *folder;

static void check(bool holds, const char *what)
{
	if (holds)
		return;
	perror(what);
	exit(1);
}

static uint64_t now_ns(void)
{
	struct timespec now;

	clock_gettime(CLOCK_MONOTONIC, &now);
	return now.tv_sec * 1000 * MS + now.tv_nsec;
}

/* Spins, and returns the longest time between two reads of the clock. */
static uint64_t spin(uint64_t ns)
{
	uint64_t last = now_ns(), end = last + ns, longest = 0;

	while (last < end) {
		uint64_t now = now_ns();

		longest = now - last > longest ? now - last : longest;
		last = now;
	}
	return longest;
}

static void become(const char *name, int on_cpu, int realtime)
{
	cpu_set_t cpus;

	CPU_ZERO(&cpus);
	CPU_SET(on_cpu, &cpus);
	check(sched_setaffinity(0, sizeof(cpus), &cpus) == 0, "sched_setaffinity");
	if (realtime)
		check(sched_setscheduler(0, SCHED_FIFO, &(struct sched_param){ realtime }) == 0,
		      "sched_setscheduler");
	prctl(PR_SET_NAME, name);
}

/* A thread that does one job each time that it is told to. */
struct worker {
	const char *name;
	void (*job)(void);
	bool is_beside_victim;
	int realtime;
	sem_t start, done;
};

static void *work(void *context)
{
	struct worker *worker = context;

	become(worker->name, worker->is_beside_victim ? cpu : other_cpu, worker->realtime);
	for (;;) {
		sem_post(&worker->done);
		sem_wait(&worker->start);
		worker->job();
	}
	return NULL;
}

static void hire(struct worker *worker)
{
	pthread_t thread;

	sem_init(&worker->start, 0, 0);
	sem_init(&worker->done, 0, 0);
	check(pthread_create(&thread, NULL, work, worker) == 0, "pthread_create");
	sem_wait(&worker->done);
}

static void *map(size_t size, int flags)
{
	void *memory = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | flags,
			    -1, 0);

	check(memory != MAP_FAILED, "mmap");
	return memory;
}

static int open_file(const char *name)
{
	char path[4096];

	snprintf(path, sizeof(path), "%s/%s", folder, name);

	int fd = open(path, O_RDWR | O_CREAT, 0600);
	check(fd >= 0, path);
	return fd;
}

static void fill_file(int fd, size_t size)
{
	static char block[MIB] = { 1 };

	for (size_t at = 0; at < size; at += sizeof(block))
		check(pwrite(fd, block, sizeof(block), (off_t)at) == sizeof(block), "pwrite");
}

#define TIMED(statement)                    \
	({                                  \
		uint64_t start_ = now_ns(); \
		statement;                  \
		now_ns() - start_;          \
	})

/* Locks */

static pthread_mutex_t first_lock = PTHREAD_MUTEX_INITIALIZER,
		       second_lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_mutex_t pi_lock;
static pthread_rwlock_t shared_lock = PTHREAD_RWLOCK_INITIALIZER;
static sem_t is_held, is_second_held;

static NAMED void hold_first(void)
{
	pthread_mutex_lock(&first_lock);
	sem_post(&is_held);
	spin(60 * MS);
	pthread_mutex_unlock(&first_lock);
}

static NAMED uint64_t take_lock(pthread_mutex_t *lock)
{
	uint64_t ns = TIMED(pthread_mutex_lock(lock));

	pthread_mutex_unlock(lock);
	return ns;
}

static NAMED void hold_second(void)
{
	pthread_mutex_lock(&second_lock);
	sem_post(&is_second_held);
	spin(80 * MS);
	pthread_mutex_unlock(&second_lock);
}

static NAMED void hold_both(void)
{
	sem_wait(&is_second_held);
	pthread_mutex_lock(&first_lock);
	sem_post(&is_held);
	take_lock(&second_lock);
	pthread_mutex_unlock(&first_lock);
}

static NAMED void hold_briefly(void)
{
	pthread_mutex_lock(&first_lock);
	sem_post(&is_held);
	pthread_mutex_unlock(&first_lock);
}

static NAMED void hold_pi(void)
{
	pthread_mutex_lock(&pi_lock);
	sem_post(&is_held);
	usleep(60000);
	pthread_mutex_unlock(&pi_lock);
}

static NAMED void hold_shared(void)
{
	pthread_rwlock_wrlock(&shared_lock);
	sem_post(&is_held);
	spin(60 * MS);
	pthread_rwlock_unlock(&shared_lock);
}

static NAMED void burn(void)
{
	spin(60 * MS);
}

static struct worker holder = { "holder", hold_first }, root = { "root", hold_second };
static struct worker middle = { "middle", hold_both }, low = { "low", hold_briefly, true };
static struct worker medium = { "medium", burn, true, 10 }, sleeper = { "sleeper", hold_pi };
static struct worker writer = { "writer", hold_shared };

static uint64_t plant_mutex(void)
{
	sem_wait(&is_held);
	return take_lock(&first_lock);
}

static uint64_t plant_inversion(void)
{
	sem_post(&low.start);
	sem_wait(&is_held);
	sem_post(&medium.start);
	return take_lock(&first_lock);
}

static void prepare_pi(void)
{
	pthread_mutexattr_t attributes;

	pthread_mutexattr_init(&attributes);
	pthread_mutexattr_setprotocol(&attributes, PTHREAD_PRIO_INHERIT);
	pthread_mutex_init(&pi_lock, &attributes);
}

static uint64_t plant_pi(void)
{
	sem_wait(&is_held);
	return take_lock(&pi_lock);
}

static uint64_t plant_rwlock(void)
{
	sem_wait(&is_held);

	uint64_t ns = TIMED(pthread_rwlock_rdlock(&shared_lock));
	pthread_rwlock_unlock(&shared_lock);
	return ns;
}

static void *wait_for_ever(void *lock)
{
	become("stuck", cpu, 0);
	take_lock(lock);
	return NULL;
}

/* The wait begins before "ready", and never ends. */
static void prepare_deadlock(void)
{
	static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
	pthread_t thread;

	pthread_mutex_lock(&lock);
	pthread_create(&thread, NULL, wait_for_ever, &lock);
	while (__atomic_load_n(&lock.__data.__lock, __ATOMIC_RELAXED) != 2)
		usleep(1000);
}

/* Memory */

/* An emulated guest is slow and small, and sets STALLER_SMALL. */
#define SIZE(mib) ((mib)*MIB / (getenv("STALLER_SMALL") ? 8 : 1))
#define FAULTED_BYTES SIZE(128)
#define FILE_BYTES SIZE(8)
#define UNMAPPED_BYTES SIZE(1024)

static char *fresh, *file_pages, *populated;
static atomic_bool is_populating;

static NAMED uint64_t touch_pages(volatile char *memory, size_t size, bool writes)
{
	uint64_t start = now_ns();

	for (size_t at = 0; at < size; at += PAGE)
		if (writes)
			memory[at] = 1;
		else
			(void)memory[at];
	return now_ns() - start;
}

static void prepare_faults(void)
{
	fresh = map(FAULTED_BYTES, 0);
}

static uint64_t plant_faults(void)
{
	return touch_pages(fresh, FAULTED_BYTES, true);
}

static void prepare_major(void)
{
	int fd = open_file("cold");

	fill_file(fd, FILE_BYTES);
	fsync(fd);
	posix_fadvise(fd, 0, 0, POSIX_FADV_DONTNEED);
	file_pages = mmap(NULL, FILE_BYTES, PROT_READ, MAP_SHARED, fd, 0);
	check(file_pages != MAP_FAILED, "mmap");
	madvise(file_pages, FILE_BYTES, MADV_RANDOM);
}

static uint64_t plant_major(void)
{
	return touch_pages(file_pages, FILE_BYTES, false);
}

static void prepare_munmap(void)
{
	populated = map(UNMAPPED_BYTES, MAP_POPULATE);
}

static NAMED uint64_t plant_munmap(void)
{
	return TIMED(munmap(populated, UNMAPPED_BYTES));
}

static char *to_populate;

static void prepare_mmap_lock(void)
{
	to_populate = map(2 * FAULTED_BYTES, 0);
}

static NAMED void populate(void)
{
	is_populating = true;
	madvise(to_populate, 2 * FAULTED_BYTES, MADV_POPULATE_WRITE);
}

static struct worker populator = { "populator", populate };

static NAMED uint64_t plant_mmap_lock(void)
{
	/* It must not ask the kernel how far the other is, as that needs the lock too. */
	while (!is_populating)
		usleep(100);
	usleep(2000);
	return TIMED(map(PAGE, 0));
}

/* The caller has put us in a memory cgroup, and names its limit's file in STALLER_LIMIT. */
static void prepare_reclaim(void)
{
	int fd = open_file("cache");

	fill_file(fd, FAULTED_BYTES);
	fsync(fd);
}

/* Lowering the limit makes the writer reclaim the difference at once. */
static NAMED uint64_t plant_reclaim(void)
{
	int fd = open(getenv("STALLER_LIMIT") ?: "", O_WRONLY);

	check(fd >= 0, "STALLER_LIMIT");

	uint64_t ns = TIMED(check(write(fd, "4M", 2) == 2, "the limit"));
	close(fd);
	return ns;
}

/* I/O and the CPU */

static int dirty_fd;

static void prepare_fsync(void)
{
	dirty_fd = open_file("dirty");
	/* An emulated guest would spend most of a large fsync on its CPU. */
	fill_file(dirty_fd, getenv("STALLER_SMALL") ? MIB : FAULTED_BYTES);
}

static NAMED uint64_t plant_fsync(void)
{
	return TIMED(fsync(dirty_fd));
}

/* The caller has put us in a cgroup with a quota. */
static uint64_t plant_quota(void)
{
	return spin(400 * MS);
}

static int burst_pipe[2];
static atomic_bool is_ticking;

/* The burster is a grandchild whose parent has exited, so it is no part of this program. */
static void prepare_burst(void)
{
	char byte;

	check(pipe(burst_pipe) == 0, "pipe");
	if (fork() > 0) {
		wait(NULL);
		return;
	}
	if (fork() > 0)
		_exit(0);
	close(burst_pipe[1]);
	close(STDOUT_FILENO);
	close(STDERR_FILENO);
	become("burster", cpu, 10);
	while (read(burst_pipe[0], &byte, 1) == 1) {
		usleep(5000);
		burn();
	}
	_exit(0);
}

static void tick(void)
{
	is_ticking = true;
	while (is_ticking)
		usleep(1000);
}

static struct worker ticker = { "ticker", tick, true, 80 };

static uint64_t plant_burst(void)
{
	while (!is_ticking)
		usleep(100);
	check(write(burst_pipe[1], "", 1) == 1, "write");

	uint64_t ns = spin(200 * MS);
	is_ticking = false;
	return ns;
}

/* These two are no stalls, however long they take. */

static uint64_t plant_short_calls(void)
{
	int zero = open("/dev/zero", O_RDONLY);
	char block[16384];
	uint64_t end = now_ns() + 500 * MS, longest = 0;

	while (now_ns() < end) {
		uint64_t ns = TIMED(check(read(zero, block, sizeof(block)) > 0, "read"));

		longest = ns > longest ? ns : longest;
	}
	return longest;
}

#define POOL_KINDS 5

static pthread_mutex_t pool_lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t pool_condition = PTHREAD_COND_INITIALIZER;
static sem_t pool_semaphore;
static int pool_pipes[2][2];
static uint32_t pool_futex;

static void *serve(void *kind)
{
	int poller = epoll_create1(0);
	struct epoll_event event = { EPOLLIN | EPOLLET };
	char byte;

	epoll_ctl(poller, EPOLL_CTL_ADD, pool_pipes[1][0], &event);
	for (;;)
		switch (*(int *)kind) {
		case 0:
			pthread_mutex_lock(&pool_lock);
			pthread_cond_wait(&pool_condition, &pool_lock);
			pthread_mutex_unlock(&pool_lock);
			break;
		case 1:
			sem_wait(&pool_semaphore);
			break;
		case 2:
			check(read(pool_pipes[0][0], &byte, 1) == 1, "read");
			break;
		case 3:
			epoll_wait(poller, &event, 1, -1);
			break;
		default:
			syscall(SYS_futex, &pool_futex, FUTEX_WAIT_PRIVATE, 0, NULL, NULL, 0);
		}
	return NULL;
}

static void prepare_pool(void)
{
	static int kinds[POOL_KINDS] = { 0, 1, 2, 3, 4 };
	pthread_t thread;

	sem_init(&pool_semaphore, 0, 0);
	check(pipe(pool_pipes[0]) == 0 && pipe(pool_pipes[1]) == 0, "pipe");
	for (int i = 0; i < 2 * POOL_KINDS; i++)
		pthread_create(&thread, NULL, serve, &kinds[i % POOL_KINDS]);
}

static uint64_t plant_pool(void)
{
	for (int round = 0; round < 3; round++) {
		pthread_cond_signal(&pool_condition);
		sem_post(&pool_semaphore);
		check(write(pool_pipes[0][1], "", 1) + write(pool_pipes[1][1], "", 1) == 2,
		      "write");
		syscall(SYS_futex, &pool_futex, FUTEX_WAKE_PRIVATE, 1, NULL, NULL, 0);
		usleep(300000);
	}
	return 0;
}

/* STALLER_CROWD threads share a CPU. They are woken 200 at a time, and so wait for each other. */

#define CROWD_ROUNDS 20

static sem_t *crowd_turns;
static long crowd_size;

static void *take_turns(void *turn)
{
	for (;;) {
		sem_wait(turn);
		spin(5000);
	}
	return NULL;
}

static void prepare_crowd(void)
{
	pthread_attr_t attributes;
	pthread_t thread;

	crowd_size = strtol(getenv("STALLER_CROWD") ?: "1000", NULL, 10);
	crowd_turns = map(crowd_size * sizeof(*crowd_turns), 0);
	pthread_attr_init(&attributes);
	pthread_attr_setstacksize(&attributes, 65536);
	for (long i = 0; i < crowd_size; i++) {
		sem_init(&crowd_turns[i], 0, 0);
		check(pthread_create(&thread, &attributes, take_turns, &crowd_turns[i]) == 0,
		      "pthread_create");
	}
}

/* Its figure is the number of wake-ups. */
static uint64_t plant_crowd(void)
{
	for (long i = 0; i < CROWD_ROUNDS * crowd_size; i++) {
		sem_post(&crowd_turns[i % crowd_size]);
		if (i % 200 == 199)
			usleep(10000);
	}
	return CROWD_ROUNDS * crowd_size;
}

static uint64_t plant_nothing(void)
{
	return 0;
}

static struct plant {
	const char *name;
	uint64_t (*run)(void);
	void (*prepare)(void);
	struct worker *helpers[2];
	int realtime;
	bool starts_helpers; /* itself */
	struct worker victim;
} plants[] = {
	{ "mutex", plant_mutex, NULL, { &holder } },
	{ "chain", plant_mutex, NULL, { &root, &middle } },
	{ "inversion", plant_inversion, NULL, { &low, &medium }, 80, true },
	{ "pi", plant_pi, prepare_pi, { &sleeper }, 80 },
	{ "rwlock", plant_rwlock, NULL, { &writer } },
	{ "deadlock", plant_nothing, prepare_deadlock },
	{ "faults", plant_faults, prepare_faults },
	{ "major", plant_major, prepare_major },
	{ "fsync", plant_fsync, prepare_fsync },
	{ "munmap", plant_munmap, prepare_munmap },
	{ "mmap_lock", plant_mmap_lock, prepare_mmap_lock, { &populator } },
	{ "reclaim", plant_reclaim, prepare_reclaim },
	{ "quota", plant_quota },
	{ "burst", plant_burst, prepare_burst, { &ticker } },
	{ "short_calls", plant_short_calls },
	{ "crowd", plant_crowd, prepare_crowd },
	{ "pool", plant_pool, prepare_pool },
};

static struct plant *current;
static uint64_t measured_ns;

static void run_current(void)
{
	measured_ns = current->run();
}

static struct plant *find_plant(const char *name)
{
	for (size_t i = 0; i < sizeof(plants) / sizeof(*plants); i++)
		if (strcmp(plants[i].name, name) == 0)
			return &plants[i];
	fprintf(stderr, "there is no plant %s\n", name);
	exit(1);
}

static void prepare(struct plant *plant)
{
	if (plant->prepare)
		plant->prepare();
	for (int i = 0; i < 2 && plant->helpers[i]; i++)
		hire(plant->helpers[i]);
	plant->victim = (struct worker){ plant->name, run_current, true, plant->realtime };
	hire(&plant->victim);
}

static void run(struct plant *plant)
{
	current = plant;
	sem_post(&plant->victim.start);
	for (int i = 0; i < 2 && plant->helpers[i] && !plant->starts_helpers; i++)
		sem_post(&plant->helpers[i]->start);
	sem_wait(&plant->victim.done);
	for (int i = 0; i < 2 && plant->helpers[i]; i++)
		sem_wait(&plant->helpers[i]->done);
	printf("%s %ju\n", plant->name, (uintmax_t)measured_ns);
}

int main(int argc, char **argv)
{
	char line[64];

	if (argc < 5) {
		fputs("usage: staller CPU OTHER_CPU FOLDER PLANT...\n", stderr);
		return 1;
	}
	cpu = (int)strtol(argv[1], NULL, 10);
	other_cpu = (int)strtol(argv[2], NULL, 10);
	folder = argv[3];
	setlinebuf(stdout);
	prctl(PR_SET_THP_DISABLE, 1, 0, 0, 0);
	sem_init(&is_held, 0, 0);
	sem_init(&is_second_held, 0, 0);
	become("staller", other_cpu, 0);
	for (int i = 4; i < argc; i++)
		prepare(find_plant(argv[i]));
	puts("ready");
	while (fgets(line, sizeof(line), stdin))
		for (int i = 4; i < argc; i++)
			run(find_plant(argv[i]));
	return 0;
}
