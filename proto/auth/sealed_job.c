#include "proto/auth/sealed_job.h"

#include <string.h>

#include "proto/model/job_spec.h"

#define PURPOSE_CONSENT "gpool site consent"
#define PURPOSE_SEALED_CONTEXT "gpool sealed context"
#define PURPOSE_SEALED_KEYS "gpool sealed keys"
#define PURPOSE_SEALED_SPEC "gpool sealed spec"
enum {
    SIZE_STEP_BYTES = 4096
};

/*
 * These are the fields of a spec that are sealed. Only they are taken from the sealed part, or a
 * user could show the broker one time limit and the worker another.
 */
static void copy_secret_fields(JobSpec *to, const JobSpec *from)
{
    to->argv = from->argv;
    to->n_argv = from->n_argv;
    to->directory = from->directory;
    to->output = from->output;
    to->error = from->error;
    to->variables = from->variables;
    to->n_variables = from->n_variables;
    to->slurm_variables = from->slurm_variables;
    to->n_slurm_variables = from->n_slurm_variables;
    to->fetch = from->fetch;
    to->n_fetch = from->n_fetch;
    to->terminal = from->terminal;
}

static uint64_t directory_hash(const uint8_t *key, blob directory)
{
    if (!directory.len)
        return 0;

    struct hash hash = keyed_hash(key, "gpool directory", directory.data, directory.len);

    /* The lowest bit is set because 0 means that there is no directory. */
    return get_big_endian(hash.bytes, sizeof(uint64_t)) | 1;
}

static blob seal_message(struct arena *arena, const uint8_t *key, const char *purpose,
                         const void *message)
{
    return seal(arena, key, blob_of_text(purpose), codec_pack(arena, message));
}

static void *unseal_message(struct arena *arena, blob key, const char *purpose, blob sealed,
                            const ProtobufCMessageDescriptor *type)
{
    blob plain;

    return key.len == KEY_BYTES && unseal(arena, key.data, blob_of_text(purpose), sealed, &plain)
               ? codec_unpack(arena, type, plain)
               : NULL;
}

JobSpec spec_seal(struct arena *arena, const JobSpec *spec, const uint8_t *job_key,
                  const uint8_t *directory_key)
{
    JobSpec clear = *spec, secret = JOB_SPEC__INIT;

    copy_secret_fields(&clear, &secret);
    copy_secret_fields(&secret, spec);
    clear.sealed = seal_message(arena, job_key, PURPOSE_SEALED_SPEC, &secret);
    clear.directory_hash = directory_hash(directory_key, spec->directory);
    return clear;
}

JobContext context_seal(struct arena *arena, const JobContext *context, const SubmissionKeys *keys,
                        const uint8_t *directory_key)
{
    JobContext clear = JOB_CONTEXT__INIT, secret = *context, environment = JOB_CONTEXT__INIT;

    environment.environment = context->environment;
    environment.n_environment = context->n_environment;
    secret.n_environment = 0;
    clear.sealed = seal_message(arena, keys->context.data, PURPOSE_SEALED_CONTEXT, &secret);
    clear.directory_hash = directory_hash(directory_key, context->directory);
    if (environment.n_environment)
        clear.sealed_environment =
            seal_message(arena, keys->environment.data, PURPOSE_SEALED_CONTEXT, &environment);
    if (context->manifest) {
        ARENA_NEW(arena, FileManifest, manifest, FILE_MANIFEST__INIT);

        manifest->index = context->manifest->index;
        manifest->samples = context->manifest->samples;
        manifest->n_samples = context->manifest->n_samples;
        /* The exact size would help to confirm a guess at a small file's content. */
        manifest->bytes = (context->manifest->bytes / SIZE_STEP_BYTES + 1) * SIZE_STEP_BYTES;
        clear.manifest = manifest;
    }
    return clear;
}

void recipient_set_keys(struct arena *arena, Recipient *recipient, const uint8_t *key,
                        const SubmissionKeys *keys)
{
    recipient->keys = seal_message(arena, key, PURPOSE_SEALED_KEYS, keys);
}

static struct hash home_key(const PairKey *home, const char *site)
{
    return keyed_hash(home->key.data, "gpool home key", site, strlen(site));
}

static blob consent_text(struct arena *arena, const Recipient *home, const char *site)
{
    blob text = blob_of(arena_alloc(arena, KEY_BYTES + strlen(site) + 1), KEY_BYTES + strlen(site));

    memcpy(text.data, home->sealing_key.data, KEY_BYTES);
    memcpy(text.data + KEY_BYTES, site, strlen(site) + 1);
    return text;
}

Recipient *recipient_home_for(struct arena *arena, const struct keys *user, const Recipient *home,
                              const PairKey *pair_key, const char *site)
{
    ARENA_NEW(arena, Recipient, made, *home);

    made->keys = blob_copy(arena, key_blob(home_key(pair_key, site).bytes));
    made->consent = blob_of(arena_alloc(arena, SIGNATURE_BYTES), SIGNATURE_BYTES);
    signature_make(made->consent.data, user, PURPOSE_CONSENT, consent_text(arena, home, site));
    return made;
}

const Recipient *request_recipient(const JobRequest *request, blob site_key)
{
    for (size_t i = 0; i < request->n_recipients; i++)
        if (blob_equal(request->recipients[i]->site_key, site_key))
            return request->recipients[i];
    return NULL;
}

static const SubmissionKeys *unseal_keys(struct arena *arena, const Recipient *recipient, blob key)
{
    return unseal_message(arena, key, PURPOSE_SEALED_KEYS, recipient->keys,
                          &submission_keys__descriptor);
}

const SubmissionKeys *request_unseal_keys(struct arena *arena, const JobRequest *request,
                                          const Claim *user, struct unsealer unsealer)
{
    const SubmissionKeys *keys = NULL;

    for (size_t i = 0; !keys && i < request->n_recipients; i++) {
        const Recipient *each = request->recipients[i];
        const PairKey *pair = unsealer_pair_key(arena, unsealer, user, each->sealing_key);

        keys = pair ? unseal_keys(arena, each, pair->key) : NULL;
    }
    return keys && (!keys->home || keys->home->keys.len == KEY_BYTES) ? keys : NULL;
}

bool request_has_consent(struct arena *arena, const JobRequest *request, const Claim *user)
{
    const Recipient *home = request->n_recipients == 2 ? request->recipients[1] : NULL;

    return home && home->consent.len == SIGNATURE_BYTES &&
           signature_verify(home->consent.data, user->key.data, PURPOSE_CONSENT,
                            consent_text(arena, home, request->recipients[0]->site));
}

const SubmissionKeys *request_unseal_home_keys(struct arena *arena, const JobRequest *request,
                                               const Claim *user, struct unsealer unsealer)
{
    const Recipient *home = request->recipients[1];
    const PairKey *pair = unsealer_pair_key(arena, unsealer, user, home->sealing_key);

    return pair ? unseal_keys(arena, home,
                              key_blob(home_key(pair, request->recipients[0]->site).bytes))
                : NULL;
}

const uint8_t *spec_job_key(const JobSpec *spec, const SubmissionKeys *keys)
{
    return spec->key_index < keys->n_jobs && keys->jobs[spec->key_index].len == KEY_BYTES
               ? keys->jobs[spec->key_index].data
               : NULL;
}

JobSpec *spec_unseal(struct arena *arena, const JobSpec *spec, const SubmissionKeys *keys,
                     struct error *error)
{
    const uint8_t *key = spec_job_key(spec, keys);
    const JobSpec *secret = key ? unseal_message(arena, key_blob(key), PURPOSE_SEALED_SPEC,
                                                 spec->sealed, &job_spec__descriptor)
                                : NULL;
    ARENA_NEW(arena, JobSpec, whole, *spec);

    if (!secret || secret->base.n_unknown_fields) {
        error_set(error, "the job's command is not sealed to this site, or is from a newer gpool");
        return NULL;
    }
    copy_secret_fields(whole, secret);
    whole->sealed = (blob){0};
    return spec_validate(whole, error) ? whole : NULL;
}

JobContext *context_unseal(struct arena *arena, const JobContext *context,
                           const SubmissionKeys *keys, struct error *error)
{
    JobContext *whole = unseal_message(arena, keys->context, PURPOSE_SEALED_CONTEXT,
                                       context->sealed, &job_context__descriptor);
    const JobContext *environment =
        context->sealed_environment.len && keys->environment.len
            ? unseal_message(arena, keys->environment, PURPOSE_SEALED_CONTEXT,
                             context->sealed_environment, &job_context__descriptor)
            : &(JobContext)JOB_CONTEXT__INIT;

    if (!whole || !environment) {
        error_set(error, "the job's script or environment cannot be unsealed");
        return NULL;
    }
    whole->environment = environment->environment;
    whole->n_environment = environment->n_environment;
    return context_validate(whole, error) ? whole : NULL;
}
