#include "tools/client/job_details.h"

#include "proto/model/job_spec.h"
#include "proto/model/names.h"

static blob script_path(struct arena *arena, const struct signed_job *job)
{
    const char *name = blob_text(arena, job->spec->argv[0]);

    if (!job->context->script.len)
        return (blob){0};
    return blob_of_text(
        *name == '/'
            ? name
            : arena_printf(arena, "%s/%s", blob_text(arena, job->context->directory), name));
}

bool job_details_unseal(const struct client *client, struct arena *arena, const JobRef *ref,
                        JobInfo *info, struct signed_job *job, struct error *error)
{
    /* A broker that was restored from a backup may know a job only from its node's report. */
    if (info->signed_job && !info->signed_job->request) {
        *job = (struct signed_job){0};
        return true;
    }
    if (!signed_job_open(client, arena, info->signed_job, job, error) ||
        !signed_job_is(job, ref, error))
        return false;
    if (!job->context)
        return FAIL(error, "the broker did not send the job as its user signed it");

    const JobSpec *spec = job->spec;
    struct job_names names = {job->id, job->position, job->user.holder->name,
                              *info->node ? arena_strdup(arena, name_split(info->node).name) : "%N",
                              job->request->spec_count > 1};

    info->spec = (JobSpec *)spec;
    info->script = script_path(arena, job);
    info->n_argv = spec->n_argv;
    info->argv = spec->argv;
    info->directory = spec->directory.len ? spec->directory : job->context->directory;
    info->output = blob_of_text(spec_output_path(arena, spec, STREAM_OUT, &names));
    info->error = blob_of_text(spec_output_path(arena, spec, STREAM_ERR, &names));
    return true;
}
