/* Saving a result, and reading one back with every check that the views rely on. */
#include "result/file.h"

#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/outfile.h"
#include "result/fields.h"

/*
 * The parser takes up to 1 kB for each object or value, so a small file could ask for gigabytes. A
 * large file may have more, as long as they are not much denser than in a real result.
 */
#define OBJECT_LIMIT 1500000
#define VALUE_LIMIT 16000000
#define LEAST_BYTES_PER_OBJECT 64
#define LEAST_BYTES_PER_VALUE 8

DEFINE_AUTO(json_tokener *, json_tokener_free)

struct envelope {
	char format[32];
	int version;
};

static const struct schema_field envelope_fields[] = {
	FIELD(struct envelope, format, "format", SCHEMA_CHARS),
	FIELD(struct envelope, version, "version", SCHEMA_INT),
	{ 0 },
};

int result_write_json(const char *format, int version, const struct schema_field *fields,
		      const void *record, struct buf *out)
{
	AUTO(json_object_put) json_object *object = json_object_new_object();
	struct envelope envelope = { .version = version };

	STR_COPY(envelope.format, format);
	if (!object || schema_write(envelope_fields, &envelope, object) < 0 ||
	    schema_write(fields, record, object) < 0)
		return -ENOMEM;

	const char *text = schema_to_text(object, SCHEMA_STYLE);
	if (!text)
		return -ENOMEM;
	buf_printf(out, "%s\n", text);
	return out->failed ? -ENOMEM : 0;
}

int result_to_json(const struct result *result, struct buf *out)
{
	return result_write_json(RESULT_FORMAT, RESULT_VERSION, result_fields, result, out);
}

static size_t count_byte(const char *text, size_t length, char byte)
{
	size_t count = 0;

	for (size_t i = 0; i < length; i++)
		count += text[i] == byte;
	return count;
}

static int parse(const char *text, size_t length, json_object **out, struct error *err)
{
	AUTO(json_tokener_free) json_tokener *tokener = json_tokener_new();
	static const char blanks[] = " \t\r\n";

	if (!tokener)
		return error_no_memory(err);
	if (strspn(text, blanks) == length)
		return error_set(err, EINVAL, "the file is empty");
	if (str_after(text, "\xff\xfe") || str_after(text, "\xfe\xff"))
		return error_set(err, EINVAL, "the file is in UTF-16; convert it to UTF-8");
	if (text[strspn(text, blanks)] != '{')
		return error_set(err, EINVAL, "not a quietcore result: it is not a JSON object");

	size_t objects = MAX(OBJECT_LIMIT, length / LEAST_BYTES_PER_OBJECT);
	size_t values = MAX(VALUE_LIMIT, length / LEAST_BYTES_PER_VALUE);
	if (count_byte(text, length, '{') > objects ||
	    count_byte(text, length, ',') + count_byte(text, length, '[') > values)
		return error_set(
			err, EFBIG,
			"a result of this size may hold at most %zu objects and %zu values",
			objects, values);

	errno = 0;

	AUTO(json_object_put)
	json_object *object = json_tokener_parse_ex(tokener, text, (int)length);
	bool is_out_of_memory = errno == ENOMEM;
	enum json_tokener_error code = json_tokener_get_error(tokener);
	size_t end = json_tokener_get_parse_end(tokener);
	size_t line = count_byte(text, end, '\n') + 1;
	bool has_rest = end + strspn(text + end, blanks) < length;
	/* Without memory, json-c 0.16 reports no error, and stops as if the text had ended. */
	if (is_out_of_memory && (code != json_tokener_success || has_rest))
		return error_no_memory(err);
	if (code == json_tokener_continue)
		return error_set(err, EINVAL, "the file is cut short: it ends on line %zu", line);
	if (code != json_tokener_success)
		return error_set(err, EINVAL, "line %zu is not valid JSON: %s", line,
				 json_tokener_error_desc(code));
	if (has_rest)
		return error_set(err, EINVAL, "more text follows the result, on line %zu", line);
	*out = MOVE(object);
	return 0;
}

/* Checks what the views rely on, beyond each value's type. */
static int check_cpu(const struct noise_cpu *cpu, int previous, struct error *err)
{
	uint64_t sum_ns = 0;
	bool overflow = false;

	if (cpu->cpu <= previous || cpu->cpu >= CPUSET_LIMIT)
		return error_set(err, EINVAL, "CPU %d is out of order or out of range", cpu->cpu);
	FOR_EACH(cause, cpu->causes.causes, cpu->causes.count)
		overflow |= __builtin_add_overflow(sum_ns, cause->total_ns, &sum_ns);
	if (cpu->causes.count > 64 * CAUSE_LIMIT)
		return error_set(err, EINVAL, "CPU %d has too many causes", cpu->cpu);
	if (overflow || sum_ns != cpu->noise_ns)
		return error_set(err, EINVAL, "the causes of CPU %d do not add up to its noise",
				 cpu->cpu);
	if (noise_cpu_measured(cpu) && (!cpu->runtime_ns || cpu->noise_ns > cpu->runtime_ns))
		return error_set(err, EINVAL, "CPU %d has no runtime, or more noise than runtime",
				 cpu->cpu);
	return 0;
}

static bool has_sound_frames(const struct frames *frames)
{
	return frames->kernel_count <= frames->count;
}

static bool has_sound_links(const struct noise_result *noise, const struct noise_gap *gaps,
			    size_t count)
{
	FOR_EACH(gap, gaps, count)
		FOR_EACH(link, gap->chain, gap->chain_count)
			if (MAX(link->stack, link->origin_stack) > noise->gap_stack_count)
				return false;
	return true;
}

static int check_stacks(const struct noise_result *noise, const struct noise_cpu *cpu,
			struct error *err)
{
	FOR_EACH(cause, cpu->causes.causes, cpu->causes.count) {
		if (MAX(cause->stack_count, cause->detail_count) > 16 * CAUSE_STACK_LIMIT)
			return error_set(err, EINVAL,
					 "a cause of CPU %d has too many stacks or details",
					 cpu->cpu);
		FOR_EACH(stack, cause->stacks, cause->stack_count)
			if (!has_sound_frames(&stack->frames))
				return error_set(
					err, EINVAL,
					"a stack of CPU %d has more kernel frames than frames",
					cpu->cpu);
	}
	if (!has_sound_links(noise, cpu->worst, cpu->worst_count) ||
	    !has_sound_links(noise, cpu->gaps, cpu->gap_count))
		return error_set(err, EINVAL,
				 "a gap of CPU %d has a stack that \"gap_stacks\" lacks", cpu->cpu);
	return 0;
}

static int check_cpus(const struct noise_result *noise, struct error *err)
{
	int previous = -1;

	if (!noise->cpu_count)
		return error_set(err, EINVAL, "\"cpus\" is empty");
	FOR_EACH(frames, noise->gap_stacks, noise->gap_stack_count)
		if (!has_sound_frames(frames))
			return error_set(
				err, EINVAL,
				"one of \"gap_stacks\" has more kernel frames than frames");
	FOR_EACH(cpu, noise->cpus, noise->cpu_count) {
		int rc = check_cpu(cpu, previous, err);

		if (rc < 0)
			return rc;
		rc = check_stacks(noise, cpu, err);
		if (rc < 0)
			return rc;
		previous = cpu->cpu;
	}
	return 0;
}

/* The views take a stall's reason and name from its first link. */
static bool is_sound_stall(const struct stall *stall)
{
	return stall->chain_count && !stall->chain->depth;
}

static bool has_sound_stalls(const struct stall_summary *summary)
{
	if (MAX(summary->worst_count, summary->group_count) > 16 * STALL_GROUP_LIMIT)
		return false;
	FOR_EACH(stall, summary->worst, summary->worst_count)
		if (!is_sound_stall(stall))
			return false;
	FOR_EACH(group, summary->groups, summary->group_count)
		FOR_EACH(stack, group->stacks, group->stack_count)
			if (!has_sound_frames(&stack->frames))
				return false;
	return true;
}

static int check_stalls(const struct result *result, struct error *err)
{
	const struct noise_workload *workload = &result->noise.workload;

	if (noise_workload_last_stack(workload) > result->noise.gap_stack_count)
		return error_set(err, EINVAL, "a stall has a stack that \"gap_stacks\" lacks");
	if (result->recording.is_of_stall && !is_sound_stall(&workload->spike))
		return error_set(err, EINVAL, "\"stall\" has no chain");
	FOR_EACH(thread, workload->threads, workload->thread_count)
		if (!has_sound_stalls(&thread->stalls))
			return error_set(err, EINVAL,
					 "thread %d has too many stalls, or one without a chain or "
					 "with a damaged stack",
					 thread->ids.host_tid);
	return 0;
}

/* A thread's wake-ups have no stacks. */
static bool is_sound_latency(const struct noise_latency *latency)
{
	if (MAX(latency->part_count, latency->worst_count) > 16 * NOISE_WORST_LIMIT ||
	    latency->causes.count > 64 * CAUSE_LIMIT)
		return false;
	FOR_EACH(gap, latency->worst, latency->worst_count)
		FOR_EACH(link, gap->chain, gap->chain_count)
			if (link->stack || link->origin_stack)
				return false;
	return true;
}

static int check_latencies(const struct noise_result *noise, struct error *err)
{
	FOR_EACH(cpu, noise->cpus, noise->cpu_count)
		if (!is_sound_latency(&cpu->latency))
			return error_set(err, EINVAL, "the latency of CPU %d has too many parts",
					 cpu->cpu);
	FOR_EACH(thread, noise->workload.threads, noise->workload.thread_count)
		if (!is_sound_latency(&thread->latency))
			return error_set(err, EINVAL,
					 "the latency of thread %d has too long a list, or a stack",
					 thread->ids.host_tid);
	return 0;
}

static int explain_damage(int rc, struct error *err)
{
	if (rc == -ENOMEM)
		return rc;
	return error_wrap(err, rc, "the result is damaged");
}

static int check_envelope(const struct schema_reader *reader, json_object *object)
{
	struct envelope envelope = { 0 };
	struct error *err = reader->err;
	int rc = schema_read(reader, envelope_fields, object, &envelope);

	if (!str_equal(envelope.format, RESULT_FORMAT))
		return error_set(err, EINVAL, "not a quietcore result: \"format\" is not \"%s\"",
				 RESULT_FORMAT);
	if (rc < 0)
		return explain_damage(rc, err);
	if (envelope.version > RESULT_VERSION)
		return error_set(err, EINVAL,
				 "its format version, %d, is newer than this quietcore reads (%d); "
				 "upgrade quietcore",
				 envelope.version, RESULT_VERSION);
	if (envelope.version < 1)
		return explain_damage(
			error_set(err, EINVAL, "there is no format version %d", envelope.version),
			err);
	return 0;
}

int result_from_json(const struct buf *text, struct result *out, struct error *err)
{
	static const char byte_order_mark[] = "\xef\xbb\xbf";
	size_t skipped = str_after(buf_str(text), byte_order_mark) ? strlen(byte_order_mark) : 0;
	AUTO(json_object_put) json_object *object = NULL;
	AUTO_RESULT struct result result = { 0 };
	const struct schema_reader reader = { &result.unrecognised, err };
	int rc = parse(buf_str(text) + skipped, text->length - skipped, &object, err);

	if (rc < 0)
		return rc;
	rc = check_envelope(&reader, object);
	if (rc < 0)
		return rc;
	rc = schema_read(&reader, result_fields, object, &result);
	if (rc < 0)
		return explain_damage(rc, err);
	rc = check_cpus(&result.noise, err);
	if (rc == 0)
		rc = check_stalls(&result, err);
	if (rc == 0)
		rc = check_latencies(&result.noise, err);
	if (rc < 0)
		return explain_damage(rc, err);
	*out = result;
	result = (struct result){ 0 };
	return 0;
}

int result_save(const struct result *result, const char *path, struct error *err)
{
	AUTO_BUF struct buf text = { 0 };

	if (result_to_json(result, &text) < 0)
		return error_no_memory(err);
	return outfile_save(path, &text, err);
}

int result_load(const char *path, struct result *out, struct error *err)
{
	AUTO_CLOSE int fd = str_equal(path, "-") ? dup(STDIN_FILENO)
						 : open(path, O_RDONLY | O_CLOEXEC | O_NOCTTY);
	AUTO_BUF struct buf text = { 0 };
	struct stat file;

	if (fd < 0 || fstat(fd, &file) < 0)
		return error_system(err, errno, "cannot read %s", path);

	bool is_file = S_ISREG(file.st_mode);
	off_t limit = (off_t)(is_file ? RESULT_FILE_LIMIT_MB : RESULT_STREAM_LIMIT_MB) << 20;
	int rc = -EFBIG;
	if (file.st_size <= limit) {
		/* Growing by doubling could take twice the size. */
		buf_reserve(&text, file.st_size + 4096);
		rc = buf_read_fd(&text, fd, limit);
	}
	if (rc == -EFBIG)
		return error_set(
			err, EFBIG,
			"%s: too large; a result may have up to %d MiB in a file, and up to "
			"%d MiB in a pipe",
			path, RESULT_FILE_LIMIT_MB, RESULT_STREAM_LIMIT_MB);
	if (rc == -ENOMEM)
		return error_set(err, ENOMEM, "%s: out of memory", path);
	if (rc < 0)
		return error_system(err, -rc, "cannot read %s", path);
	rc = result_from_json(&text, out, err);
	return rc < 0 ? error_wrap(err, rc, "%s", path) : 0;
}
