/* Replaces screen.c in a build without ncurses. */

#include "base/library.h"
#include "cli/screen.h"

int screen_check(struct error *err)
{
	return library_left_out(err, "the live screen", "ncurses");
}

int screen_open(struct error *err)
{
	return screen_check(err);
}

void screen_draw(UNUSED struct top *top)
{
}

bool screen_wait(UNUSED struct top *top, UNUSED uint64_t ns)
{
	return false;
}

void screen_close(void)
{
}
