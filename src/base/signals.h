/* What asks a run to end: SIGINT, SIGTERM, SIGHUP, or the reader of our output going away. */
#pragma once

#include "base/util.h"

/*
 * Blocks those signals until signals_wait takes them, so that none can cut a set-up or a clean-up
 * short. SIGHUP stays ignored under nohup. A write to a closed pipe fails with EPIPE.
 */
void signals_hold(void);
/* In a child about to exec: undoes signals_hold. */
void signals_release(void);

/* Sleeps for up to `ns`. True if the run should end; once true, it stays so without sleeping. */
bool signals_wait(uint64_t ns);
/* Whether any of the held signals has been taken so far. */
bool signals_have_come(void);
/* Whether a held signal is pending. It stays pending, so it can be passed on to a child. */
bool signals_are_pending(void);

/*
 * The signal that was last taken, if a process sent it. 0 if the terminal did, because then our
 * children have received it too.
 */
int signals_sent(void);
/* For a signal that does not end the run: signals_block holds it, and signals_poll takes it. */
void signals_block(int number);
bool signals_poll(int number);

/* Holds one more signal, even an ignored one, for a command that gives it its own meaning. */
void signals_hold_also(int number);
/* Sleeps for up to `ns`. Returns the held signal that came, or 0. */
int signals_take(uint64_t ns);
