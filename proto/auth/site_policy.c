#include "proto/auth/site_policy.h"

#include <string.h>

#include "proto/model/loan.h"

enum {
    FILE_MOST_BYTES = 8 * 1024 * 1024
};

static bool is_well_formed(const Charter *charter, struct error *error)
{
    if (!charter || charter->base.n_unknown_fields || charter->version > INT64_MAX)
        return FAIL(error, "the charter is malformed, or from a newer gpool");
    if (charter->n_loans > CHARTER_MOST_LOANS || charter->n_revoked > CHARTER_MOST_REVOKED)
        return FAIL(error, "a site can trust %d others, and revoke %d keys", CHARTER_MOST_LOANS,
                    CHARTER_MOST_REVOKED);
    for (size_t i = 0; i < charter->n_revoked; i++)
        if (charter->revoked[i]->key.len != KEY_BYTES ||
            charter->revoked[i]->transport_key.len != KEY_BYTES)
            return FAIL(error, "a revoked key is malformed");
    for (size_t i = 0; i < charter->n_loans; i++)
        if (!loan_validate(charter->loans[i], error))
            return false;
    return true;
}

Charter *charter_verify(struct arena *arena, const SignedCharter *sealed, blob site_key,
                        blob broker_key, struct identity *signer, struct error *error)
{
    if (!certificate_verify(arena, sealed->signer, signer, error))
        return NULL;
    if (!blob_equal(signer->site->key, site_key) || signer->holder->invitation ||
        signer->holder->role != ROLE__ROLE_OPERATOR ||
        !signed_holds(sealed->charter, signer->holder->key.data, PURPOSE_CHARTER)) {
        error_set(error, "the charter is not signed by an operator of this site");
        return NULL;
    }

    Charter *charter = codec_unpack(arena, &charter__descriptor, sealed->charter->body);

    return is_well_formed(charter, error) && (blob_equal(charter->broker_key, broker_key) ||
                                              FAIL(error, "the charter is for another grid"))
               ? charter
               : NULL;
}

Charter *charter_read(struct arena *arena, const SignedCharter *sealed)
{
    Charter *charter = sealed && sealed->charter
                           ? codec_unpack(arena, &charter__descriptor, sealed->charter->body)
                           : NULL;

    return charter ? charter : arena_copy(arena, &(Charter)CHARTER__INIT, sizeof(Charter));
}

Loan *charter_loan(const Charter *charter, const char *site)
{
    for (size_t i = 0; i < charter->n_loans; i++)
        if (strcmp(charter->loans[i]->site, site) == 0)
            return charter->loans[i];
    return NULL;
}

static void keep(struct kept_charter *kept, const KeptCharter *file)
{
    struct arena before = kept->arena;

    kept->arena = (struct arena){0};
    kept->file = codec_clone(&kept->arena, file);
    kept->terms = charter_read(&kept->arena, kept->file->newest);
    arena_free(&before);
}

static struct path file_in(const char *folder)
{
    return path_format("%s/charter", folder);
}

bool kept_charter_load(struct kept_charter *kept, const struct member *member, const char *folder,
                       struct error *error)
{
    struct path path = file_in(folder);
    struct buffer bytes = {0};
    struct arena arena = {0};
    struct identity signer;

    *kept = (struct kept_charter){0};
    keep(kept, &(KeptCharter)KEPT_CHARTER__INIT);
    if (!path_exists(path.text))
        return true;
    if (!file_read(path.text, FILE_MOST_BYTES, &bytes, error))
        return false;

    const KeptCharter *file =
        codec_unpack(&arena, &kept_charter__descriptor, blob_of(bytes.data, bytes.len));
    bool sound =
        file && file->newest && certificate_verify(&arena, file->newest->signer, &signer, error);

    if (sound && blob_equal(signer.site->key, member->identity.site->key)) {
        sound = charter_verify(&arena, file->newest, signer.site->key,
                               member->membership->grid->broker_key, &signer, error);
        if (sound)
            keep(kept, file);
    }
    buffer_free(&bytes);
    arena_free(&arena);
    return sound || FAIL(error, "%s is damaged; remove it, and the broker's copy takes its place",
                         path.text);
}

bool kept_charter_revokes(const struct kept_charter *kept, blob key)
{
    for (size_t i = 0; i < kept->file->n_revoked; i++)
        if (blob_equal(kept->file->revoked[i]->key, key))
            return true;
    return false;
}

static bool take(struct kept_charter *kept, struct arena *arena, const char *folder,
                 const SignedCharter *sealed, const Charter *charter, struct error *error)
{
    KeptCharter file = KEPT_CHARTER__INIT;

    file.newest = (SignedCharter *)sealed;
    file.revoked = ARENA_ARRAY(arena, RevokedKey *, kept->file->n_revoked + charter->n_revoked);
    for (size_t i = 0; i < kept->file->n_revoked; i++)
        file.revoked[file.n_revoked++] = kept->file->revoked[i];
    for (size_t i = 0; i < charter->n_revoked; i++)
        if (!kept_charter_revokes(kept, charter->revoked[i]->key))
            file.revoked[file.n_revoked++] = charter->revoked[i];

    blob packed = codec_pack(arena, &file);

    keep(kept, &file);
    return file_write(file_in(folder).text, packed.data, packed.len, error);
}

bool kept_charter_offer(struct kept_charter *kept, const struct member *member, const char *folder,
                        const SignedCharter *sealed, bool *changed, struct error *error)
{
    struct arena arena = {0};
    struct identity signer;
    bool sound = true;

    *changed = false;
    if (charter_read(&arena, sealed)->version > kept->terms->version) {
        const Charter *charter =
            charter_verify(&arena, sealed, member->identity.site->key,
                           member->membership->grid->broker_key, &signer, error);

        *changed = charter && (!(kept_charter_revokes(kept, signer.holder->key) ||
                                 kept_charter_revokes(kept, signer.issuer->key)) ||
                               FAIL(error, "the charter is signed by a revoked operator"));
        sound = *changed && take(kept, &arena, folder, sealed, charter, error);
    }
    arena_free(&arena);
    return sound;
}

void kept_charter_free(struct kept_charter *kept)
{
    arena_free(&kept->arena);
}
