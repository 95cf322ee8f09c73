/* The tables of well-known functions. A pattern is a whole name, or a prefix that ends with "*". */
#include "result/frame_kind.h"

#include <string.h>

#include "base/util.h"
#include "result/short_name.h"

/* The kernel's names are matched without their leading underscores. */
static const char kernel_plumbing[] =
	/* Entry and exit. */
	"entry_* do_syscall_* x64_sys_call ia32_sys_call syscall_* do_fast_syscall_* do_int80_* "
	"asm_* sysvec_* common_interrupt irqentry_* exit_to_user_mode* error_entry sync_regs "
	"el0* el1* do_el0_* do_el1_* invoke_syscall call_on_irq_stack do_interrupt_handler "
	"do_notify_resume ret_from_* irq_enter* irq_exit* x86_indirect_* x86_return_* srso_* pfx_* "
	/* Dispatching interrupts, timers, IPIs and work. */
	"handle_edge_irq handle_fasteoi_* handle_level_irq handle_irq_* handle_percpu_* gic_* "
	"generic_handle_* arch_timer_handler* local_apic_timer_interrupt hrtimer_interrupt "
	"hrtimer_run_* run_hrtimer run_timer* call_timer_fn expire_timers tmigr_handle_remote* "
	"timer_expire_remote do_softirq* handle_softirqs softirqentry_text_start run_ksoftirqd "
	"run_ktimerd local_bh_enable* net_rx_action napi_poll tasklet_action* irq_thread* "
	"irq_forced_thread_fn flush_smp_call_function_queue generic_smp_call_function* ipi_handler "
	"do_handle_IPI kthread worker_thread process_one_work process_scheduled_works "
	"smpboot_thread_fn "
	/* The idle loop. */
	"secondary_startup_* common_startup_* start_secondary secondary_start* secondary_switched "
	"primary_switched x86_64_start_* start_kernel rest_init arch_call_rest_init "
	"cpu_startup_entry do_idle default_idle* arch_cpu_idle cpuidle_* "
	/* Sleeping, waking and locking. */
	"schedule schedule_timeout* schedule_hrtimeout* schedule_idle schedule_rtlock io_schedule* "
	"preempt_* cond_resched* finish_task_switch context_switch try_to_wake_up ttwu_* wake_up_* "
	"default_wake_function autoremove_wake_function pollwake swake_up_* complete kick_pool "
	"wakeup_preempt check_preempt_* resched_curr* wakeup_softirqd raw_spin_* rt_spin_* "
	"native_* pv_* rcu_read_* "
	/* Asking for an IPI, a softirq, a timer or work. */
	"smp_call_* on_each_cpu* generic_exec_single send_call_function_* raise_softirq* "
	"napi_schedule* hrtimer_start* enqueue_hrtimer hrtimer_sleeper_start_expires mod_timer "
	"add_timer* enqueue_timer internal_add_timer queue_work* queue_delayed_work* "
	"mod_delayed_work* insert_work delayed_work_timer_fn "
	/* Tracing. */
	"bpf_prog_* bpf_trace_* traceiter_* perf_trace_* trace_*";

static const char page_faults[] = "asm_exc_page_fault exc_page_fault do_user_addr_fault "
				  "do_page_fault el0_da el0_ia";

static const char start_up[] =
	"_start _dl_start_user __libc_start_* start_thread clone clone3 __clone* __GI___clone* "
	"thread_start __restore_rt __kernel_rt_sigreturn execute_native_thread_routine "
	"std::thread::* std::rt::* std::panic* std::sys::backtrace::* "
	"std::sys_common::backtrace::* "
	"core::ops::function::* __rust_try runtime.main runtime.goexit*";

static const char libraries[] =
	"__* _int_* _IO_* _dl_* _Unwind_* libc.so* libc-2.* ld-linux* ld-musl* libm.so* "
	"libpthread* libstdc++* libc++* libgcc_s* [vdso]* std::* core::* alloc::* runtime.* "
	"syscall.* internal/* operator?new* operator?delete* "
	"malloc calloc realloc free cfree sysmalloc* systrim heap_trim shrink_heap munmap_chunk "
	"malloc_* mremap_chunk posix_memalign aligned_alloc memcpy memmove memset memcmp memchr "
	"strlen strcmp qsort qsort_r msort_with_tmp pthread_* sem_* futex_* lll_* syscall "
	"sleep usleep nanosleep clock_* timer_settime timerfd_* setitimer alarm sched_* "
	"mmap mmap64 munmap mprotect madvise mremap mlock msync brk sbrk "
	"open open64 openat openat64 close read write pread pread64 pwrite pwrite64 readv writev "
	"fsync fdatasync ioctl poll ppoll select pselect epoll_* send sendto sendmsg recv recvfrom "
	"recvmsg fork vfork execve waitpid wait4 kill raise exit _exit "
	"fread fwrite fflush fputs fgets puts printf fprintf new_do_write";

/* A "?" in a pattern stands for a blank. */
static bool matches_pattern(const char *pattern, const char *name, size_t length)
{
	size_t at = 0;

	while (at < length && pattern[at] != ' ' &&
	       name[at] == (pattern[at] == '?' ? ' ' : pattern[at]) && pattern[at] != '*')
		at++;
	if (pattern[at] == '*')
		return true;
	return at == length && (pattern[at] == ' ' || !pattern[at]);
}

static bool matches(const char *patterns, const char *name, size_t length)
{
	for (const char *pattern = patterns; *pattern; pattern += strspn(pattern, " ")) {
		if (matches_pattern(pattern, name, length))
			return true;
		pattern = strchrnul(pattern, ' ');
	}
	return false;
}

static bool is_unnamed(const char *name)
{
	return !name[0] || str_after(name, "0x") || strstr(name, "+0x") ||
	       str_equal(name, "[unknown]");
}

enum frame_kind frame_kind_in_kernel(const char *name)
{
	const char *bare = name + strspn(name, "_");
	/* A compiler adds ".isra.0" and the like to its copies of a function. */
	size_t length = strcspn(bare, ". ");

	if (matches(page_faults, bare, length))
		return FRAME_PAGE_FAULT;
	if (is_unnamed(name) || matches(kernel_plumbing, bare, length))
		return FRAME_PLUMBING;
	return FRAME_TELLING;
}

enum frame_kind frame_kind_in_user_space(const char *name)
{
	struct short_name start = short_name_start(name);
	size_t length = strlen(start.text);

	if (matches(start_up, start.text, length))
		return FRAME_PLUMBING;
	/* gfortran names a module's procedure "__module_MOD_name". */
	if (matches(libraries, start.text, length) && !strstr(name, "_MOD_"))
		return FRAME_LIBRARY;
	return is_unnamed(name) ? FRAME_UNNAMED : FRAME_TELLING;
}

const char *frame_system_call(const char *name)
{
	static const char *const prefixes[] = {
		"__x64_sys_", "__arm64_sys_", "__ia32_sys_", "__ia32_compat_sys_",
		"__se_sys_",  "__do_sys_",    "ksys_",
	};

	FOR_EACH(prefix, prefixes, ARRAY_SIZE(prefixes))
		if (str_after(name, *prefix))
			return name + strlen(*prefix);
	return NULL;
}
