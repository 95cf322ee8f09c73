/* The table of stacks on a made-up kernel: which frames it keeps, its ids, and its limits. */
#include <fcntl.h>
#include <inttypes.h>
#include <unistd.h>

#include "base/kfile.h"
#include "trace/stacks/store.h"
#include "trace/stacks/table.h"
#include "unit.h"

#define TEXT_START UINT64_C(0xffffffff81000000)
#define FUNCTION_SIZE 0x100
#define PATIENCE_NS (60 * NS_PER_S)

static const char *const functions[] = {
	"first",
	"second",
	"bpf_trace_run4",
	"__traceiter_sched_switch",
	"__schedule",
	"preempt_schedule_irq",
	"irqentry_exit",
	"__sysvec_apic_timer_interrupt",
	"sysvec_apic_timer_interrupt",
	"asm_sysvec_apic_timer_interrupt",
	"common_interrupt",
	"asm_common_interrupt",
	"asm_exc_page_fault",
	"el1_interrupt",
	"el1h_64_irq_handler",
	"el1h_64_irq",
	"handle_softirqs",
	"try_to_wake_up",
	"task_work_run",
};

static struct tree tree;
static struct stack_table *table;

static void put_symbols(bool is_hidden)
{
	AUTO_BUF struct buf text = { 0 };
	uint64_t address = TEXT_START, mask = is_hidden ? 0 : UINT64_MAX;

	buf_printf(&text, "%016lx T _stext\n", address & mask);
	FOR_EACH(name, functions, ARRAY_SIZE(functions)) {
		buf_printf(&text, "%016lx t %s\n", address & mask, *name);
		address += FUNCTION_SIZE;
	}
	buf_printf(&text, "%016lx T _etext\n", address & mask);
	buf_printf(&text, "%016lx t last_in_module\t[module]", UINT64_C(0xffffffffc0000000) & mask);
	tree_put(&tree, "/proc/kallsyms", buf_str(&text));
}

static int start(UNUSED void **state)
{
	static struct host host;
	struct error err;

	tree = tree_new();
	host.root = tree.root;
	put_symbols(false);
	return stack_table_open(&host, &(struct task_view){ .root = tree.root }, &table, &err);
}

static int stop(UNUSED void **state)
{
	stack_table_close(table);
	tree_remove(&tree);
	return 0;
}

/* A name that the kernel lacks stands for a BPF program, which lies behind a module. */
static uint64_t address_in(const char *name)
{
	for (size_t i = 0; i < ARRAY_SIZE(functions); i++)
		if (str_equal(functions[i], name))
			return TEXT_START + i * FUNCTION_SIZE + 8;
	return UINT64_C(0xffffffffc0002000);
}

static uint32_t add(const uint64_t *addresses, size_t count, bool is_of_interrupted)
{
	return stack_table_add(table, &(struct stack_table_sample){
					      .kernel = addresses,
					      .kernel_count = count,
					      .is_of_interrupted = is_of_interrupted,
				      });
}

static void assert_frames(uint32_t id, const char *expected)
{
	AUTO_BUF struct buf text = { 0 };
	struct frames frames;

	stack_table_settle(table, PATIENCE_NS);
	assert_int_equal(stack_table_frames(table, id, &frames), 0);
	assert_int_equal(frames.kernel_count, frames.count);
	FOR_EACH(entry, frames.entries, frames.count)
		buf_printf(&text, "%s%s", text.length ? " " : "", entry->name);
	frames_free(&frames);
	assert_string_equal(buf_str(&text), expected);
}

static void assert_kept(const char *stack, bool is_of_interrupted, const char *expected)
{
	AUTO_FREE char *words = strdup(stack);
	uint64_t addresses[STACK_TABLE_KERNEL_DEPTH];
	size_t count = 0;

	for (char *rest = words, *name; (name = strsep(&rest, " "));)
		addresses[count++] = address_in(name);
	assert_frames(add(addresses, count, is_of_interrupted), expected);
}

#define TICK                                                         \
	"__sysvec_apic_timer_interrupt sysvec_apic_timer_interrupt " \
	"asm_sysvec_apic_timer_interrupt"
#define DEVICE "common_interrupt asm_common_interrupt"

TEST(tracing_is_stripped)
{
	assert_kept("program bpf_trace_run4 __traceiter_sched_switch __schedule first", false,
		    "__schedule first");
	assert_kept("first program second", false, "first [unknown] second");
}

TEST(a_tick_shows_what_it_interrupted)
{
	assert_kept("program bpf_trace_run4 " TICK " first second", true, "first second");
	assert_kept("first el1_interrupt el1h_64_irq_handler el1h_64_irq second", true, "second");
	assert_kept(TICK, true, "");
	assert_kept(TICK " handle_softirqs " DEVICE " first", true, "handle_softirqs " DEVICE);
}

TEST(an_interrupt_does_not_blame_the_thread_below)
{
	assert_kept("try_to_wake_up " DEVICE " first", false, "try_to_wake_up " DEVICE);
	assert_kept("first el1h_64_irq_handler el1h_64_irq second", false,
		    "first el1h_64_irq_handler el1h_64_irq");
}

TEST(a_thread_keeps_what_it_does_for_itself)
{
	assert_kept("__schedule preempt_schedule_irq irqentry_exit " DEVICE " first", false,
		    "first");
	assert_kept("try_to_wake_up asm_exc_page_fault first", false,
		    "try_to_wake_up asm_exc_page_fault first");
	assert_kept("task_work_run irqentry_exit " DEVICE " first", false,
		    "task_work_run irqentry_exit " DEVICE " first");
}

TEST(only_a_return_address_belongs_to_the_function_before_it)
{
	const uint64_t second = TEXT_START + FUNCTION_SIZE;
	const uint64_t stack[] = { address_in("asm_common_interrupt"), second, second };

	assert_frames(add(stack, ARRAY_SIZE(stack), true), "second first");
}

TEST(hidden_symbols_are_explained)
{
	assert_string_equal(stack_table_limit_note(table), "");
	put_symbols(true);
	assert_kept("first second", false, "");
	assert_contains(stack_table_limit_note(table), "CAP_SYSLOG");
}

TEST(a_module_that_was_loaded_later_gets_its_names)
{
	const uint64_t address = address_in("program");
	uint32_t first = add(&address, 1, false);

	assert_frames(first, "[unknown]");
	tree_put(&tree, "/proc/kallsyms", "ffffffffc0002000 t in_new_module\t[new]");
	tree_put(&tree, "/proc/modules", "new 4096 0 - Live 0xffffffffc0002000");

	uint32_t unknown = stack_table_keep(table, first), id = unknown;
	for (int i = 0; id == unknown && i < 1000; i++) {
		sleep_ns(50 * NS_PER_MS);
		id = add(&address, 1, false);
		stack_table_settle(table, PATIENCE_NS);
		id = stack_table_keep(table, id);
	}
	assert_frames(id, "in_new_module");
}

/* The table's thread blocks in opening /proc/kallsyms, which is a FIFO, until somebody writes. */
static void make_symbols_hang(char *path, size_t size)
{
	str_format(path, size, "%s/proc/kallsyms", tree.root);
	assert_int_equal(unlink(path), 0);
	assert_int_equal(mkfifo(path, 0600), 0);
}

TEST(a_file_that_hangs_delays_only_the_names)
{
	const uint64_t stacks[] = { address_in("first"), address_in("first") + 1 };
	char path[128];

	make_symbols_hang(path, sizeof(path));

	uint32_t one = add(&stacks[0], 1, false), other = add(&stacks[1], 1, false);
	assert_true(one && other && one != other);
	assert_true(stack_table_is_pending(table, other));
	assert_int_equal(stack_table_keep(table, other), other);
	while (add(stacks, 1, false))
		assert_int_equal(stack_table_skipped(table), 0);
	assert_int_equal(stack_table_skipped(table), 1);
	assert_false(stack_table_is_keep_due(table));
	/* The first wait lets the thread reach the read. In the second, it does no work. */
	stack_table_settle(table, 100 * NS_PER_MS);
	assert_false(stack_table_settle(table, 100 * NS_PER_MS));
	assert_true(stack_table_skipped(table) > 2);
	assert_contains(stack_table_limit_note(table), "too long");

	tree_put(&tree, "/proc/kallsyms", "ffffffff81000000 t first");
	assert_frames(other, "first");
	assert_false(stack_table_is_pending(table, other));
	assert_int_equal(stack_table_skipped(table), 1);
	assert_string_equal(stack_table_limit_note(table), "");
	assert_true(stack_table_is_keep_due(table));
	assert_int_equal(stack_table_keep(table, other), one);
}

#define SECRET 0xa7

static bool holds_secret(uint64_t start, uint64_t end)
{
	AUTO_CLOSE int fd = open("/proc/self/mem", O_RDONLY);
	unsigned char block[1024];
	size_t run = 0;

	for (uint64_t at = start; at < end && pread(fd, block, sizeof(block), (off_t)at) > 0;
	     at += sizeof(block)) {
		bool is_secret = block[0] == SECRET && !memcmp(block, block + 1, sizeof(block) - 1);

		run = is_secret ? run + 1 : 0;
		if (run == 4)
			return true;
	}
	return false;
}

/* Counts the mappings with a copy of the stack, each of which must be left out of both. */
static int count_copies_outside_dumps_and_forks(void)
{
	AUTO_BUF struct buf text = { 0 };
	uint64_t start = 0, end = 0;
	int count = 0;

	assert_int_equal(kfile_read("", &text, "/proc/self/smaps"), 0);
	for (char *rest = text.data, *line; (line = strsep(&rest, "\n"));) {
		if (line[strspn(line, "0123456789abcdef")] == '-')
			sscanf(line, "%" SCNx64 "-%" SCNx64, &start, &end);
		/* The larger mappings are a sanitizer's. */
		if (!str_after(line, "VmFlags:") || !strstr(line, " wr") ||
		    end - start > 32U << 20 || !holds_secret(start, end))
			continue;
		assert_contains(line, " dd");
		assert_contains(line, " dc");
		count++;
	}
	return count;
}

TEST(a_copy_of_a_stack_stays_in_the_process_and_only_until_it_is_named)
{
	static char stack[STACK_TABLE_USER_BYTES];
	const struct stack_table_sample sample = {
		.kernel = &(uint64_t){ TEXT_START },
		.kernel_count = 1,
		.has_user_part = true,
		.user_stack = stack,
		.user_stack_size = sizeof(stack),
	};
	char path[128];

	make_symbols_hang(path, sizeof(path));
	memset(stack, SECRET, sizeof(stack));

	uint32_t id = stack_table_add(table, &sample);
	explicit_bzero(stack, sizeof(stack));
	assert_int_equal(count_copies_outside_dumps_and_forks(), 1);

	tree_put(&tree, "/proc/kallsyms", "ffffffff81000000 t first");
	assert_frames(id, "first");
	assert_int_equal(count_copies_outside_dumps_and_forks(), 0);
}

TEST(closing_does_not_wait_for_a_file_that_hangs)
{
	char path[128];

	make_symbols_hang(path, sizeof(path));
	add(&(uint64_t){ TEXT_START }, 1, false);
	stack_table_close(MOVE(table));
	close(open(path, O_WRONLY | O_NONBLOCK));
}

/* Adds a stack that no other number gives. */
static uint32_t add_numbered(uint32_t number)
{
	uint64_t addresses[16];

	for (size_t bit = 0; bit < ARRAY_SIZE(addresses); bit++)
		addresses[bit] = address_in(functions[number >> bit & 1]);
	return add(addresses, ARRAY_SIZE(addresses), false);
}

TEST(a_full_table_forgets_only_what_nobody_keeps)
{
	uint32_t kept = add(&(uint64_t){ address_in("first") }, 1, false);
	uint32_t dropped = add(&(uint64_t){ address_in("second") }, 1, false);

	for (uint32_t number = 0; number < STACK_STORE_LIMIT + 100; number++) {
		assert_true(add_numbered(number) > dropped);
		if (number % 256 == 0)
			stack_table_settle(table, PATIENCE_NS);
		if (stack_table_is_keep_due(table))
			assert_int_equal(stack_table_keep(table, kept), kept);
	}
	assert_kept("try_to_wake_up", false, "try_to_wake_up");
	assert_frames(kept, "first");
	assert_frames(dropped, "");
	assert_int_equal(stack_table_keep(table, dropped), 0);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		RUN_FRESH(tracing_is_stripped),
		RUN_FRESH(a_tick_shows_what_it_interrupted),
		RUN_FRESH(an_interrupt_does_not_blame_the_thread_below),
		RUN_FRESH(a_thread_keeps_what_it_does_for_itself),
		RUN_FRESH(only_a_return_address_belongs_to_the_function_before_it),
		RUN_FRESH(hidden_symbols_are_explained),
		RUN_FRESH(a_module_that_was_loaded_later_gets_its_names),
		RUN_FRESH(a_file_that_hangs_delays_only_the_names),
		RUN_FRESH(a_copy_of_a_stack_stays_in_the_process_and_only_until_it_is_named),
		RUN_FRESH(closing_does_not_wait_for_a_file_that_hangs),
		RUN_FRESH(a_full_table_forgets_only_what_nobody_keeps),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
