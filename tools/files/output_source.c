#include "tools/files/output_source.h"

#include <inttypes.h>

#include "base/log.h"
#include "base/text.h"
#include "proto/files/sealed_outputs.h"
#include "proto/model/job_spec.h"

/* The broker may have made up such a job, so its files go only into a folder that the user names.
 */
static bool accept_doubt(const struct fetch_session *session, const struct signed_job *job,
                         struct error *error)
{
    if (signed_job_is_proven(job, error))
        return true;
    if (!session->folder_was_named)
        return FAIL(error, "%s; fetch it into a new folder with --into", error->text);
    log_line("warning: %s", error->text);
    return true;
}

bool output_source_open(struct output_source *source, struct arena *arena,
                        const struct fetch_session *session, const FilesGrant *grant,
                        const JobRef *ref, struct error *error)
{
    *source = (struct output_source){arena, grant};
    return signed_job_open(session->client, arena, grant->job, &source->job, error) &&
           signed_job_is(&source->job, ref, error) && accept_doubt(session, &source->job, error) &&
           ending_check(&source->job, arena, grant->info->record, NULL, error) &&
           ending_check(&source->job, arena, grant->attempt->record, &source->ending, error);
}

/* The label may name the folder for the files, so the broker may not choose it. */
const char *output_source_label(const struct output_source *source, struct arena *arena)
{
    const struct signed_job *job = &source->job;

    return job->spec && job->spec->n_array
               ? arena_printf(arena, "%" PRIu64 "_%u", job->id - job->position,
                              spec_array_index(job->spec, job->position))
               : arena_printf(arena, "%" PRIu64, job->id);
}

struct patterns output_source_allowed(const struct output_source *source, struct arena *arena)
{
    static const blob everything = {1, (uint8_t *)"."};
    const struct signed_job *job = &source->job;

    if (!job->spec)
        return (struct patterns){&everything, 1};

    struct name_parts node = name_split(source->grant->attempt->node);
    struct job_names names = {job->id, job->position, job->user.holder->name,
                              text_is_name(node.name) ? node.name : "node",
                              job->request->spec_count > 1};
    blob *allowed = ARENA_ARRAY(arena, blob, job->spec->n_fetch + STREAM_COUNT);
    size_t count = 0;

    for (size_t i = 0; i < job->spec->n_fetch; i++)
        allowed[count++] = blob_copy(arena, job->spec->fetch[i]);
    for (int stream = 0; stream < STREAM_COUNT; stream++) {
        const char *path =
            path_of_output(arena, spec_output_path(source->arena, job->spec, stream, &names));

        if (path)
            allowed[count++] = blob_of_text(path);
    }
    return (struct patterns){allowed, count};
}

/* Whether the attempt may have been followed by another, whatever the broker says of the job. */
static bool was_cut_off(const struct output_source *source)
{
    const Ending *ending = source->ending.ending;

    return source->job.key &&
           (!ending || (ending->end_reason != END_REASON__END_REASON_EXITED &&
                        ending->end_reason != END_REASON__END_REASON_TIMED_OUT &&
                        ending->end_reason != END_REASON__END_REASON_OUT_OF_MEMORY));
}

void output_source_mention_attempt(const struct output_source *source)
{
    const JobRecord *last = source->grant->info->record, *attempt = source->grant->attempt->record;
    bool is_last = attempt->state == last->state && attempt->serial == last->serial &&
                   attempt->epoch == last->epoch;

    if (!is_last || was_cut_off(source))
        log_line("these are the files that attempt %u of job %" PRIu64 " left, which ended as %s",
                 attempt->attempts, source->job.id, job_state_name(attempt->state));
}

const char *output_source_directory(const struct output_source *source, struct arena *arena,
                                    struct error *error)
{
    const struct signed_job *job = &source->job;
    const JobRecord *record = source->grant->info->record;
    uint64_t id = job->id;

    if (!job_state_is_final(record->state))
        error_set(error, "job %" PRIu64 " has not ended; wait for it with 'gpool wait %" PRIu64 "'",
                  id, id);
    else if (!record->exited)
        error_set(error, "job %" PRIu64 " left nothing to fetch: it ended as %s, %s", id,
                  job_state_name(record->state), record->reason);
    else if (record->has_outputs)
        error_set(error, "the broker withholds the files that job %" PRIu64 " left", id);
    else
        return blob_text(arena, job->spec && job->spec->directory.len ? job->spec->directory
                                : job->context                        ? job->context->directory
                                                                      : blob_of_text("."));
    return NULL;
}

static bool is_of_attempt(const struct output_source *source, const Outputs *outputs,
                          blob paths_hash, struct error *error)
{
    const struct signed_job *job = &source->job;
    AttemptId id = attempt_id_of(job->id, source->grant->attempt->record);

    if (!blob_equal(outputs->request_id, blob_of(job->request_id.bytes, HASH_BYTES)) ||
        outputs->position != job->position)
        return FAIL(error, "they are those of another job");
    if (!attempt_id_equal(outputs->id, &id))
        return FAIL(error, "they are those of another attempt");
    return blob_equal(outputs->paths_hash, paths_hash) ||
           FAIL(error, "they answer a request for other paths");
}

static const FileManifest *unseal_manifest(const struct output_source *source,
                                           const FileManifest *manifest, blob paths_hash,
                                           struct error *error)
{
    const Certificate *certificate;
    struct identity worker;
    const Outputs *outputs =
        outputs_unseal(source->arena, manifest, source->job.key, &certificate, error);

    if (!outputs ||
        !(signed_job_check_worker(&source->job, source->arena, certificate, &worker, error) ||
          FAIL(error, "their list is signed, but %s", error->text)) ||
        !is_of_attempt(source, outputs, paths_hash, error))
        return NULL;
    if (!source->ending.ending || blob_equal(source->ending.worker.holder->key, worker.holder->key))
        return outputs->manifest;
    error_set(error, "they come from node %s, which did not run the job", worker.holder->name);
    return NULL;
}

const FileManifest *output_source_check(const struct output_source *source,
                                        const FileManifest *manifest, blob paths_hash,
                                        struct error *error)
{
    if (!source->job.key || (!manifest->index.len && !manifest->sealed.len))
        return manifest;
    manifest = unseal_manifest(source, manifest, paths_hash, error);
    if (!manifest)
        error_set(error, "refused the files that the broker has for job %" PRIu64 ": %s",
                  source->job.id, error->text);
    return manifest;
}
