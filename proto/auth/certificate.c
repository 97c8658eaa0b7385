#include "proto/auth/certificate.h"

#include <string.h>

#include "base/text.h"

static bool claim_is_well_formed(const Claim *claim)
{
    bool may_be_nameless = claim->invitation && (claim->role == ROLE__ROLE_WORKER || claim->local);

    return claim->base.n_unknown_fields == 0 && claim->key.len == KEY_BYTES &&
           claim->transport_key.len == (claim->role == ROLE__ROLE_SITE ? 0 : KEY_BYTES) &&
           (text_is_name(claim->name) || (may_be_nameless && !*claim->name));
}

static bool may_issue(const Claim *issuer, const Claim *claim)
{
    if (!issuer)
        return claim->role == ROLE__ROLE_SITE && !claim->invitation;
    if (claim->role != ROLE__ROLE_USER && claim->role != ROLE__ROLE_OPERATOR &&
        claim->role != ROLE__ROLE_WORKER)
        return false;
    if (claim->local && (!claim->invitation || claim->role != ROLE__ROLE_USER))
        return false;
    if (issuer->local)
        return claim->invitation && !claim->local && claim->role == ROLE__ROLE_USER;
    if (issuer->invitation)
        return !claim->invitation && claim->role == issuer->role &&
               (!*issuer->name || strcmp(issuer->name, claim->name) == 0);
    return issuer->role == ROLE__ROLE_SITE ||
           (issuer->role == ROLE__ROLE_OPERATOR && claim->invitation);
}

static bool walk(struct arena *arena, const Certificate *certificate, bool check_signatures,
                 struct identity *out, struct error *error)
{
    *out = (struct identity){0};
    if (!certificate || certificate->n_claims < 2 ||
        certificate->n_claims > CERTIFICATE_MOST_CLAIMS)
        return FAIL(error, "the certificate must have 2 to %d steps", CERTIFICATE_MOST_CLAIMS);
    for (size_t i = 0; i < certificate->n_claims; i++) {
        const Signed *step = certificate->claims[i];
        Claim *issuer = out->holder, *claim = codec_unpack(arena, &claim__descriptor, step->body);

        if (!claim || !claim_is_well_formed(claim) || !may_issue(issuer, claim))
            return FAIL(error, "step %zu of the certificate is not allowed", i + 1);
        if (check_signatures &&
            !signed_verify(step, (issuer ? issuer : claim)->key.data, PURPOSE_CLAIM))
            return FAIL(error, "step %zu of the certificate has a bad signature", i + 1);
        if (!issuer)
            out->site = claim;
        else if (issuer->role == ROLE__ROLE_OPERATOR && !issuer->invitation)
            out->inviter = issuer;
        out->issuer = issuer;
        out->holder = claim;
        out->is_local |= claim->local;
    }
    return true;
}

bool certificate_verify(struct arena *arena, const Certificate *certificate, struct identity *out,
                        struct error *error)
{
    return walk(arena, certificate, true, out, error);
}

bool certificate_read(struct arena *arena, const Certificate *certificate, struct identity *out,
                      struct error *error)
{
    return walk(arena, certificate, false, out, error);
}

Certificate *certificate_extend(struct arena *arena, const Certificate *issuer,
                                const struct keys *issuer_keys, const Claim *claim)
{
    ARENA_NEW(arena, Certificate, longer, CERTIFICATE__INIT);
    size_t inherited = issuer ? issuer->n_claims : 0;

    longer->n_claims = inherited + 1;
    longer->claims = ARENA_ARRAY(arena, Signed *, longer->n_claims);
    for (size_t i = 0; i < inherited; i++)
        longer->claims[i] = issuer->claims[i];
    longer->claims[inherited] = signed_make(arena, issuer_keys, PURPOSE_CLAIM, claim);
    return longer;
}

Claim claim_make(Role role, const char *name, const struct keys *keys)
{
    Claim claim = CLAIM__INIT;

    claim.role = role;
    claim.name = (char *)name;
    claim.key = key_blob(keys->public);
    if (role != ROLE__ROLE_SITE)
        claim.transport_key = key_blob(keys->transport_public);
    return claim;
}

bool identity_is_person(const struct identity *identity)
{
    return !identity->holder->invitation && identity->holder->role != ROLE__ROLE_WORKER;
}

const char *role_name(Role role)
{
    switch (role) {
    case ROLE__ROLE_USER:
        return "user";
    case ROLE__ROLE_OPERATOR:
        return "operator";
    case ROLE__ROLE_WORKER:
        return "worker";
    case ROLE__ROLE_SITE:
        return "site";
    default:
        return "stranger";
    }
}
