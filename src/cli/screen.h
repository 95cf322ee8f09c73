/* Runs the live screen on the terminal, and restores the terminal on every exit but SIGKILL. */
#pragma once

#include "view/top.h"

/* Fails if the terminal cannot show the screen. It changes nothing. */
int screen_check(struct error *err);
int screen_open(struct error *err);
/* Never blocks. If the terminal has not taken the last frame yet, screen_wait draws later. */
void screen_draw(struct top *top);
/* Waits for up to `ns`, and handles keys. Returns false if the user quits or the terminal is gone.
 */
bool screen_wait(struct top *top, uint64_t ns);
/* Does nothing if the screen is not open. */
void screen_close(void);
