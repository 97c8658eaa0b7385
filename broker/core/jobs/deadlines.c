#include "broker/core/jobs/deadlines.h"

#include "base/clock.h"
#include "base/parse/dates.h"
#include "broker/core/jobs/deadline_index.h"
#include "broker/core/jobs/lifecycle.h"

int64_t deadlines_next_us(const struct core *core)
{
    const struct submission *first = deadline_index_first(core);

    return first ? first->expiry_us : NEVER_US;
}

static void expire(struct core *core, struct job *job, int64_t now_us)
{
    job_cancel_waiting(core, job,
                       arena_printf(&core->effects_arena,
                                    "it could no longer end by its deadline, %s",
                                    format_zoned_moment(job->deadline_us).text),
                       now_us);
}

void deadlines_review(struct core *core, int64_t now_us)
{
    while (deadlines_next_us(core) <= now_us) {
        struct submission *submission = deadline_index_first(core);

        deadline_index_remove(core, submission);
        for (struct job *job = submission->jobs; job < submission->jobs + submission->job_count;
             job++) {
            if (job_expiry_us(job) <= now_us)
                expire(core, job, now_us);
            else
                deadline_index_note(core, job);
        }
    }
}
