/* The system's systemd, which is asked through systemctl. */
#pragma once

#include "base/buf.h"
#include "base/error.h"

/* Units in this folder last until the next boot. */
#define SYSTEMD_RUNTIME_FOLDER "/run/systemd/system"

bool systemd_is_running(const char *root);
/* Runs `systemctl VERB [UNIT]` to its end. `unit` may be NULL. */
int systemd_control(const char *verb, const char *unit, struct error *err);
/* The main process of a service, or 0 if systemd knows none or does not answer. */
pid_t systemd_main_process(const char *service);
