#pragma once

#include "worker/worker.h"

/* Takes the driver's answer, if it has come, and acts on what it means for each attempt. */
void gpu_checks_hear(struct worker *worker);
