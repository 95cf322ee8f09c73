/* Forwards to trace/snapshot.h. */
#pragma once

#include "noise/stream/engine.h"
#include "trace/snapshot.h"
