/* How the collectors of GPUs choose their devices, and name them in tags. */
#pragma once

#include "agent/collectors/collector.h"

struct gpu_naming {
	const struct config_node *excluded; /* indexes or PCI addresses */
	bool uses_address_as_id, adds_address_tag;
};

#define GPU_NAMING_ROWS(owner)                                                              \
	{ "exclude_devices", option_texts, offsetof(owner, naming.excluded) },              \
		{ "use_pci_info_as_type_id", option_switch,                                 \
		  offsetof(owner, naming.uses_address_as_id) },                             \
	{                                                                                   \
		"add_pci_info_tag", option_switch, offsetof(owner, naming.adds_address_tag) \
	}

struct gpu_name {
	char index[12];
	char address[20]; /* like 00000000:3B:00.0; empty if it is not known */
};

void gpu_name_set_address(struct gpu_name *name, unsigned domain, unsigned bus, unsigned device,
			  unsigned function);
bool gpu_is_excluded(const struct gpu_naming *naming, const struct gpu_name *name);
/* `name` must outlive the metric. */
void gpu_metric_start(struct collector_metric *metric, const struct collector *collector,
		      const struct collector_tick *tick, const struct gpu_naming *naming,
		      const struct gpu_name *name);
