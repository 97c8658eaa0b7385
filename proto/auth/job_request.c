#include "proto/auth/job_request.h"

#include <sodium.h>
#include <string.h>

#include "base/text.h"
#include "proto/model/job_spec.h"

static blob root_of(const struct merkle_tree *tree)
{
    return blob_of(tree->nodes[tree->count - 1].bytes, HASH_BYTES);
}

/* Concatenated protobuf messages parse as one, so the environment can be packed last. */
static blob pack_context(struct arena *arena, const JobContext *context, uint32_t *public_bytes)
{
    JobContext public = *context, private = JOB_CONTEXT__INIT;

    private.environment = context->environment;
    private.n_environment = context->n_environment;
    private.sealed_environment = context->sealed_environment;
    public.n_environment = 0;
    public.sealed_environment = (blob){0};

    size_t size = job_context__get_packed_size(context);
    uint8_t *packed = arena_alloc(arena, size);

    *public_bytes = (uint32_t)job_context__pack(&public, packed);
    job_context__pack(&private, packed + *public_bytes);
    return blob_of(packed, size);
}

Submission *submission_sign(struct arena *arena, const struct keys *keys, blob broker_key,
                            const struct submission_parts *parts)
{
    ARENA_NEW(arena, Submission, submission, SUBMISSION__INIT);
    JobRequest request = JOB_REQUEST__INIT;
    struct merkle_tree tree = merkle_build(arena, parts->specs, parts->spec_count);
    uint8_t nonce[NONCE_BYTES];

    submission->context = pack_context(arena, parts->context, &request.public_bytes);
    submission->specs = parts->specs;
    submission->n_specs = parts->spec_count;

    struct hash context_hash = hash_of(PURPOSE_CONTEXT, submission->context);
    struct hash public_hash =
        hash_of(PURPOSE_CONTEXT, blob_of(submission->context.data, request.public_bytes));

    randombytes_buf(nonce, sizeof(nonce));
    request.nonce = blob_of(nonce, sizeof(nonce));
    request.broker_key = broker_key;
    request.context_hash = blob_of(context_hash.bytes, HASH_BYTES);
    request.public_hash = blob_of(public_hash.bytes, HASH_BYTES);
    request.spec_root = root_of(&tree);
    request.spec_count = (uint32_t)parts->spec_count;
    request.recipients = parts->recipients;
    request.n_recipients = parts->recipient_count;
    submission->request = signed_make(arena, keys, PURPOSE_REQUEST, &request);
    return submission;
}

static bool recipients_are_well_formed(const JobRequest *request)
{
    for (size_t i = 0; i < request->n_recipients; i++) {
        const Recipient *each = request->recipients[i];

        if (each->base.n_unknown_fields || !text_is_name(each->site) ||
            each->site_key.len != KEY_BYTES || each->sealing_key.len != KEY_BYTES)
            return false;
    }
    return true;
}

JobRequest *request_unpack(struct arena *arena, const Signed *signed_message, blob broker_key,
                           struct error *error)
{
    JobRequest *request = codec_unpack(arena, &job_request__descriptor, signed_message->body);

    if (!request || request->base.n_unknown_fields || request->nonce.len != NONCE_BYTES ||
        !recipients_are_well_formed(request))
        error_set(error, "the signed request is malformed, or from a newer gpool");
    else if (!blob_equal(request->broker_key, broker_key))
        error_set(error, "the job was signed for another grid");
    else
        return request;
    return NULL;
}

static bool context_has_hash(blob context, blob signed_hash, struct error *error)
{
    return blob_equal(signed_hash, key_blob(hash_of(PURPOSE_CONTEXT, context).bytes)) ||
           FAIL(error, "the job's script or environment is not the one its user signed");
}

JobContext *request_check_context(struct arena *arena, const JobRequest *request, blob context,
                                  bool is_public_part, struct error *error)
{
    blob signed_hash = is_public_part ? request->public_hash : request->context_hash;

    return context_has_hash(context, signed_hash, error) ? context_unpack(arena, context, error)
                                                         : NULL;
}

bool request_agrees_with_spec(const JobRequest *request, const JobSpec *spec, struct error *error)
{
    if (!request->n_recipients != !spec->sealed.len || (request->n_recipients && !spec->n_sites))
        return FAIL(error, "only a part of the submission is sealed");
    for (size_t i = 0, at; request->n_recipients && i < spec->n_sites; i++) {
        for (at = 0; at < request->n_recipients; at++)
            if (strcmp(request->recipients[at]->site, spec->sites[i]) == 0)
                break;
        if (at == request->n_recipients)
            return FAIL(error, "the job allows site %s, but is not sealed to it", spec->sites[i]);
    }
    return true;
}

JobSpec *request_check_spec(struct arena *arena, const JobRequest *request,
                            const Assignment *assignment, struct error *error)
{
    bool in_batch = request->spec_count > 1;

    if (!merkle_verify(request->spec_root, request->spec_count, in_batch ? assignment->position : 0,
                       assignment->spec, assignment->proof)) {
        error_set(error, "it is not the job that its user signed");
        return NULL;
    }

    JobSpec *spec = spec_unpack(arena, assignment->spec, error);

    if (spec && !request_agrees_with_spec(request, spec, error))
        return NULL;
    if (spec && (in_batch ? spec->n_array > 0 : assignment->position >= spec_task_count(spec))) {
        error_set(error, "it is not among the tasks that its user signed");
        return NULL;
    }
    return spec;
}

static bool check_submission(struct arena *arena, const Submission *submission,
                             const JobRequest *request, struct merkle_tree *tree,
                             struct error *error)
{
    if (!submission->n_specs || submission->n_specs > SUBMISSION_MOST_JOBS)
        return FAIL(error, "a submission must have 1 to %d jobs", SUBMISSION_MOST_JOBS);
    if (!context_has_hash(submission->context, request->context_hash, error))
        return false;
    *tree = merkle_build(arena, submission->specs, submission->n_specs);
    return (request->spec_count == submission->n_specs &&
            blob_equal(request->spec_root, root_of(tree))) ||
           FAIL(error, "the jobs are not the ones their user signed");
}

JobRequest *submission_verify(struct arena *arena, const Submission *submission,
                              const uint8_t *user_key, blob broker_key, struct merkle_tree *tree,
                              struct error *error)
{
    if (!signed_verify(submission->request, user_key, PURPOSE_REQUEST)) {
        error_set(error, "the job does not carry its user's signature");
        return NULL;
    }

    JobRequest *request = request_unpack(arena, submission->request, broker_key, error);

    return request && check_submission(arena, submission, request, tree, error) ? request : NULL;
}

struct hash request_id(const Signed *signed_message)
{
    return hash_of(PURPOSE_REQUEST, signed_message->body);
}

blob context_public_part(const Signed *signed_message, blob context)
{
    struct arena arena = {0};
    const JobRequest *request =
        codec_unpack(&arena, &job_request__descriptor, signed_message->body);

    context.len = MIN(context.len, request ? request->public_bytes : 0);
    arena_free(&arena);
    return context;
}
