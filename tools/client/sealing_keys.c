#include "tools/client/sealing_keys.h"

#include <string.h>

#include "base/log.h"
#include "base/text.h"
#include "proto/auth/site_policy.h"
#include "proto/model/loan.h"
#include "proto/net/key_sync.h"
#include "tools/client/known_sites.h"

static Recipient *recipient_make(struct arena *arena, const Claim *site, blob sealing_key)
{
    ARENA_NEW(arena, Recipient, recipient, RECIPIENT__INIT);

    recipient->site = arena_strdup(arena, site->name);
    recipient->site_key = blob_copy(arena, site->key);
    recipient->sealing_key = blob_copy(arena, sealing_key);
    return recipient;
}

static const SiteKeys *ask(struct client *client, struct arena *arena, KeyQuery *query,
                           struct error *error)
{
    bool asks_last = client->asks_last;

    client->asks_last = false;

    const Message *reply = client_ask(client, arena, MESSAGE_OF(READ_KEYS, read_keys, query),
                                      MESSAGE__BODY_KEYS, error);

    client->asks_last = asks_last;
    if (reply && !reply->keys->own)
        error_set(error, "the broker's reply is not understood; upgrade gpool");
    return reply && reply->keys->own ? reply->keys : NULL;
}

bool client_refresh_keys(struct client *client, struct arena *arena, struct error *error)
{
    struct member *member = &client->member;
    struct path folder = member_user_folder();
    KeyQuery query = KEY_QUERY__INIT;

    query.report = member_key_report(member, arena, client->sealing_key);

    const SiteKeys *sent = ask(client, arena, &query, error);
    bool taken = sent && member_take_keys(member, folder.text, sent, &member->keys, error);

    if (sent)
        client->sealing_key =
            blob_copy(&member->arena, sealing_key_read(arena, sent->own->sealing_key)->key);
    /* In a folder that cannot be written, the next command asks again. */
    member_save_keys(member, folder.text, &(struct error){""});
    return taken;
}

Recipient *client_own_recipient(struct client *client, struct arena *arena, struct error *error)
{
    const struct member *member = &client->member;

    if (client->credential) {
        const Keyring *keyring = client->credential->keyring;

        if (keyring && keyring->n_pair_keys)
            return recipient_make(arena, client->job_site,
                                  keyring->pair_keys[keyring->n_pair_keys - 1]->sealing_key);
        error_set(error,
                  "this job's credential has no sealing key; an operator of site %s must run "
                  "'gpool admin seal'",
                  client->job_site->name);
        return NULL;
    }
    if (!client->public_address && !client_connect(client, error))
        return NULL;
    if (!(member->sealing_key &&
          blob_equal(sealing_key_read(arena, member->sealing_key)->key, client->sealing_key)) &&
        !client_refresh_keys(client, arena, error))
        return NULL;
    return recipient_make(arena, member->identity.site,
                          sealing_key_read(arena, member->sealing_key)->key);
}

/* Returns whether the site itself has signed a loan to the user. */
static bool lends_to_user(const struct member *user, struct arena *arena, const SiteKeyInfo *site)
{
    struct identity signer;
    const SitePolicy *policy =
        site->site_policy
            ? site_policy_verify(arena, site->site_policy, site->site_key,
                                 user->membership->grid->broker_key, &signer, &(struct error){""})
            : NULL;
    const Loan *loan = policy ? site_policy_loan(policy, user->identity.site->name) : NULL;

    return loan && blob_equal(loan->site_key, user->identity.site->key) &&
           loan_covers_user(loan, user->identity.holder->name) &&
           (loan->with_local || !user->identity.is_local);
}

static Recipient *verified_recipient(const struct client *client, struct arena *arena,
                                     const SiteKeyInfo *info, const SignedSitePolicy *own_policy,
                                     struct error *error)
{
    struct path folder = member_user_folder();
    const SignedSealingKey *kept, *chosen;
    Claim site = CLAIM__INIT;

    site.name = info->name;
    site.key = info->site_key;
    if (!kept_sealing_key_load(arena, folder.text, site.key, &kept, error))
        return NULL;
    chosen = sealing_key_choose(
        arena, &site, kept, info->sealing_key,
        site_revoked_keys(&client->member, arena, folder.text, site.key, info->site_policy), error);
    if (!chosen || !site_is_known_with_policy(client, &site, own_policy, error))
        return NULL;
    if (chosen != kept)
        kept_sealing_key_save(folder.text, chosen, &(struct error){""});
    return recipient_make(arena, &site, sealing_key_read(arena, chosen)->key);
}

static bool has_name(char *const *names, size_t count, const char *name)
{
    for (size_t i = 0; i < count; i++)
        if (strcmp(names[i], name) == 0)
            return true;
    return false;
}

static bool has_site(const struct recipients *recipients, const char *name)
{
    for (size_t i = 0; i < recipients->count; i++)
        if (strcmp(recipients->items[i]->site, name) == 0)
            return true;
    return false;
}

bool client_other_recipients(struct client *client, struct arena *arena, char *const *names,
                             size_t name_count, bool with_lenders, struct recipients *out,
                             struct error *error)
{
    const char *own = client_site(client)->name;
    KeyQuery query = KEY_QUERY__INIT;

    *out = (struct recipients){0};
    query.with_lenders = with_lenders;
    query.sites = ARENA_ARRAY(arena, char *, name_count);
    for (size_t i = 0; i < name_count; i++)
        if (strcmp(names[i], own) != 0 && !has_name(query.sites, query.n_sites, names[i]))
            query.sites[query.n_sites++] = names[i];
    /* What a job submits runs only at the site where that job runs. */
    if (client->credential || !(query.n_sites || with_lenders))
        return true;

    const SiteKeys *sent = ask(client, arena, &query, error);

    if (!sent)
        return false;
    out->items = ARENA_ARRAY(arena, Recipient *, sent->n_others);
    for (size_t i = 0; i < sent->n_others; i++) {
        const SiteKeyInfo *site = sent->others[i];
        bool is_named = has_name(query.sites, query.n_sites, site->name);

        if (!text_is_name(site->name) || site->site_key.len != KEY_BYTES ||
            strcmp(site->name, own) == 0 || has_site(out, site->name) ||
            !(is_named || (with_lenders && lends_to_user(&client->member, arena, site))))
            continue;

        Recipient *recipient =
            verified_recipient(client, arena, site, sent->own->site_policy, error);

        if (recipient)
            out->items[out->count++] = recipient;
        else if (is_named)
            return false;
        else
            log_line("warning: the job will not run at site %s: %s", site->name, error->text);
    }
    for (size_t i = 0; i < query.n_sites; i++)
        if (!has_site(out, query.sites[i]))
            return FAIL(error, "the grid has no site '%s'; see 'gpool sites'", query.sites[i]);
    return true;
}
