/*
 * gpool admin revoke: adds the key of a user, worker, site or token to the site policy's revoked
 * keys.
 */
#include <string.h>

#include "base/log.h"
#include "base/parse/flags.h"
#include "proto/auth/token.h"
#include "proto/model/names.h"
#include "tools/client/key_changes.h"
#include "tools/client/sites.h"
#include "tools/gpool/commands.h"
#include "tools/gpool/sites.h"

static const char *kind_of(const Claim *claim)
{
    return claim->role == ROLE__ROLE_WORKER ? "worker" : "user";
}

/*
 * Returns "user", "worker" or "site" for the name. `typed` is the kind that the operator gave, or
 * NULL. Fails if the name is unknown or ambiguous.
 */
static const char *kind_meant(struct context *context, const Members *found, const char *name,
                              const char *typed)
{
    const char *kind = found->is_site && (!typed || strcmp(typed, "site") == 0) ? "site" : NULL;

    for (size_t i = 0; i < found->n_claims; i++) {
        const char *each = kind_of(found->claims[i]);

        if (typed && strcmp(typed, each) != 0)
            continue;
        if (kind && strcmp(kind, each) != 0) {
            error_set(&context->error,
                      "both a %s and a %s are named %s; write 'gpool admin revoke %s %s'", kind,
                      each, name, each, name);
            return NULL;
        }
        kind = each;
    }
    if (!kind)
        error_set(&context->error,
                  "site %s has no %s named '%s', and an operator can revoke only at their own site",
                  context->client.member.identity.site->name, typed ? typed : "user or worker",
                  name);
    return kind;
}

/*
 * Revokes the keys, and in the same request changes the site's sealing key if any of them may hold
 * it. No job is therefore sealed to a revoked member once the revocation has been taken.
 */
static bool revoke_keys(struct context *context, Claim *const *claims, size_t count,
                        struct key_plan plan, struct key_change *change)
{
    struct client *client = &context->client;
    struct arena *arena = &context->arena;
    const SiteList *sites;

    for (size_t i = 0; i < count; i++)
        plan.revoked = key_set_union(arena, plan.revoked, claims[i]->key);
    do {
        if (!client_plan_keys(client, arena, &plan, change, &context->error))
            return false;

        SitePolicy *draft = context_draft_site_policy(context, &sites);

        if (!draft)
            return false;
        for (size_t i = 0; i < count; i++)
            site_policy_revoke(draft, arena, claims[i]);
        if (site_policy_publish(client, arena, draft, change->message, &context->error)) {
            key_change_keep(&client->member, member_user_folder().text, change);
            return true;
        }
    } while (client_should_retry_keys(client, &plan));
    return false;
}

static bool revoke_member(struct context *context, const Members *found, const char *kind,
                          const char *name, struct key_change *change)
{
    Claim **claims = ARENA_ARRAY(&context->arena, Claim *, found->n_claims);
    struct key_plan plan = {0};
    size_t count = 0;

    for (size_t i = 0; i < found->n_claims; i++) {
        Claim *claim = found->claims[i];

        if (strcmp(kind_of(claim), kind) != 0)
            continue;
        if (claim->key.len != KEY_BYTES || claim->transport_key.len != KEY_BYTES)
            return FAIL(&context->error, "the broker's reply is not understood; upgrade gpool");
        if (blob_equal(claim->key, context->client.member.identity.holder->key))
            return FAIL(&context->error, "that is your own key; 'gpool admin invite user NAME "
                                         "--operator --replace' gives you a new one");
        claims[count++] = claim;
        plan.is_new |= !claim->invitation && claim->role != ROLE__ROLE_USER;
    }
    plan.leaving_name = arena_strdup(&context->arena, name_split(name).name);
    plan.leaving_role = strcmp(kind, "worker") == 0 ? ROLE__ROLE_WORKER : ROLE__ROLE_OPERATOR;
    if (!revoke_keys(context, claims, count, plan, change))
        return false;
    if (plan.is_new && change->had_key && !change->found_leaver)
        log_line("warning: the broker shows no certificate of %s under the site's present key; "
                 "if it had one, revoke the token that it joined with too",
                 name);
    return true;
}

static const char *key_remark(const struct key_change *change)
{
    return key_change_is_new(change) ? ", and the site has a new sealing key for later jobs" : "";
}

static bool revoke_site(struct context *context, const SiteList *sites, Name *name,
                        SitePolicy *draft)
{
    const SiteInfo *own = site_named(sites, context->client.member.identity.site->name);

    if (own && own->record->is_invited)
        return FAIL(&context->error,
                    "only the first site's operators can revoke a site; 'gpool admin trust %s "
                    "--withdraw' keeps it off your nodes",
                    name->name);
    if (!context_ask(context, MESSAGE_OF(REVOKE_SITE, revoke_site, name), MESSAGE__BODY_DONE))
        return false;

    const SiteInfo *revoked = site_named(sites, name->name);

    /*
     * Record the revocation in the site policy too. The workers keep the policy, and give it back
     * to a broker that is restored from a backup.
     */
    if (revoked)
        site_policy_revoke(
            draft, &context->arena,
            &(Claim){.key = revoked->record->key, .transport_key = revoked->record->key});
    site_policy_drop_loan(draft, name->name);
    return context_publish_site_policy(context, draft);
}

static int revoke_token(struct context *context, const char *argument, bool as_json)
{
    const char *text = token_argument(&context->arena, argument, &context->error);
    const Token *token = text ? token_parse(&context->arena, text, &context->error) : NULL;
    const SiteList *sites;
    SitePolicy *draft = token ? context_draft_site_policy(context, &sites) : NULL;
    struct key_change change;
    struct keys keys;

    if (!draft)
        return context_fail(context);

    const struct member *self = &context->client.member;
    const SiteInfo *own = site_named(sites, self->identity.site->name);

    if ((!token->site_key.len &&
         !blob_equal(token->grid->broker_key, self->membership->grid->broker_key)) ||
        (token->site_key.len ? !blob_equal(token->site_key, self->identity.site->key)
                             : !own || own->record->is_invited)) {
        error_set(&context->error, "that token is not your site's, so you cannot revoke it");
        return context_fail(context);
    }
    keys_from_seed(&keys, token->invitation_seed.data);

    Claim claim = claim_make(ROLE__ROLE_USER, "", &keys);

    if (!revoke_keys(context, &(Claim *){&claim}, 1, (struct key_plan){0}, &change))
        return context_fail(context);
    if (as_json)
        json_print(
            json_pack("{sssb}", "revoked", "token", "new_sealing_key", key_change_is_new(&change)));
    else
        log_line("the token is revoked%s", key_remark(&change));
    key_change_log_members(&change);
    return EXIT_SUCCESS;
}

int command_revoke(struct context *context, int argc, char **argv)
{
    static const struct flag flags[] = {JSON_FLAG};
    static const struct usage usage = {
        "gpool admin revoke",
        "[user|worker|site] NAME | token TOKEN",
        "Remove a user or a worker from your site, or make an unused token invalid. The first\n"
        "site's operators can also remove a whole site. Connections close at once. A revoked\n"
        "user's jobs are cancelled, and a revoked worker's jobs end as NODE_FAIL or are requeued.\n"
        "Revoking a worker, an operator or a token for either also changes the site's sealing key.",
        "gpool admin revoke alice",
        flags,
        ARRAY_LEN(flags)};
    const char *as_json = NULL;
    struct operands words = flags_parse(&usage, argc, argv, &as_json, 1, 2);
    const char *typed = words.count == 1                      ? NULL
                        : strcmp(words.words[0], "node") == 0 ? "worker"
                                                              : words.words[0];
    Name name = {PROTOBUF_C_MESSAGE_INIT(&name__descriptor), words.words[words.count - 1]};
    struct key_change change = {0};
    const SiteList *sites;

    if (typed && strcmp(typed, "token") == 0)
        return revoke_token(context, name.name, as_json);
    if (typed && strcmp(typed, "user") != 0 && strcmp(typed, "worker") != 0 &&
        strcmp(typed, "site") != 0)
        usage_error(&usage, "write %s", usage.synopsis);

    SitePolicy *draft = context_draft_site_policy(context, &sites);
    const Message *reply = draft
                               ? context_ask(context, MESSAGE_OF(FIND_MEMBERS, find_members, &name),
                                             MESSAGE__BODY_MEMBERS)
                               : NULL;
    const char *kind = reply ? kind_meant(context, reply->members, name.name, typed) : NULL;

    if (!kind || !(strcmp(kind, "site") == 0
                       ? revoke_site(context, sites, &name, draft)
                       : revoke_member(context, reply->members, kind, name.name, &change)))
        return context_fail(context);
    if (as_json)
        json_print(json_pack("{sssosb}", "revoked", kind, "name", json_text_or_null(name.name),
                             "new_sealing_key", key_change_is_new(&change)));
    else
        log_line("%s %s is revoked%s", kind, name.name, key_remark(&change));
    key_change_log_members(&change);
    return EXIT_SUCCESS;
}
