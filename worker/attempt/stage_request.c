#include "worker/attempt/stage_request.h"

#include <inttypes.h>

#include "proto/auth/job_request.h"
#include "proto/files/paths.h"
#include "worker/attempt/attempt.h"
#include "worker/exec/environment.h"
#include "worker/exec/launch_spec.h"
#include "worker/ipc/stager.h"

struct stage_name stage_name_of(const AttemptId *id)
{
    struct stage_name name;

    snprintf(name.text, sizeof(name.text), "%" PRIu64 "-%" PRIu64 "-%u", id->job_id, id->epoch,
             id->serial);
    return name;
}

bool stage_name_parse(const char *name, AttemptId *id)
{
    char *at;

    id->job_id = strtoull(name, &at, 10);
    id->epoch = strtoull(at + (*at != '\0'), &at, 10);
    id->serial = (uint32_t)strtoul(at + (*at != '\0'), &at, 10);
    return !*at;
}

const StageRequest *stage_request_make(const struct worker *worker, struct arena *arena,
                                       const Assignment *assignment, const struct verified_job *job)
{
    const JobContext *context = job->context;

    if (!context->manifest && !job->spec->n_fetch)
        return NULL;

    ARENA_NEW(arena, StageRequest, order, STAGE_REQUEST__INIT);

    order->id = assignment->id;
    order->uid = job->account->uid;
    order->gid = job->account->gid;
    order->groups = job->account->groups;
    order->n_groups = (size_t)job->account->group_count;
    order->umask = environment_umask(job);
    order->user_key = job->user->key;
    order->manifest = context->manifest;
    order->directory = job->spec->directory.len ? job->spec->directory : context->directory;
    /* Under a stranger's account, even a directory that is shared would be of little use. */
    if (!job->loan && !job->account->is_guest && !job->spec->directory.len &&
        !worker->inventory.no_shared_files)
        order->directory_id = context->directory_id;
    order->attempt = assignment->attempts;
    order->request_id =
        blob_copy(arena, blob_of(request_id(assignment->request).bytes, HASH_BYTES));
    order->position = assignment->position;
    /* Before anything that the job writes. */
    order->stamp_s = context->manifest ? clock_wall_us() / SECOND_US - 2 : 0;
    if (context->manifest)
        order->copy = blob_of_text(arena_printf(arena, "%s/job-%s", worker->stages.scratch,
                                                stage_name_of(order->id).text));
    order->fetch = job->spec->fetch;
    order->n_fetch = job->spec->n_fetch;
    order->logs = ARENA_ARRAY(arena, blob, STREAM_COUNT);
    for (int stream = 0; stream < STREAM_COUNT; stream++) {
        const char *path =
            path_of_output(arena, launch_output_path(arena, assignment, job,
                                                     worker->member.identity.holder->name, stream));

        if (path)
            order->logs[order->n_logs++] = blob_of_text(path);
    }
    return order;
}

bool stage_request_exists(const struct worker *worker, const AttemptId *id)
{
    return path_exists(
        path_format("%s/" STAGES_FOLDER "/%s", worker->state.text, stage_name_of(id).text).text);
}
