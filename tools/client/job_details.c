#include "tools/client/job_details.h"

#include "proto/model/job_spec.h"
#include "proto/model/names.h"
#include "tools/client/endings.h"
#include "tools/client/submitted.h"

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
    /* A worker of gpool 0.1.0 did not keep a job's signature for a broker that is restored. */
    if (info->signed_job && !info->signed_job->request && !ref->has_index &&
        submitted_agrees(client, ref->id, (struct hash){{0}}, 0)) {
        *job = (struct signed_job){0};
        info->warning = "the broker does not have the job's signature, so none of this is verified";
        return true;
    }
    if (!signed_job_open(client, arena, info->signed_job, job, error) ||
        !signed_job_is(job, ref, error) || !check_endings(job, arena, info, error))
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
