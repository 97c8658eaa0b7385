#include "proto/auth/site_policy.h"

#include <string.h>

#include "proto/model/loan.h"

/* Existing members' folders have this file, so it keeps an older word for a site policy. */
#define SITE_POLICY_FILE "charter"
enum {
    FILE_MOST_BYTES = 8 * 1024 * 1024
};

static bool is_well_formed(const SitePolicy *site_policy, struct error *error)
{
    if (!site_policy || site_policy->base.n_unknown_fields || site_policy->version > INT64_MAX)
        return FAIL(error, "the site policy is malformed, or from a newer gpool");
    if (site_policy->n_loans > SITE_POLICY_MOST_LOANS ||
        site_policy->n_revoked > SITE_POLICY_MOST_REVOKED)
        return FAIL(error, "a site can trust at most %d other sites, and revoke at most %d keys",
                    SITE_POLICY_MOST_LOANS, SITE_POLICY_MOST_REVOKED);
    for (size_t i = 0; i < site_policy->n_revoked; i++)
        if (site_policy->revoked[i]->key.len != KEY_BYTES ||
            site_policy->revoked[i]->transport_key.len != KEY_BYTES)
            return FAIL(error, "a revoked key is malformed");
    for (size_t i = 0; i < site_policy->n_loans; i++)
        if (!loan_validate(site_policy->loans[i], error))
            return false;
    return true;
}

SitePolicy *site_policy_verify(struct arena *arena, const SignedSitePolicy *signed_policy,
                               blob site_key, blob broker_key, struct identity *signer,
                               struct error *error)
{
    if (!certificate_verify(arena, signed_policy->signer, signer, error))
        return NULL;
    if (!blob_equal(signer->site->key, site_key) || signer->holder->invitation ||
        signer->holder->role != ROLE__ROLE_OPERATOR ||
        !signed_verify(signed_policy->site_policy, signer->holder->key.data, PURPOSE_SITE_POLICY)) {
        error_set(error, "the site policy is not signed by an operator of this site");
        return NULL;
    }

    SitePolicy *site_policy =
        codec_unpack(arena, &site_policy__descriptor, signed_policy->site_policy->body);

    return is_well_formed(site_policy, error) &&
                   (blob_equal(site_policy->broker_key, broker_key) ||
                    FAIL(error, "the site policy is for another grid"))
               ? site_policy
               : NULL;
}

SitePolicy *site_policy_read(struct arena *arena, const SignedSitePolicy *signed_policy)
{
    SitePolicy *site_policy =
        signed_policy && signed_policy->site_policy
            ? codec_unpack(arena, &site_policy__descriptor, signed_policy->site_policy->body)
            : NULL;

    return site_policy ? site_policy
                       : arena_copy(arena, &(SitePolicy)SITE_POLICY__INIT, sizeof(SitePolicy));
}

Loan *site_policy_loan(const SitePolicy *site_policy, const char *site)
{
    for (size_t i = 0; i < site_policy->n_loans; i++)
        if (strcmp(site_policy->loans[i]->site, site) == 0)
            return site_policy->loans[i];
    return NULL;
}

static void keep(struct kept_site_policy *kept, const KeptSitePolicy *file)
{
    struct arena before = kept->arena;

    kept->arena = (struct arena){0};
    kept->file = codec_clone(&kept->arena, file);
    kept->terms = site_policy_read(&kept->arena, kept->file->newest);
    arena_free(&before);
}

static struct path policy_path(const char *folder)
{
    return path_format("%s/" SITE_POLICY_FILE, folder);
}

void kept_site_policy_end_former_loans(struct kept_site_policy *kept, const struct member *member)
{
    if (!blob_equal(kept->terms->broker_key, member->membership->grid->broker_key))
        kept->terms->n_loans = 0;
}

bool kept_site_policy_load(struct kept_site_policy *kept, const struct member *member,
                           const char *folder, struct error *error)
{
    struct path path = policy_path(folder);
    struct buffer bytes = {0};
    struct arena arena = {0};
    struct identity signer;

    *kept = (struct kept_site_policy){0};
    keep(kept, &(KeptSitePolicy)KEPT_SITE_POLICY__INIT);
    if (!path_exists(path.text))
        return true;
    if (!file_read(path.text, FILE_MOST_BYTES, &bytes, error))
        return false;

    const KeptSitePolicy *file =
        codec_unpack(&arena, &kept_site_policy__descriptor, blob_of(bytes.data, bytes.len));
    bool sound =
        file && file->newest && certificate_verify(&arena, file->newest->signer, &signer, error);

    if (sound && blob_equal(signer.site->key, member->identity.site->key)) {
        blob broker_key = site_policy_read(&arena, file->newest)->broker_key;

        sound =
            site_policy_verify(&arena, file->newest, signer.site->key, broker_key, &signer, error);
        if (sound)
            keep(kept, file);
        kept_site_policy_end_former_loans(kept, member);
    }
    buffer_free(&bytes);
    arena_free(&arena);
    return sound || FAIL(error, "%s is damaged; remove it, and the broker's copy takes its place",
                         path.text);
}

bool kept_site_policy_revokes(const struct kept_site_policy *kept, blob key)
{
    for (size_t i = 0; i < kept->file->n_revoked; i++)
        if (blob_equal(kept->file->revoked[i]->key, key))
            return true;
    return false;
}

static bool merge_and_save(struct kept_site_policy *kept, struct arena *arena, const char *folder,
                           const SignedSitePolicy *signed_policy, const SitePolicy *site_policy,
                           struct error *error)
{
    KeptSitePolicy file = KEPT_SITE_POLICY__INIT;

    file.newest = (SignedSitePolicy *)signed_policy;
    file.revoked = ARENA_ARRAY(arena, RevokedKey *, kept->file->n_revoked + site_policy->n_revoked);
    for (size_t i = 0; i < kept->file->n_revoked; i++)
        file.revoked[file.n_revoked++] = kept->file->revoked[i];
    for (size_t i = 0; i < site_policy->n_revoked; i++)
        if (!kept_site_policy_revokes(kept, site_policy->revoked[i]->key))
            file.revoked[file.n_revoked++] = site_policy->revoked[i];

    blob packed = codec_pack(arena, &file);

    keep(kept, &file);
    return file_write(policy_path(folder).text, packed.data, packed.len, error);
}

bool kept_site_policy_offer(struct kept_site_policy *kept, const struct member *member,
                            const char *folder, const SignedSitePolicy *signed_policy,
                            bool *changed, struct error *error)
{
    struct arena arena = {0};
    struct identity signer;
    bool sound = true;

    *changed = false;
    if (site_policy_read(&arena, signed_policy)->version > kept->terms->version) {
        const SitePolicy *site_policy =
            site_policy_verify(&arena, signed_policy, member->identity.site->key,
                               member->membership->grid->broker_key, &signer, error);

        *changed = site_policy && (!(kept_site_policy_revokes(kept, signer.holder->key) ||
                                     kept_site_policy_revokes(kept, signer.issuer->key)) ||
                                   FAIL(error, "the site policy is signed by a revoked operator"));
        sound = *changed && merge_and_save(kept, &arena, folder, signed_policy, site_policy, error);
    }
    arena_free(&arena);
    return sound;
}

void kept_site_policy_free(struct kept_site_policy *kept)
{
    arena_free(&kept->arena);
}
