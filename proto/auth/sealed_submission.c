#include "proto/auth/sealed_submission.h"

#include <sodium.h>
#include <string.h>

#include "proto/auth/sealed_job.h"
#include "proto/model/job_spec.h"

/* The jobs that allow the same sites share a key. A site thus reads only the jobs that allow it. */
struct job_group {
    JobSpec allowed; /* only its `sites` are set */
    blob key;
};

struct sealer {
    struct arena *arena;
    const struct member *signer;
    const struct sealing_sites *sites;
    struct hash directory_key;
    struct job_group groups[SUBMISSION_MOST_JOB_KEYS];
    size_t group_count;
    char **any_sites;
    const PairKey *own_pair_key; /* that of the site where it is submitted */
};

static blob random_key(struct arena *arena)
{
    blob key = blob_of(arena_alloc(arena, KEY_BYTES), KEY_BYTES);

    crypto_aead_xchacha20poly1305_ietf_keygen(key.data);
    return key;
}

static bool have_same_sites(const JobSpec *a, const JobSpec *b)
{
    for (size_t i = 0; i < a->n_sites; i++)
        if (!spec_allows_site(b, a->sites[i]))
            return false;
    for (size_t i = 0; i < b->n_sites; i++)
        if (!spec_allows_site(a, b->sites[i]))
            return false;
    return true;
}

/* Sets the spec's `key_index`, and adds a group if no earlier spec allows the same sites. */
static bool choose_group(struct sealer *sealer, JobSpec *spec, struct error *error)
{
    for (spec->key_index = 0; spec->key_index < sealer->group_count; spec->key_index++)
        if (have_same_sites(&sealer->groups[spec->key_index].allowed, spec))
            return true;
    if (sealer->group_count == SUBMISSION_MOST_JOB_KEYS)
        return FAIL(error,
                    "the jobs of a batch can have at most %d different --site lists; split it",
                    SUBMISSION_MOST_JOB_KEYS);

    struct job_group *group = &sealer->groups[sealer->group_count++];

    group->key = random_key(sealer->arena);
    group->allowed.n_sites = spec->n_sites;
    group->allowed.sites = ARENA_ARRAY(sealer->arena, char *, spec->n_sites);
    for (size_t i = 0; i < spec->n_sites; i++)
        group->allowed.sites[i] = arena_strdup(sealer->arena, spec->sites[i]);
    return true;
}

static bool seal_spec(struct sealer *sealer, blob packed, blob *sealed, struct error *error)
{
    struct arena scratch = {0};
    JobSpec *spec = codec_unpack(&scratch, &job_spec__descriptor, packed);

    if (spec && !spec->n_sites) {
        spec->any_site = true;
        spec->sites = sealer->any_sites;
        spec->n_sites = 1 + sealer->sites->lender_count;
    }

    bool is_sealed = spec ? choose_group(sealer, spec, error)
                          : FAIL(error, "the job's description is malformed");

    if (is_sealed) {
        JobSpec clear = spec_seal(&scratch, spec, sealer->groups[spec->key_index].key.data,
                                  sealer->directory_key.bytes);

        *sealed = codec_pack(sealer->arena, &clear);
    }
    arena_free(&scratch);
    return is_sealed;
}

/* Adds the site to the recipients, unless it is there already or may read none of the jobs. */
static bool add_recipient(struct sealer *sealer, const Recipient *site, const SubmissionKeys *all,
                          struct submission_parts *parts, struct error *error)
{
    const struct member *signer = sealer->signer;
    bool is_here = site == sealer->sites->here, is_home = site == sealer->sites->home;
    bool reads_any = false;
    SubmissionKeys keys = SUBMISSION_KEYS__INIT;

    for (size_t i = 0; i < parts->recipient_count; i++)
        if (strcmp(parts->recipients[i]->site, site->site) == 0)
            return true;
    keys.context = all->context;
    keys.environment = is_here ? all->environment : (blob){0};
    keys.jobs = ARENA_ARRAY(sealer->arena, blob, sealer->group_count);
    keys.n_jobs = sealer->group_count;
    for (size_t i = 0; i < sealer->group_count; i++) {
        bool reads = is_here || is_home || spec_allows_site(&sealer->groups[i].allowed, site->site);

        keys.jobs[i] = reads ? sealer->groups[i].key : (blob){0};
        reads_any |= reads;
    }
    if (!reads_any)
        return true;

    ARENA_NEW(sealer->arena, Recipient, recipient, *site);

    parts->recipients[parts->recipient_count++] = recipient;
    if (is_home) {
        recipient_set_keys(sealer->arena, recipient, site->keys.data, &keys);
        return true;
    }

    const PairKey *pair =
        unsealer_pair_key(sealer->arena, (struct unsealer){&signer->keys, signer->keyring},
                          signer->identity.holder, site->sealing_key);

    if (!pair)
        return FAIL(error, "the sealing key of site %s is not valid; tell its operator",
                    site->site);
    if (is_here)
        sealer->own_pair_key = pair;
    /* A job passes on the home key that it was given, for the jobs that its jobs submit. */
    keys.home = is_here ? (Recipient *)sealer->sites->home
                        : recipient_home_for(sealer->arena, &signer->keys, sealer->sites->here,
                                             sealer->own_pair_key, site->site);
    recipient_set_keys(sealer->arena, recipient, pair->key.data, &keys);
    return true;
}

static bool add_recipients(struct sealer *sealer, const SubmissionKeys *keys,
                           struct submission_parts *parts, struct error *error)
{
    const struct sealing_sites *sites = sealer->sites;

    parts->recipients =
        ARENA_ARRAY(sealer->arena, Recipient *, 2 + sites->named_count + sites->lender_count);

    bool added = add_recipient(sealer, sites->here, keys, parts, error) &&
                 (!sites->home || add_recipient(sealer, sites->home, keys, parts, error));

    for (size_t i = 0; added && i < sites->named_count; i++)
        added = add_recipient(sealer, sites->named[i], keys, parts, error);
    for (size_t i = 0; added && i < sites->lender_count; i++)
        added = add_recipient(sealer, sites->lenders[i], keys, parts, error);
    return added;
}

Submission *submission_seal(struct arena *arena, const struct member *signer,
                            const struct submission_parts *parts, const struct sealing_sites *sites,
                            struct error *error)
{
    struct sealer sealer = {arena, signer, sites,
                            keyed_hash(signer->keys.seed, "gpool directory key", "", 0)};
    SubmissionKeys keys = SUBMISSION_KEYS__INIT;

    keys.context = random_key(arena);
    keys.environment = random_key(arena);
    sealer.any_sites = ARENA_ARRAY(arena, char *, 1 + sites->lender_count);
    sealer.any_sites[0] = sites->here->site;
    for (size_t i = 0; i < sites->lender_count; i++)
        sealer.any_sites[1 + i] = sites->lenders[i]->site;

    JobContext context = context_seal(arena, parts->context, &keys, sealer.directory_key.bytes);
    struct submission_parts sealed = {&context, ARENA_ARRAY(arena, blob, parts->spec_count),
                                      parts->spec_count};

    for (size_t i = 0; i < parts->spec_count; i++)
        if (!seal_spec(&sealer, parts->specs[i], &sealed.specs[i], error))
            return NULL;
    return add_recipients(&sealer, &keys, &sealed, error)
               ? submission_sign(arena, &signer->keys, signer->membership->grid->broker_key,
                                 &sealed)
               : NULL;
}
