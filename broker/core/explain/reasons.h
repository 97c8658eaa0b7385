#pragma once

#include "broker/core/model/state.h"

const char *reasons_out_of_reach(struct core *core, struct job *job, int64_t now_us);

const char *reasons_for_waiting(struct core *core, struct job *job, int64_t now_us);
