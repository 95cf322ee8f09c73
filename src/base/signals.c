/* Blocks the signals that end a run, and takes them synchronously. */
#include "base/signals.h"

#include <poll.h>
#include <signal.h>
#include <unistd.h>

#include "base/duration.h"

static sigset_t held;
static bool is_ending, has_come;
static int sent_by_process;

void signals_hold(void)
{
	struct sigaction hangup;

	sigemptyset(&held);
	sigaddset(&held, SIGINT);
	sigaddset(&held, SIGTERM);
	if (sigaction(SIGHUP, NULL, &hangup) == 0 && hangup.sa_handler != SIG_IGN)
		sigaddset(&held, SIGHUP);
	sigprocmask(SIG_BLOCK, &held, NULL);
	signal(SIGPIPE, SIG_IGN);
	signal(SIGXFSZ, SIG_IGN);
	/* If our parent left this ignored, we could not wait for our children. */
	signal(SIGCHLD, SIG_DFL);
}

void signals_release(void)
{
	signal(SIGPIPE, SIG_DFL);
	signal(SIGXFSZ, SIG_DFL);
	sigprocmask(SIG_UNBLOCK, &held, NULL);
}

static bool output_is_closed(void)
{
	struct pollfd out = { .fd = STDOUT_FILENO };

	return poll(&out, 1, 0) > 0 && out.revents & POLLERR;
}

void signals_hold_also(int number)
{
	sigaddset(&held, number);
	sigprocmask(SIG_BLOCK, &held, NULL);
}

int signals_take(uint64_t ns)
{
	struct timespec timeout = timespec_of(ns);
	siginfo_t info;
	int number = sigtimedwait(&held, &info, &timeout);

	sent_by_process = number > 0 && info.si_code != SI_KERNEL ? number : 0;
	has_come |= number > 0;
	return MAX(number, 0);
}

bool signals_have_come(void)
{
	return has_come;
}

bool signals_are_pending(void)
{
	sigset_t pending;

	sigpending(&pending);
	sigandset(&pending, &pending, &held);
	return !sigisemptyset(&pending);
}

int signals_sent(void)
{
	return sent_by_process;
}

static sigset_t set_of(int number)
{
	sigset_t one;

	sigemptyset(&one);
	sigaddset(&one, number);
	return one;
}

void signals_block(int number)
{
	sigset_t one = set_of(number);

	sigprocmask(SIG_BLOCK, &one, NULL);
}

bool signals_poll(int number)
{
	sigset_t one = set_of(number);

	return sigtimedwait(&one, NULL, &(struct timespec){ 0 }) == number;
}

bool signals_wait(uint64_t ns)
{
	if (!is_ending)
		is_ending = has_come || output_is_closed() || signals_take(ns);
	return is_ending;
}
