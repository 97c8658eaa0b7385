#include "tools/submit/destination.h"

#include <inttypes.h>
#include <string.h>

#include "base/log.h"
#include "proto/model/job_spec.h"
#include "proto/model/names.h"

enum {
    FIRST_PAUSE_MS = 10,
    LONGEST_PAUSE_MS = 500
};

void destination_mention(const JobInfo *job, const JobInfo *told)
{
    if (*job->node && !(told && strcmp(told->node, job->node) == 0))
        log_line("job %" PRIu64 " went to node %s, at site %s", job->id, name_split(job->node).name,
                 job->site);
}

const JobInfo *destination_await(struct context *context, JobRef *ref)
{
    const JobInfo *placed = NULL;
    bool is_waiting = true;

    context->client.patient = true;
    for (int pause_ms = FIRST_PAUSE_MS; is_waiting;
         pause_ms = MIN(2 * pause_ms, LONGEST_PAUSE_MS)) {
        struct arena arena = {0};
        const JobInfo *job = context_show(context, &arena, ref);

        if (job && job->record->state != JOB_STATE__PENDING)
            placed = codec_clone(&context->arena, job);
        is_waiting = job && !placed && client_pause(&context->client, pause_ms);
        arena_free(&arena);
    }
    if (placed)
        destination_mention(placed, NULL);
    return placed;
}
