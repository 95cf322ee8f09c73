/* Turns a metric into the two packets that gmond takes: its description, and its value. */
#pragma once

#include "agent/metric/message.h"
#include "base/buf.h"

struct ganglia_style {
	const char *cluster; /* NULL or empty for gmond's own */
	bool adds_group, adds_type_to_name, omits_unit, adds_tags_as_description;
};

struct ganglia_packets {
	char name[256];
	struct buf description, value;
};

/*
 * The message has its meta among its tags. `spoofed_host` is "ADDRESS:NAME" of the node that it is
 * about, or empty for the sender. Returns false if the message has no value.
 */
bool ganglia_pack(const struct message *message, const struct ganglia_style *style,
		  const char *spoofed_host, struct ganglia_packets *out);
/* Whether the message is about one CPU, socket, device or file system, and not the whole node. */
bool ganglia_is_of_part(const struct message *message);
