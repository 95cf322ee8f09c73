/*
 * A simulated clock for code that has threads. The linker sends the calls below here. Threads
 * become coroutines that take turns whenever one waits, and when all wait, the clock jumps to the
 * next deadline. So a day passes in a moment, and a seed gives the same run every time.
 */
#pragma once

#include <pthread.h>
#include <ucontext.h>

#include "unit.h"

#define TASK_LIMIT 16
#define TASK_STACK_BYTES (256U << 10)

static struct task {
	ucontext_t context;
	void *(*run)(void *context);
	void *argument;
	bool is_used, has_ended;
	const void *awaited; /* a condition or a task */
	uint64_t wake_ns;
} tasks[TASK_LIMIT] = { { .is_used = true } }, *running_task = tasks;
static char task_stacks[TASK_LIMIT][TASK_STACK_BYTES];
static uint64_t simulated_ns = 1000 * NS_PER_S, simulation_seed;

static void wake_tasks(const void *awaited)
{
	FOR_EACH(task, tasks, TASK_LIMIT)
		if (task->awaited == awaited)
			task->wake_ns = simulated_ns;
}

/* Of the tasks that are due first, any may run. */
static void suspend(const void *awaited, uint64_t wake_ns)
{
	struct task *self = running_task, *next = NULL;
	size_t start = random_between(&simulation_seed, 0, TASK_LIMIT - 1);

	self->awaited = awaited;
	self->wake_ns = MAX(wake_ns, simulated_ns);
	for (size_t i = 0; i < TASK_LIMIT; i++) {
		struct task *task = &tasks[(start + i) % TASK_LIMIT];

		if (task->is_used && !task->has_ended && (!next || task->wake_ns < next->wake_ns))
			next = task;
	}
	if (!next || next->wake_ns == UINT64_MAX) {
		fputs("every thread waits for another\n", stderr);
		abort();
	}
	simulated_ns = next->wake_ns;
	next->awaited = NULL;
	running_task = next;
	if (next != self)
		swapcontext(&self->context, &next->context);
}

static void run_task(void)
{
	running_task->run(running_task->argument);
	running_task->has_ended = true;
	wake_tasks(running_task);
	suspend(NULL, UINT64_MAX);
}

static uint64_t ns_of(const struct timespec *time)
{
	return time->tv_sec * NS_PER_S + time->tv_nsec;
}

#define WRAPPED(name, ...)              \
	int __wrap_##name(__VA_ARGS__); \
	int __wrap_##name(__VA_ARGS__)

WRAPPED(clock_gettime, UNUSED clockid_t clock, struct timespec *out)
{
	*out = timespec_of(simulated_ns);
	return 0;
}

WRAPPED(nanosleep, const struct timespec *length, UNUSED struct timespec *left)
{
	suspend(NULL, simulated_ns + ns_of(length));
	return 0;
}

ssize_t __wrap_getrandom(void *out, size_t size, unsigned flags);
ssize_t __wrap_getrandom(void *out, size_t size, UNUSED unsigned flags)
{
	for (size_t i = 0; i < size; i++)
		((uint8_t *)out)[i] = random_between(&simulation_seed, 0, UINT8_MAX);
	return (ssize_t)size;
}

WRAPPED(pthread_create, pthread_t *id, UNUSED const pthread_attr_t *attributes,
	void *(*run)(void *context), void *argument)
{
	for (*id = 1; *id < TASK_LIMIT; ++*id) {
		struct task *task = &tasks[*id];

		if (task->is_used)
			continue;
		*task = (struct task){
			.run = run, .argument = argument, .is_used = true, .wake_ns = simulated_ns
		};
		getcontext(&task->context);
		task->context.uc_stack =
			(stack_t){ .ss_sp = task_stacks[*id], .ss_size = TASK_STACK_BYTES };
		makecontext(&task->context, run_task, 0);
		return 0;
	}
	return EAGAIN;
}

WRAPPED(pthread_setname_np, UNUSED pthread_t id, UNUSED const char *name)
{
	return 0;
}

WRAPPED(pthread_timedjoin_np, pthread_t id, UNUSED void **result, const struct timespec *deadline)
{
	if (!tasks[id].has_ended)
		suspend(&tasks[id], ns_of(deadline));
	if (!tasks[id].has_ended)
		return ETIMEDOUT;
	tasks[id].is_used = false;
	return 0;
}

WRAPPED(pthread_cond_timedwait, pthread_cond_t *condition, pthread_mutex_t *lock,
	const struct timespec *deadline)
{
	pthread_mutex_unlock(lock);
	suspend(condition, deadline ? ns_of(deadline) : UINT64_MAX);
	pthread_mutex_lock(lock);
	return 0;
}

WRAPPED(pthread_cond_wait, pthread_cond_t *condition, pthread_mutex_t *lock)
{
	return __wrap_pthread_cond_timedwait(condition, lock, NULL);
}

WRAPPED(pthread_cond_signal, pthread_cond_t *condition)
{
	wake_tasks(condition);
	return 0;
}

WRAPPED(pthread_cond_broadcast, pthread_cond_t *condition)
{
	wake_tasks(condition);
	return 0;
}
