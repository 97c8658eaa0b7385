#pragma once

#include "broker/core/model/state.h"

void why_explain(struct core *core, struct job *job, int64_t now_us, struct arena *arena,
                 Explanation *out);
