/*
 * The live screen on ncurses. ncurses blocks on a terminal that is stopped with Ctrl-S, which would
 * stall the measurement. So it draws into a file in memory, whose bytes go to the queue of standard
 * output, and this file handles the terminal's modes and size itself.
 */

#include "cli/screen.h"

#include <curses.h>
#include <locale.h>
#include <poll.h>
#include <signal.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <term.h>
#include <termios.h>
#include <unistd.h>

#include "base/output.h"

#define LEAVE_TIMEOUT_MS 200
#define KEYS_PER_WAIT 256

/* There is one terminal, and the signal handlers need its state. */
static SCREEN *screen;
static FILE *drawing;
static struct termios modes_before;
static bool is_stale; /* a frame was skipped */
static volatile sig_atomic_t is_asked_to_suspend;

int screen_check(struct error *err)
{
	int found;

	if (!isatty(STDIN_FILENO) || !isatty(STDOUT_FILENO))
		return error_set(err, ENOTTY,
				 "top needs a terminal; for a report, use why --passive");
	if (setupterm(NULL, STDOUT_FILENO, &found) == ERR)
		return error_set(err, ENOTTY,
				 "the terminal type '%.40s' is not known here; try TERM=xterm",
				 getenv("TERM") ?: "");

	bool can_move = tigetstr("cup") != NULL;
	del_curterm(cur_term);
	if (!can_move)
		return error_set(err, ENOTTY, "this terminal (TERM=%.40s) cannot move its cursor",
				 getenv("TERM"));
	return 0;
}

/* Restarts a stopped terminal, for the last bytes that restore the cursor and the shell's screen.
 */
static void undo_ctrl_s(void)
{
	tcflow(STDOUT_FILENO, TCOOFF);
	tcflow(STDOUT_FILENO, TCOON);
}

/* NOLINTBEGIN(*-signal-handler,cert-sig30-c): the program is ending, and ncurses does the same. */
static void restore_and_die(int number)
{
	struct pollfd terminal = { STDOUT_FILENO, POLLOUT };
	char bytes[256];

	if (screen) {
		off_t start = lseek(fileno(drawing), 0, SEEK_CUR);

		tcsetattr(STDOUT_FILENO, TCSANOW, &modes_before);
		endwin();
		undo_ctrl_s();

		ssize_t length = pread(fileno(drawing), bytes, sizeof(bytes), start);
		if (length > 0 && poll(&terminal, 1, LEAVE_TIMEOUT_MS) > 0)
			buf_write_fd(&(struct buf){ .data = bytes, .length = length }, terminal.fd);
	}
	signal(number, SIG_DFL);
	raise(number);
}
/* NOLINTEND(*-signal-handler,cert-sig30-c) */

/* This also handles SIGWINCH, so that ncurses installs no handler of its own. */
static void note_signal(int number)
{
	if (number == SIGTSTP)
		is_asked_to_suspend = true;
}

static void send_drawing(void)
{
	AUTO_BUF struct buf bytes = { 0 };
	int fd = fileno(drawing);

	fflush(drawing);
	if (lseek(fd, 0, SEEK_CUR) <= 0)
		return;
	lseek(fd, 0, SEEK_SET);
	buf_read_fd(&bytes, fd, SIZE_MAX);
	if (ftruncate(fd, 0) == 0)
		lseek(fd, 0, SEEK_SET);
	output_write_transient(output_standard(STDOUT_FILENO), &bytes);
}

/* Returns true if the size has changed. */
static bool follow_size(void)
{
	struct winsize size;

	if (ioctl(STDOUT_FILENO, TIOCGWINSZ, &size) < 0 || !size.ws_row || !size.ws_col ||
	    !is_term_resized(size.ws_row, size.ws_col))
		return false;
	resizeterm(size.ws_row, size.ws_col);
	return true;
}

/* This uses TCSANOW, because the usual TCSADRAIN blocks on a stopped terminal. */
static void take_keys_at_once(void)
{
	struct termios modes = modes_before;

	modes.c_lflag &= ~(ICANON | ECHO | ECHONL);
	modes.c_iflag &= ~(ICRNL | INLCR | IGNCR);
	modes.c_oflag &= ~ONLCR;
	modes.c_cc[VMIN] = 1;
	modes.c_cc[VTIME] = 0;
	tcsetattr(STDOUT_FILENO, TCSANOW, &modes);
}

static int enter(struct error *err)
{
	AUTO_CLOSE int fd = memfd_create("screen", MFD_CLOEXEC);

	if (fd < 0 || tcgetattr(STDOUT_FILENO, &modes_before) < 0 || !(drawing = fdopen(fd, "w")))
		return error_system(err, errno, "cannot use this terminal");
	MOVE_FD(fd);
	screen = newterm(NULL, drawing, stdin);
	if (!screen) {
		fclose(MOVE(drawing));
		return error_set(err, ENOTTY, "cannot use this terminal");
	}
	take_keys_at_once();
	cbreak();
	noecho();
	keypad(stdscr, true);
	nodelay(stdscr, true);
	set_escdelay(25);
	follow_size();
	curs_set(0);
	return 0;
}

int screen_open(struct error *err)
{
	static const int fatal[] = { SIGQUIT, SIGILL,  SIGABRT, SIGBUS,	 SIGFPE, SIGSEGV,
				     SIGUSR1, SIGUSR2, SIGALRM, SIGXCPU, SIGSYS, SIGTRAP };

	setlocale(LC_CTYPE, "");
	FOR_EACH(number, fatal, ARRAY_SIZE(fatal))
		if (signal(*number, restore_and_die) == SIG_IGN)
			signal(*number, SIG_IGN);
	signal(SIGWINCH, note_signal);
	if (signal(SIGTSTP, note_signal) == SIG_IGN)
		signal(SIGTSTP, SIG_IGN);
	return enter(err);
}

/* Handles Ctrl-Z. Returns false if the screen cannot be opened again afterwards. */
static bool suspend(void)
{
	struct error ignored;

	is_asked_to_suspend = false;
	screen_close();
	signal(SIGTSTP, SIG_DFL);
	raise(SIGTSTP);
	signal(SIGTSTP, note_signal);
	is_stale = true;
	return enter(&ignored) == 0;
}

static int attributes_of(const struct top_frame *frame, int row)
{
	if (row == frame->selected)
		return A_REVERSE;
	return row == 0 || row == frame->heading ? A_BOLD : A_NORMAL;
}

void screen_draw(struct top *top)
{
	struct top_frame frame = { COLS, LINES };

	is_stale = !output_is_idle(output_standard(STDOUT_FILENO));
	if (is_stale)
		return;
	top_draw(top, &frame);
	erase();

	char *rest = frame.page.text.data;
	for (int row = 0; row < LINES && rest; row++) {
		attrset(attributes_of(&frame, row));
		mvaddstr(row, 0, strsep(&rest, "\n"));
	}
	attrset(A_NORMAL);
	refresh();
	send_drawing();
	page_free(&frame.page);
}

static int translate(int key)
{
	static const int keys[][2] = {
		{ KEY_UP, TOP_UP },	  { KEY_DOWN, TOP_DOWN },     { KEY_LEFT, TOP_LEFT },
		{ KEY_RIGHT, TOP_RIGHT }, { KEY_PPAGE, TOP_PAGE_UP }, { KEY_NPAGE, TOP_PAGE_DOWN },
		{ KEY_HOME, TOP_HOME },	  { KEY_END, TOP_END },	      { KEY_ENTER, '\n' },
		{ '\r', '\n' },
	};

	for (size_t i = 0; i < ARRAY_SIZE(keys); i++)
		if (keys[i][0] == key)
			return keys[i][1];
	return key;
}

bool screen_wait(struct top *top, uint64_t ns)
{
	struct pollfd input = { STDIN_FILENO, POLLIN };
	struct timespec timeout = timespec_of(ns);

	if (ppoll(&input, 1, &timeout, NULL) > 0 && input.revents & (POLLHUP | POLLERR))
		return false;
	if (is_asked_to_suspend && !suspend())
		return false;
	is_stale |= follow_size();
	/* The limit keeps a flood of input from holding up the measurement. */
	for (int i = 0; i < KEYS_PER_WAIT; i++) {
		int key = getch();

		if (key == ERR)
			break;
		if (key != KEY_RESIZE && !top_take_key(top, translate(key)))
			return false;
		is_stale = true;
	}
	if (is_stale)
		screen_draw(top);
	return true;
}

void screen_close(void)
{
	if (screen) {
		endwin();
		send_drawing();
		if (!output_catch_up(LEAVE_TIMEOUT_MS * NS_PER_MS)) {
			undo_ctrl_s();
			output_catch_up(LEAVE_TIMEOUT_MS * NS_PER_MS);
		}
		tcsetattr(STDOUT_FILENO, TCSANOW, &modes_before);
		delscreen(MOVE(screen));
	}
	if (drawing)
		fclose(MOVE(drawing));
}
