/* Takes a lender's nodes back from the jobs of other sites. */
#pragma once

#include "broker/core/model/state.h"

/*
 * Call this before a pass. It opens and closes loans by the time, and preempts the jobs that their
 * loans do not cover any more.
 */
void loans_review(struct core *core, int64_t now_us);
/* Call this for a run that no pass has started, since its loan may have ended meanwhile. */
void loans_note_run(struct core *core, const struct run *run);
