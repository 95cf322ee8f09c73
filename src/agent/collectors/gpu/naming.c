/* Formats a GPU's PCI address, and sets its tags. */
#include "agent/collectors/gpu/naming.h"

#include <strings.h>

void gpu_name_set_address(struct gpu_name *name, unsigned domain, unsigned bus, unsigned device,
			  unsigned function)
{
	STR_FORMAT(name->address, "%08X:%02X:%02X.%X", domain, bus, device, function);
}

bool gpu_is_excluded(const struct gpu_naming *naming, const struct gpu_name *name)
{
	for (size_t i = 0; i < texts_count(naming->excluded); i++) {
		const char *text = texts_at(naming->excluded, i)->text;

		if (str_equal(text, name->index) || (*text && strcasecmp(text, name->address) == 0))
			return true;
	}
	return false;
}

void gpu_metric_start(struct collector_metric *metric, const struct collector *collector,
		      const struct collector_tick *tick, const struct gpu_naming *naming,
		      const struct gpu_name *name)
{
	metric_start_named(metric, collector, tick, "", "accelerator",
			   naming->uses_address_as_id ? name->address : name->index);
	if (naming->adds_address_tag && !naming->uses_address_as_id)
		message_set_tag(&metric->message, "pci_identifier", name->address);
}
