#include "proto/net/key_change.h"

#include <string.h>

#include "base/clock.h"
#include "base/log.h"
#include "proto/auth/keyring.h"

enum {
    /* After this many refusals a change no longer waits for members to stop joining. */
    PATIENT_TRIES = 3,
    MOST_HOLDERS = 1000000,
    NAMES_PER_LINE_BYTES = 1000
};

struct holder {
    const Certificate *certificate;
    struct identity identity;
    bool is_active, has_key;
    bool is_surplus; /* more members are listed under its invitation than that has uses */
};

/* What is known while one change is worked out. */
struct survey {
    struct member *member;
    struct arena *arena;
    const struct key_plan *plan;
    const SiteKeys *sent;
    VEC(struct holder) holders;
    blob revoked;
    const SealingKey *current; /* the broker's newest version; NULL if none, or not genuine */
    SealingKey before;         /* the highest version, with the lists of all known versions */
    SealingKey after;
    struct buffer granted, admitted, refused; /* as in struct key_change */
};

static bool is_self(const struct survey *survey, const Claim *claim)
{
    return blob_equal(claim->key, survey->member->identity.holder->key);
}

static void add_holder(struct survey *survey, const Certificate *certificate, bool is_active,
                       bool has_key)
{
    struct holder holder = {certificate, .is_active = is_active, .has_key = has_key};

    if (!certificate_verify(survey->arena, certificate, &holder.identity, &(struct error){""}) ||
        !blob_equal(holder.identity.site->key, survey->member->identity.site->key) ||
        holder.identity.is_local)
        return;

    const Claim *claim = holder.identity.holder;

    if (claim->invitation && claim->expires_us <= clock_wall_us())
        holder.is_active = false;
    if (claim->role != ROLE__ROLE_USER || (claim->invitation && claim->replaces))
        VEC_PUSH(survey->holders, holder);
}

static bool read_holders(struct survey *survey, struct connection *connection, struct error *error)
{
    const struct member *self = survey->member;
    KeyQuery query = KEY_QUERY__INIT;
    bool lists_self = false;
    size_t listed = 0;

    query.with_holders = true;
    query.report = member_key_report(self, survey->arena, (blob){0});
    query.report->proof = NULL;
    do {
        const SiteKeys *page = keys_ask(connection, survey->arena, &query, error);

        if (!page)
            return false;
        if ((listed += page->n_holders + 1) > MOST_HOLDERS)
            return FAIL(error, "the broker lists more than %d holders of the key", MOST_HOLDERS);
        survey->sent = survey->sent ? survey->sent : page;
        for (size_t i = 0; i < page->n_holders; i++)
            add_holder(survey, page->holders[i]->certificate, page->holders[i]->is_active,
                       page->holders[i]->has_key);
        query.report = NULL;
        query.from_holder = page->next_holder;
    } while (query.from_holder.len);
    VEC_EACH (holder, survey->holders)
        lists_self |= is_self(survey, holder->identity.holder);
    if (!lists_self)
        add_holder(survey, self->membership->certificate, true, false);
    return true;
}

static int compare_issuers(const void *a, const void *b)
{
    return memcmp(((const struct holder *)a)->identity.issuer->key.data,
                  ((const struct holder *)b)->identity.issuer->key.data, KEY_BYTES);
}

/* A broker that has a used token could list further members that it has made with it. */
static void mark_surplus(struct survey *survey)
{
    struct holder *all = survey->holders.items;

    if (all)
        qsort(all, survey->holders.len, sizeof(*all), compare_issuers);
    for (size_t first = 0, end = 0; first < survey->holders.len; first = end) {
        while (end < survey->holders.len && compare_issuers(&all[first], &all[end]) == 0)
            end++;
        for (size_t i = first; i < end; i++)
            all[i].is_surplus =
                all[i].identity.issuer->invitation && end - first > all[i].identity.issuer->uses;
    }
}

/* Adds the lists of a version to `before`. Returns the version, or NULL unless it is genuine. */
static const SealingKey *merge_version(struct survey *survey, const SignedSealingKey *signed_key)
{
    SealingKey *before = &survey->before;
    const SealingKey *key =
        sealing_key_check(survey->arena, signed_key, survey->member->identity.site->key, before,
                          survey->revoked, &(struct error){""});

    if (key) {
        before->version = MAX(before->version, key->version);
        before->excluded = key_set_union(survey->arena, before->excluded, key->excluded);
        before->admitted = key_set_union(survey->arena, before->admitted, key->admitted);
    }
    return key;
}

static bool has_leaving_name(const struct survey *survey, const Claim *claim)
{
    const struct key_plan *plan = survey->plan;

    return plan->leaving_name && !claim->invitation && claim->role == plan->leaving_role &&
           strcmp(claim->name, plan->leaving_name) == 0 && !is_self(survey, claim);
}

/* Sets what `after` excludes. Returns whether someone leaves who may hold the present key. */
static bool exclude_leavers(struct survey *survey, struct key_change *change)
{
    blob revoked = key_set_union(survey->arena, survey->revoked, survey->plan->revoked);
    struct buffer leaving = {0};

    VEC_EACH (holder, survey->holders) {
        const Claim *claim = holder->identity.holder;
        bool is_named = has_leaving_name(survey, claim);

        change->found_leaver |= is_named;
        if (claim->role == ROLE__ROLE_USER || key_set_has(survey->before.excluded, claim->key) ||
            !(is_named || key_set_has(revoked, claim->key)))
            continue;
        buffer_add(&leaving, claim->key.data, KEY_BYTES);
        /* A member's issuer is its invitation, or for the site's founder the site's own key. */
        if (!claim->invitation)
            buffer_add(&leaving, holder->identity.issuer->key.data, KEY_BYTES);
    }

    bool any_leaves = leaving.len > 0;

    survey->after.excluded =
        key_set_union(survey->arena, key_set_union(survey->arena, survey->before.excluded, revoked),
                      blob_of(leaving.data, leaving.len));
    buffer_free(&leaving);
    return any_leaves;
}

static void add_name(struct buffer *list, const Claim *claim)
{
    buffer_printf(list, "%s%s %s", list->len ? ", " : "", role_name(claim->role), claim->name);
}

static void admit_those_who_stay(struct survey *survey)
{
    struct buffer admitted = {0};

    VEC_EACH (holder, survey->holders) {
        const Claim *claim = holder->identity.holder;

        if (claim->invitation || !holder->is_active || holder->is_surplus ||
            key_set_has(survey->after.excluded, claim->key) ||
            !sealing_key_admits(survey->arena, &survey->before, holder->certificate) ||
            sealing_key_admits(survey->arena, &survey->after, holder->certificate))
            continue;
        buffer_add(&admitted, claim_id(claim).bytes, HASH_BYTES);
        if (claim->role == ROLE__ROLE_OPERATOR)
            buffer_add(&admitted, claim->key.data, KEY_BYTES);
        if (!is_self(survey, claim))
            add_name(&survey->admitted, claim);
    }
    survey->after.admitted =
        key_set_union(survey->arena, survey->before.admitted, blob_of(admitted.data, admitted.len));
    buffer_free(&admitted);
}

/* Signs `key` as the next version, and returns its secret. */
static const SiteSecret *sign_version(const struct member *member, struct arena *arena,
                                      SealingKey *key, int64_t now_us, struct key_change *change)
{
    ARENA_NEW(arena, SignedSealingKey, signed_key, SIGNED_SEALING_KEY__INIT);
    const Keyring *held = keyring_merge(arena, member->keyring, NULL);
    uint64_t newest =
        held->n_site_secrets ? held->site_secrets[held->n_site_secrets - 1]->version : 0;

    /* As with a site policy, the time keeps it above any version that a restore has lost. */
    key->version = MAX(MAX(key->version, newest) + 1, (uint64_t)MAX(now_us, 0));
    key->site_key = member->identity.site->key;

    SiteSecret *secret = site_secret_generate(arena, key, held);
    Keyring added = KEYRING__INIT;

    added.site_secrets = &secret;
    added.n_site_secrets = 1;
    change->keyring = keyring_merge(arena, held, &added);
    signed_key->sealing_key = signed_make(arena, &member->keys, PURPOSE_SEALING_KEY, key);
    signed_key->signer = member->membership->certificate;
    change->message->sealing_key = signed_key;
    return secret;
}

bool grant_earlier_keys(struct connection *connection, struct arena *arena, const Keyring *site,
                        blob sealing_key, const struct identity *invitation, KeyGrant **grant,
                        struct error *error)
{
    KeyQuery query = KEY_QUERY__INIT;

    query.earlier_keys_of = invitation->holder->name;

    const SiteKeys *sent = keys_ask(connection, arena, &query, error);

    *grant = sent ? grant_make(arena, invitation->holder->transport_key, sealing_key,
                               keyring_of_earlier_keys(arena, site, invitation, sent->earlier_keys,
                                                       sent->n_earlier_keys))
                  : NULL;
    return sent != NULL;
}

static bool add_grants(struct survey *survey, struct connection *connection,
                       const SiteSecret *secret, struct key_change *change, struct error *error)
{
    KeyChange *message = change->message;
    const Keyring *site = change->keyring ? change->keyring : survey->member->keyring;

    message->grants = ARENA_ARRAY(survey->arena, KeyGrant *, survey->holders.len);
    VEC_EACH (holder, survey->holders) {
        const Claim *claim = holder->identity.holder;
        KeyGrant *grant = NULL;

        if (!holder->is_active || (holder->has_key && !message->sealing_key) ||
            key_set_has(survey->after.excluded, claim->key) ||
            key_set_has(survey->revoked, claim->key))
            continue;
        if (!sealing_key_admits(survey->arena, &survey->after, holder->certificate)) {
            if (!claim->invitation)
                add_name(&survey->refused, claim);
            continue;
        }
        if (claim->role != ROLE__ROLE_USER)
            grant = grant_secret(survey->arena, claim->transport_key, secret);
        else if (!grant_earlier_keys(connection, survey->arena, site, secret->sealing_key,
                                     &holder->identity, &grant, error))
            return false;
        if (grant)
            message->grants[message->n_grants++] = grant;
        if (grant && !claim->invitation && !holder->has_key && !is_self(survey, claim))
            add_name(&survey->granted, claim);
    }
    return true;
}

/* Returns whether the broker's newest version has every exclusion and secret that is known here. */
static bool current_is_complete(const struct survey *survey)
{
    const Keyring *held = survey->member->keyring;
    const SealingKey *current = survey->current;

    if (!current || current->version < survey->before.version ||
        !sealing_key_covers(current, &survey->before))
        return false;

    return !version_lacks_secrets(survey->arena, current, survey->sent->recovered, held);
}

static bool work_out(struct survey *survey, struct connection *connection,
                     struct key_change *change, struct error *error)
{
    const struct member *self = survey->member;
    const struct key_plan *plan = survey->plan;
    ARENA_NEW(survey->arena, KeyChange, message, KEY_CHANGE__INIT);

    survey->before = *sealing_key_read(survey->arena, self->sealing_key);
    survey->current = merge_version(survey, survey->sent->own->sealing_key);
    merge_version(survey, survey->sent->missed);
    survey->after = survey->before;
    mark_surplus(survey);

    const SiteSecret *secret =
        survey->current ? keyring_site_secret(self->keyring, survey->current->key) : NULL;

    change->had_key = self->sealing_key || survey->sent->own->sealing_key;
    change->lacks_key = change->had_key && !secret;
    if (!change->had_key && !plan->may_create)
        return true;
    change->message = message;
    if (exclude_leavers(survey, change) || plan->is_new || !current_is_complete(survey)) {
        admit_those_who_stay(survey);
        if (!sealing_key_admits(survey->arena, &survey->after, self->membership->certificate))
            return FAIL(error, "you joined through a key that was revoked, so you cannot change "
                               "the site's sealing key; ask another operator");
        secret = sign_version(self, survey->arena, &survey->after, plan->now_us, change);
        message->revision = plan->tries < PATIENT_TRIES ? survey->sent->revision : 0;
    } else {
        survey->after = survey->before;
    }
    if (secret && !add_grants(survey, connection, secret, change, error))
        return false;
    if (!message->sealing_key && !message->n_grants)
        change->message = NULL;
    return true;
}

static const char *take_names(struct arena *arena, struct buffer *list)
{
    const char *names = list->len ? arena_strdup(arena, buffer_text(list)) : NULL;

    buffer_free(list);
    return names;
}

bool key_change_make(struct member *member, const char *folder, struct connection *connection,
                     struct arena *arena, const struct key_plan *plan, struct key_change *change,
                     struct error *error)
{
    struct survey survey = {member, arena, plan};
    bool made = read_holders(&survey, connection, error);

    *change = (struct key_change){0};
    if (made) {
        member_take_keys(member, folder, survey.sent, connection->keys, &(struct error){""});
        survey.revoked = site_revoked_keys(member, arena, folder, member->identity.site->key,
                                           survey.sent->own->site_policy);
        made = work_out(&survey, connection, change, error);
    }
    change->granted = take_names(arena, &survey.granted);
    change->admitted = take_names(arena, &survey.admitted);
    change->refused = take_names(arena, &survey.refused);
    VEC_FREE(survey.holders);
    return made;
}

KeyChange *key_change_of_grant(struct arena *arena, KeyGrant *grant)
{
    ARENA_NEW(arena, KeyChange, message, KEY_CHANGE__INIT);

    message->grants = ARENA_ARRAY(arena, KeyGrant *, 1);
    message->grants[message->n_grants++] = grant;
    return grant ? message : NULL;
}

void key_change_found(const struct member *member, struct arena *arena, int64_t now_us,
                      struct key_change *change)
{
    ARENA_NEW(arena, KeyChange, message, KEY_CHANGE__INIT);

    *change = (struct key_change){message};

    const SiteSecret *secret =
        sign_version(member, arena, &(SealingKey)SEALING_KEY__INIT, now_us, change);

    message->grants = ARENA_ARRAY(arena, KeyGrant *, 1);
    message->grants[message->n_grants++] =
        grant_secret(arena, key_blob(member->keys.transport_public), secret);
}

void key_change_keep(struct member *member, const char *folder, const struct key_change *change)
{
    struct error error;

    if (key_change_is_new(change)) {
        member->sealing_key = codec_clone(&member->arena, change->message->sealing_key);
        member->keyring = codec_clone(&member->arena, change->keyring);
    }
    /* The change has been made, and the member can get the key again from its grant. */
    if (!member_save_keys(member, folder, &error) && key_change_is_new(change))
        log_line("warning: only the broker has your copy of the new sealing key: %s", error.text);
}

/* No name may be cut off, or a broker could hide a member of its own at the end of a long list. */
static void log_names(const char *heading, const char *names)
{
    while (names) {
        const char *comma = strchr(names + strnlen(names, NAMES_PER_LINE_BYTES), ',');

        log_line("%s %.*s", heading, (int)(comma ? (size_t)(comma - names) : strlen(names)), names);
        names = comma ? comma + strlen(", ") : NULL;
    }
}

void key_change_log_members(const struct key_change *change)
{
    log_names("gave the key to", change->granted);
    log_names("these had joined through a key or token that is now shut out, and get the new key; "
              "revoke any that you do not know:",
              change->admitted);
    log_names("warning: these have joined through a revoked key or token, and cannot get the key; "
              "revoke them, and invite again those that you know:",
              change->refused);
}
