#include "tools/client/job_details.h"

#include "proto/model/job_spec.h"
#include "proto/model/names.h"
#include "tools/client/endings.h"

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

static bool check_endings(const struct signed_job *job, struct arena *arena, const JobInfo *info,
                          struct error *error)
{
    for (size_t i = 0; i < info->n_earlier; i++)
        if (info->earlier[i]->record &&
            !ending_check(job, arena, info->earlier[i]->record, NULL, error))
            return false;
    return ending_check(job, arena, info->record, NULL, error);
}

bool job_details_unseal(const struct client *client, struct arena *arena, const JobRef *ref,
                        JobInfo *info, struct signed_job *job, struct error *error)
{
    if (!signed_job_open(client, arena, info->signed_job, job, error) ||
        !signed_job_is(job, ref, error) || !check_endings(job, arena, info, error))
        return false;
    if (!job->spec)
        return true;
    if (!job->context)
        return FAIL(error, "the broker did not send the job as its user signed it");

    const JobSpec *spec = job->spec;
    struct job_names names = {job->id, job->position, job->user.holder->name,
                              *info->node ? arena_strdup(arena, name_split(info->node).name) : "%N",
                              job->request->spec_count > 1};

    info->spec = (JobSpec *)spec;
    info->name = spec->name;
    info->comment = spec->comment;
    info->resources = spec->resources;
    info->script = script_path(arena, job);
    info->n_argv = spec->n_argv;
    info->argv = spec->argv;
    info->directory = spec->directory.len ? spec->directory : job->context->directory;
    info->output = blob_of_text(spec_output_path(arena, spec, STREAM_OUT, &names));
    info->error = blob_of_text(spec_output_path(arena, spec, STREAM_ERR, &names));
    return true;
}
