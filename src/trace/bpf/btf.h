/* What the running kernel's type information (BTF) says about the features that the programs need.
 */
#pragma once

#include "base/error.h"

struct btf;
struct btf_facts;

/* Fails with the reason if the programs cannot work on this kernel. libbpf must be loaded. */
int btf_facts_read(struct btf_facts **out, struct error *err);
/* Accepts NULL. */
void btf_facts_free(struct btf_facts *facts);
DEFINE_AUTO(struct btf_facts *, btf_facts_free)

/* All of the kernel's types. They last as long as the facts. */
const struct btf *btf_facts_types(const struct btf_facts *facts);
/* How many arguments the tracepoint has; -1 if the kernel lacks it. */
int btf_facts_arguments(const struct btf_facts *facts, const char *tracepoint);
/* The id of the tracepoint's type; -1 if the kernel lacks it. */
int btf_facts_type_id(const struct btf_facts *facts, const char *tracepoint);
/* See struct record_settings for these three. */
int64_t btf_facts_preempt_count_offset(const struct btf_facts *facts);
int64_t btf_facts_call_marker_offset(const struct btf_facts *facts);
bool btf_facts_has_registers(const struct btf_facts *facts);
/* Why the programs must not copy user stacks, or NULL. The text outlives the facts. */
const char *btf_facts_user_copy_obstacle(const struct btf_facts *facts);
