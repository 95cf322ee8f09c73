/* libbpf, which is loaded when a BPF source is first opened. */
#pragma once

#include <bpf/bpf.h>
#include <bpf/btf.h>
#include <bpf/libbpf.h>

#include "base/library.h"

#define LIBBPF_FUNCTIONS(X)                 \
	X(bpf_map__fd)                      \
	X(bpf_map__set_autocreate)          \
	X(bpf_map__set_initial_value)       \
	X(bpf_map__set_max_entries)         \
	X(bpf_map_create)                   \
	X(bpf_map_delete_elem)              \
	X(bpf_map_lookup_elem)              \
	X(bpf_map_update_elem)              \
	X(bpf_obj_get_info_by_fd)           \
	X(bpf_object__btf)                  \
	X(bpf_object__close)                \
	X(bpf_object__find_map_by_name)     \
	X(bpf_object__find_program_by_name) \
	X(bpf_object__load)                 \
	X(bpf_object__next_program)         \
	X(bpf_object__open_mem)             \
	X(bpf_prog_test_run_opts)           \
	X(bpf_program__fd)                  \
	X(bpf_program__name)                \
	X(bpf_program__section_name)        \
	X(bpf_program__set_attach_target)   \
	X(bpf_program__set_autoload)        \
	X(bpf_raw_tracepoint_open)          \
	X(btf__add_ptr)                     \
	X(btf__add_type)                    \
	X(btf__free)                        \
	X(btf__name_by_offset)              \
	X(btf__new_empty)                   \
	X(btf__parse_raw)                   \
	X(btf__raw_data)                    \
	X(btf__resolve_type)                \
	X(btf__type_by_id)                  \
	X(btf__type_cnt)                    \
	X(libbpf_num_possible_cpus)         \
	X(libbpf_register_prog_handler)     \
	X(libbpf_set_print)

extern struct libbpf_functions LIBRARY_TABLE(LIBBPF_FUNCTIONS) libbpf;

/* Fills in `libbpf`, and keeps the library from printing. */
int libbpf_load(struct error *err);
/*
 * Gives a program in a "tp_btf/" section its tracepoint, by the id of that one's type. Left to
 * itself, libbpf would read the kernel's types again, and search them once for each program.
 */
int libbpf_set_tracepoint(struct bpf_program *program, int type_id);
/* The first complaint that the library had on this thread since libbpf_load, or "". */
const char *libbpf_complaint(void);
