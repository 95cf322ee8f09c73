/* What the libFuzzer targets share. FUZZ_ROOT is a made-up machine of four CPUs. */
#pragma once

#include <stdio.h>
#include <string.h>

#include "agent/metric/message.h"
#include "base/log.h"
#include "host/host.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

#define REQUIRE(condition) \
	((condition) ? (void)0 : (fputs("broken: " #condition "\n", stderr), abort()))

/* A malloc'd copy with a NUL after it, and not a byte more. */
static inline char *fuzz_text(const void *data, size_t size)
{
	char *text = calloc(1, size + 1);

	REQUIRE(text);
	return memcpy(text, data, size);
}

static inline const struct host *fuzz_host(void)
{
	static struct host host;
	struct error err;

	if (!host.root) {
		REQUIRE(host_read(FUZZ_ROOT, &host, &err) == 0);
		log_set_level(LOG_LEVEL_FATAL);
	}
	return &host;
}

static inline struct message *fuzz_message(void)
{
	static struct message message;

	message_start(&message, "mem_used", 1700000000000000000);
	message_set_tag(&message, "type", "hwthread");
	message_set_tag(&message, "type-id", "3");
	message_set_meta(&message, "unit", "kB");
	message_set_field(&message, VALUE_INT(42));
	return &message;
}
