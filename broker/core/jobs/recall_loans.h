#pragma once

#include "broker/core/model/state.h"

/* Before a pass: opens and closes loans by the time, and stops the jobs that have outstayed theirs.
 */
void loans_review(struct core *core, int64_t now_us);
