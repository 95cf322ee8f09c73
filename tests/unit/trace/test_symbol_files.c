/* The untrusted files that names come from: finding them, reading them, and giving up on them. */
#include <errno.h>
#include <fcntl.h>
#include <malloc.h>
#include <semaphore.h>
#include <sys/mman.h>
#include <unistd.h>

#include "trace/stacks/binary.h"
#include "trace/stacks/errand.h"
#include "trace/stacks/perf_map.h"
#include "trace/stacks/user_file.h"
#include "unit.h"

/* Returns the first byte of the file, or the error. */
static int first_byte(const char *root, const char *path, int flags)
{
	struct stat status;
	AUTO_CLOSE int root_fd = user_file_root(root, 0);
	AUTO_CLOSE int path_fd = user_file_find(root_fd, path, flags);
	AUTO_CLOSE int fd = user_file_open(path_fd, &status);
	char byte;

	return fd >= 0 && user_file_read(fd, 0, &byte, 1) ? byte : fd;
}

TEST(paths_stay_inside_their_root)
{
	AUTO_TREE struct tree tree = tree_new();
	AUTO_CLOSE int fd = open(tree.root, O_PATH);
	char root[128];

	STR_FORMAT(root, "%s/root", tree.root);
	tree_put(&tree, "/file", "outside");
	tree_put(&tree, "/root/file", "inside");
	tree_put(&tree, "/root/usr/lib/file", "library");
	assert_int_equal(symlinkat("/file", fd, "root/usr/absolute"), 0);
	assert_int_equal(symlinkat("../../../file", fd, "root/usr/upwards"), 0);
	assert_int_equal(symlinkat("usr/./lib", fd, "root/lib"), 0);
	assert_int_equal(symlinkat("loop", fd, "root/loop"), 0);

	assert_int_equal(first_byte(root, "/usr/absolute", 0), 'i');
	assert_int_equal(first_byte(root, "/usr/upwards", 0), 'i');
	assert_int_equal(first_byte(root, "/../file", 0), 'i');
	assert_int_equal(first_byte(root, "/lib/../lib//file", O_NOFOLLOW), 'l');
	assert_int_equal(first_byte(root, "/usr/absolute", O_NOFOLLOW), -ELOOP);
	assert_int_equal(first_byte(root, "/loop", 0), -ELOOP);
}

TEST(only_files_with_data_are_opened)
{
	AUTO_TREE struct tree tree = tree_new();
	AUTO_CLOSE int fd = open(tree.root, O_PATH);

	assert_int_equal(mkfifoat(fd, "fifo", 0600), 0);
	assert_int_equal(first_byte(tree.root, "/fifo", 0), -EINVAL);
	assert_int_equal(first_byte("", "/dev/zero", 0), -EINVAL);
	assert_int_equal(first_byte("", "/proc/version", 0), -EINVAL);
}

TEST(a_file_that_is_truncated_meanwhile_does_no_harm)
{
	AUTO_CLOSE int own = open("/proc/self/exe", O_RDONLY), fd = memfd_create("copy", 0);
	AUTO_BUF struct buf bytes = { 0 };
	AUTO_ELF_FILE struct elf_file file = { 0 };
	struct symbols symbols = { 0 };
	struct binary binary = { 0 };

	assert_int_equal(buf_read_fd(&bytes, own, 256U << 20), 0);
	assert_int_equal(buf_write_fd(&bytes, fd), 0);
	binary_read(fd, "/copy", NULL, 0, &binary);
	assert_true(elf_file_open(fd, &file));
	assert_int_equal(ftruncate(fd, 100), 0);

	assert_false(elf_file_read_symbols(&file, ".symtab", &symbols));
	assert_string_equal(symbols_find(&binary.symbols, file.header.e_entry), "_start");
	binary_free(&binary);
}

#define FUNCTION_SIZE 16

/* A common entry, and `count` functions from address 0 on, which all have these instructions. */
static struct eh_frame_section make_frames(const char *instructions, size_t length, uint32_t count)
{
	static const char common[] = "\x10\0\0\0\0\0\0\0\1zR\0\1\x78\x10\1\x03\x0c\x07\x08";
	struct eh_frame_section frames = { 0 };

	buf_add(&frames.bytes, common, sizeof(common) - 1);
	for (uint32_t i = 0; i < count; i++) {
		const uint32_t header[] = { 13 + length, frames.bytes.length + 4, i * FUNCTION_SIZE,
					    FUNCTION_SIZE };

		buf_add(&frames.bytes, header, sizeof(header));
		buf_add(&frames.bytes, "", 1);
		buf_add(&frames.bytes, instructions, length);
	}
	return frames;
}

static bool is_vetted(const char *instructions, size_t length)
{
	struct eh_frame_section frames = make_frames(instructions, length, 1), index = { 0 };
	bool is_sound = eh_frame_vet(&frames, &index);
	buf_free(&frames.bytes);
	return is_sound;
}

TEST(tables_that_would_take_all_memory_are_refused)
{
	char remembering[100];

	memset(remembering, 0x0a, sizeof(remembering));
	assert_true(is_vetted(remembering, 3));
	assert_false(is_vetted(remembering, sizeof(remembering)));
	assert_true(is_vetted("\x05\x06\x02", 3));
	assert_false(is_vetted("\x05\xff\xff\xff\x1f\x02", 6));
	assert_false(is_vetted("\x0f\x7f", 2));

	char expression[3 + 1024] = "\x0f\x80\x08";
	assert_false(is_vetted(expression, sizeof(expression)));
}

TEST(the_expressions_that_libdw_has_decoded_do_not_pile_up)
{
	const uint32_t count = 2000;
	/* It defines the frame's address by 127 operations that do nothing. */
	char expression[2 + 127] = "\x0f\x7f";

	if (!cfi_is_available())
		skip();
	memset(expression + 2, 0x96, sizeof(expression) - 2);

	struct eh_frame_section frames = make_frames(expression, sizeof(expression), count);
	struct eh_frame_section index = { 0 };
	assert_true(eh_frame_vet(&frames, &index));

	struct cfi *cfi = cfi_new(&frames, &index);
	size_t before = mallinfo2().uordblks;
	for (uint64_t i = 0; i < count; i++) {
		struct unwind_state frame = { 0 };

		assert_int_equal(cfi_step(cfi, i * FUNCTION_SIZE, &frame), CFI_LAST);
	}
	assert_in_range(mallinfo2().uordblks, 0, before + (1U << 20));
	cfi_free(cfi);
	buf_free(&frames.bytes);
}

static size_t add_text(struct perf_map *map, const char *text)
{
	return perf_map_add(map, text, strlen(text));
}

TEST(the_latest_line_of_a_perf_map_counts)
{
	struct perf_map map = { 0 };
	char line[64];

	add_text(&map, "1010 10 old\nnonsense\n0x1000 0x40 new one\n2000 0 empty\n");
	assert_int_equal(add_text(&map, "3000 10 unfinis"), 0);
	/* The answers are the same once there are enough lines for the map to sort them. */
	for (int i = 0; i < 2000; i++) {
		assert_string_equal(perf_map_find(&map, 0x1015), "new one");
		assert_null(perf_map_find(&map, 0x1040));
		assert_null(perf_map_find(&map, 0x2000));
		assert_null(perf_map_find(&map, 0x3000));
		STR_FORMAT(line, "%x 10 filler\n", 0x10000 + i * 16);
		add_text(&map, line);
	}
	assert_true(map.sorted_count);
	perf_map_free(&map);
}

TEST(a_full_perf_map_keeps_its_latest_lines)
{
	struct perf_map map = { 0 };
	char line[300];

	for (int i = 1; i <= 70000; i++) {
		STR_FORMAT(line, "%x 10 %0250d\n", i * 16, i);
		add_text(&map, line);
	}
	assert_null(perf_map_find(&map, 16));
	assert_contains(perf_map_find(&map, 50000 * 16), "050000");
	perf_map_free(&map);
}

static sem_t may_end, is_discarded;

static void hang(UNUSED void *task)
{
	sem_wait(&may_end);
}

static void count_run(void *task)
{
	++*(int *)task;
}

static void discard(UNUSED void *task)
{
	sem_post(&is_discarded);
}

TEST(an_errand_that_hangs_is_left_behind)
{
	static const struct errand_ops hanging = { hang, discard },
				       counting = { count_run, discard };
	struct errands errands = { .wait_ns = 100 * NS_PER_MS };
	int runs = 0;

	sem_init(&may_end, 0, 0);
	sem_init(&is_discarded, 0, 0);
	assert_int_equal(errand_run(&errands, &hanging, &runs), -ETIMEDOUT);
	errands.wait_ns = 60 * NS_PER_S;
	assert_int_equal(errand_run(&errands, &counting, &runs), 0);
	assert_int_equal(runs, 1);
	errands_free(&errands);

	sem_post(&may_end);
	sem_wait(&is_discarded);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		RUN(paths_stay_inside_their_root),
		RUN(only_files_with_data_are_opened),
		RUN(a_file_that_is_truncated_meanwhile_does_no_harm),
		RUN(tables_that_would_take_all_memory_are_refused),
		RUN(the_expressions_that_libdw_has_decoded_do_not_pile_up),
		RUN(the_latest_line_of_a_perf_map_counts),
		RUN(a_full_perf_map_keeps_its_latest_lines),
		RUN(an_errand_that_hangs_is_left_behind),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
