/* The report on a trial: what each knob bought, what remains, and what to apply. */
#pragma once

#include "tune/trial.h"
#include "view/page.h"

int tune_trial_write(struct page *page, const struct tune_trial *trial, struct error *err);
