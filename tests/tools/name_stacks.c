/*
 * The table of stacks alone, fed by ptrace. It reads commands, and answers each with one line.
 *
 *   take PID TID   stops the thread for a moment, and keeps a sample of its user stack
 *   name           adds the samples that were kept, and prints their frames and the limit note
 *   poll           does what a run does at each poll
 *
 * With --without-ptrace, the table's threads lack CAP_SYS_PTRACE.
 */

#include <elf.h>
#include <linux/capability.h>
#include <stdio.h>
#include <string.h>
#include <sys/ptrace.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <sys/user.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/text.h"
#include "trace/clock.h"
#include "trace/stacks/table.h"

#define BLOCK 512

struct kept_sample {
	struct stack_table_sample sample;
	char stack[STACK_TABLE_USER_BYTES];
};

static struct kept_sample kept[256];
static size_t kept_count;

static void copy_registers(const struct user_regs_struct *from, uint64_t *out)
{
#if defined(__aarch64__)
	memcpy(out, from, STACK_TABLE_REGISTERS * sizeof(*out));
#else
	const uint64_t ordered[] = { from->rax, from->rdx, from->rcx, from->rbx, from->rsi,
				     from->rdi, from->rbp, from->rsp, from->r8,	 from->r9,
				     from->r10, from->r11, from->r12, from->r13, from->r14,
				     from->r15, from->rip };

	memcpy(out, ordered, sizeof(ordered));
#endif
}

static void copy_stack(pid_t tid, struct kept_sample *out)
{
	struct stack_table_sample *sample = &out->sample;

	for (ssize_t length = 1; length > 0; sample->user_stack_size += MAX(length, 0)) {
		size_t done = sample->user_stack_size, size = MIN(BLOCK, sizeof(out->stack) - done);
		/* NOLINTNEXTLINE(performance-no-int-to-ptr) */
		struct iovec theirs = { (void *)(sample->registers[STACK_REGISTER_SP] + done),
					size };

		length = process_vm_readv(tid, &(struct iovec){ out->stack + done, size }, 1,
					  &theirs, 1, 0);
	}
}

static bool take(pid_t pid, pid_t tid, struct kept_sample *out)
{
	struct user_regs_struct registers;

	if (ptrace(PTRACE_SEIZE, tid, 0, 0) < 0 || ptrace(PTRACE_INTERRUPT, tid, 0, 0) < 0 ||
	    waitpid(tid, NULL, __WALL) < 0 ||
	    ptrace(PTRACE_GETREGSET, tid, NT_PRSTATUS,
		   &(struct iovec){ &registers, sizeof(registers) }) < 0)
		return false;
	out->sample = (struct stack_table_sample){
		.time_ns = clock_ns(NOISE_CLOCK),
		.ids = { .pid = pid, .tid = tid },
		.has_user_part = true,
		.user_stack = out->stack,
	};
	copy_registers(&registers, out->sample.registers);
	copy_stack(tid, out);
	return ptrace(PTRACE_DETACH, tid, 0, 0) == 0;
}

static void add_frames(struct stack_table *table, uint32_t id, struct buf *out)
{
	struct frames frames;

	stack_table_frames(table, id, &frames);
	buf_puts(out, "[");
	FOR_EACH(entry, frames.entries, frames.count) {
		buf_puts(out, entry == frames.entries ? "" : ", ");
		text_add_json(out, entry->name);
	}
	buf_puts(out, "]");
	frames_free(&frames);
}

static void name(struct stack_table *table)
{
	AUTO_BUF struct buf out = { 0 };

	FOR_EACH(one, kept, kept_count) {
		uint32_t id = stack_table_add(table, &one->sample);

		stack_table_settle(table, 60 * NS_PER_S);
		buf_puts(&out, one == kept ? "" : ", ");
		add_frames(table, id, &out);
	}
	kept_count = 0;
	buf_puts(&out, "], \"note\": ");
	text_add_json(&out, stack_table_limit_note(table));
	printf("{\"stacks\": [%s}\n", buf_str(&out));
}

/* Capabilities belong to a thread, and the threads that it starts inherit them. */
static void allow_ptrace(bool is_allowed)
{
	struct __user_cap_header_struct header = { .version = _LINUX_CAPABILITY_VERSION_3 };
	struct __user_cap_data_struct sets[2];

	syscall(SYS_capget, &header, sets);
	sets[0].effective = sets[0].permitted & ~(is_allowed ? 0 : CAP_TO_MASK(CAP_SYS_PTRACE));
	syscall(SYS_capset, &header, sets);
}

int main(int count, char **arguments)
{
	struct task_view view = task_view_read("");
	struct stack_table *table;
	static struct host host;
	struct error err;
	char line[64];
	int pid, tid;

	allow_ptrace(count < 2 || !str_equal(arguments[1], "--without-ptrace"));
	if (host_read("", &host, &err) < 0 || stack_table_open(&host, &view, &table, &err) < 0) {
		fprintf(stderr, "%s\n", err.text);
		return 1;
	}
	allow_ptrace(true);
	setlinebuf(stdout);
	puts("true");
	while (fgets(line, sizeof(line), stdin)) {
		if (sscanf(line, "take %d %d", &pid, &tid) == 2 && kept_count < ARRAY_SIZE(kept)) {
			puts(take(pid, tid, &kept[kept_count++]) ? "true" : "false");
		} else if (str_equal(line, "name\n")) {
			name(table);
		} else {
			stack_table_poll(table);
			puts("true");
		}
	}
	stack_table_close(table);
	return 0;
}
