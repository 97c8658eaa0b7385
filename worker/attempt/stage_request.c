#include "worker/attempt/stage_request.h"

#include <inttypes.h>

#include "base/clock.h"
#include "proto/auth/job_request.h"
#include "proto/files/paths.h"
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

/* The copy of a former grid's job with the same id may still be there, so a move changes the name.
 */
static char *copy_path(const struct worker *worker, struct arena *arena, const AttemptId *id)
{
    size_t moves = worker->member.membership->n_former;
    char *path = arena_printf(arena, "%s/job-%s", worker->staging.scratch, stage_name_of(id).text);

    return moves ? arena_printf(arena, "%s-%zu", path, moves) : path;
}

const StageRequest *stage_request_make(const struct worker *worker, struct arena *arena,
                                       const Assignment *assignment, const struct verified_job *job)
{
    const JobContext *context = job->context;

    if (!context->manifest && !job->spec->n_fetch)
        return NULL;

    ARENA_NEW(arena, StageRequest, request, STAGE_REQUEST__INIT);

    request->id = assignment->id;
    request->uid = job->account->uid;
    request->gid = job->account->gid;
    request->groups = job->account->groups;
    request->n_groups = (size_t)job->account->group_count;
    request->umask = environment_umask(job);
    request->user_key = job->user->key;
    request->job_key = job->key;
    request->user = job->key.len ? assignment->user : NULL;
    request->manifest = context->manifest;
    request->directory = job->spec->directory.len ? job->spec->directory : context->directory;
    /*
     * The directory's id lets the stager find that this node shares the submitter's directory, so
     * that the job runs there and needs no copy. A guest or a user of another site gets no id,
     * since their account here could hardly use that directory.
     */
    if (!job->loan && !job->account->is_guest && !job->spec->directory.len &&
        !worker->inventory.no_shared_files)
        request->directory_id = context->directory_id;
    request->attempt = assignment->attempts;
    request->request_id =
        blob_copy(arena, blob_of(request_id(assignment->request).bytes, HASH_BYTES));
    request->position = assignment->position;
    /* The sent files get this time, which is earlier than that of any file that the job writes. */
    request->stamp_s = context->manifest ? clock_wall_us() / SECOND_US - 2 : 0;
    if (context->manifest)
        request->copy = blob_of_text(copy_path(worker, arena, request->id));
    request->fetch = job->spec->fetch;
    request->n_fetch = job->spec->n_fetch;
    request->logs = ARENA_ARRAY(arena, blob, STREAM_COUNT);
    for (int stream = 0; stream < STREAM_COUNT; stream++) {
        const char *path = path_of_output(
            arena, launch_output_path(arena, assignment, job, worker_node_name(worker), stream));

        if (path)
            request->logs[request->n_logs++] = blob_of_text(path);
    }
    return request;
}

bool stage_request_exists(const struct worker *worker, const AttemptId *id)
{
    return path_exists(
        path_format("%s/" STAGES_FOLDER "/%s", worker->state.text, stage_name_of(id).text).text);
}
