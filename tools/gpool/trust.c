/* gpool admin trust, lend and revoke: the changes to a site's charter. */
#include <ctype.h>
#include <string.h>
#include <time.h>

#include "base/log.h"
#include "proto/loan.h"
#include "tools/client/sites.h"
#include "tools/gpool/command.h"
#include "tools/gpool/sites.h"

/* NULL on failure. */
static Charter *draft_charter(struct context *context, const SiteList **sites)
{
    struct client *client = context_client(context);

    *sites = client ? client_list_sites(client, &context->arena, &context->error) : NULL;
    return *sites ? charter_draft(client, &context->arena, *sites, &context->error) : NULL;
}

static bool publish(struct context *context, Charter *draft)
{
    return charter_publish(&context->client, &context->arena, draft, &context->error);
}

/* People copy it with blanks, colons or capitals. */
static bool fingerprint_is(const char *typed, const char *fingerprint)
{
    for (; *typed; typed++)
        if (!strchr(" \t\r\n:-", *typed) &&
            (!*fingerprint || tolower((unsigned char)*typed) != *fingerprint++))
            return false;
    return !*fingerprint;
}

static Loan *pin(struct context *context, Charter *draft, const SiteInfo *site, const char *name,
                 const char *typed)
{
    struct error *error = &context->error;
    Loan *loan = charter_loan(draft, name);

    if (!site || site->record->revoked ||
        strcmp(name, context->client.member.identity.site->name) == 0) {
        error_set(error,
                  !site                   ? "the grid has no site '%s'; see 'gpool sites'"
                  : site->record->revoked ? "site %s was revoked"
                                          : "%s is your own site",
                  name);
        return NULL;
    }

    struct fingerprint shown = site_fingerprint(site->record->key.data);

    if (typed && !fingerprint_is(typed, shown.text)) {
        error_set(error,
                  "the broker gives site %s the fingerprint %s, which is not that one; nothing is "
                  "trusted",
                  name, shown.text);
        return NULL;
    }
    if (!typed && loan && !blob_equal(loan->site_key, site->record->key)) {
        error_set(error,
                  "site %s has a new key, of fingerprint %s; ask its operator for theirs, and give "
                  "it with --fingerprint",
                  name, shown.text);
        return NULL;
    }
    if (!loan)
        loan = draft->loans[draft->n_loans++] =
            arena_copy(&context->arena, &(Loan)LOAN__INIT, sizeof(Loan));
    loan->site = site->name;
    loan->site_key = site->record->key;
    return loan;
}

static int withdraw(struct context *context, Charter *draft, const char *name, bool as_json)
{
    bool was_trusted = charter_drop_loan(draft, name);

    if (was_trusted && !publish(context, draft))
        return context_fail(context);
    if (!was_trusted)
        log_line("site %s was not trusted", name);
    if (as_json)
        json_print(json_pack("{sosb}", "site", json_text_or_null(name), "withdrawn", was_trusted));
    return EXIT_SUCCESS;
}

int command_trust(struct context *context, int argc, char **argv)
{
    enum {
        FINGERPRINT,
        WITH_LOCAL,
        WITHDRAW,
        JSON,
        FLAG_COUNT
    };
    static const struct flag flags[FLAG_COUNT] = {
        [FINGERPRINT] = {"fingerprint", 0, "F",
                         "refuse unless it is this, from that site's operator"},
        [WITH_LOCAL] = {"with-local", 0, NULL,
                        "also users whom the broker let in by their accounts"},
        [WITHDRAW] = {"withdraw", 0, NULL, "end the trust, and stop that site's jobs here"},
        [JSON] = JSON_FLAG,
    };
    static const struct usage usage = {
        "gpool admin trust",
        "SITE [OPTIONS]",
        "Have this site's workers accept that site's users, and print the fingerprint that is "
        "pinned.\nAll is lent at all hours, until 'gpool admin lend' says otherwise. Your users "
        "come first.",
        "gpool admin trust lab-a --fingerprint \"$FINGERPRINT\"",
        flags,
        FLAG_COUNT};
    const char *values[FLAG_COUNT] = {0},
               *name = flags_parse(&usage, argc, argv, values, 1, 1).words[0];
    const SiteList *sites;
    Charter *draft = draft_charter(context, &sites);

    if (draft && values[WITHDRAW])
        return withdraw(context, draft, name, values[JSON]);

    Loan *loan =
        draft ? pin(context, draft, site_named(sites, name), name, values[FINGERPRINT]) : NULL;

    if (loan)
        loan->with_local = values[WITH_LOCAL] != NULL;
    if (!loan || !publish(context, draft))
        return context_fail(context);
    if (values[JSON])
        json_print(json_of_loan(loan));
    else
        puts(site_fingerprint(loan->site_key.data).text);
    if (!values[FINGERPRINT])
        log_line("that is the broker's word; compare it with what 'gpool sites' shows the operator "
                 "of site %s",
                 name);
    return EXIT_SUCCESS;
}

enum {
    NODES,
    MODEL,
    GPUS,
    USERS,
    HOURS,
    PREEMPTIBLE_ONLY,
    ALL,
    LEND_JSON,
    LEND_FLAG_COUNT
};

static const struct flag lend_flags[LEND_FLAG_COUNT] = {
    [NODES] = {"nodes", 0, "LIST", "only these nodes, like gpu[1-3]", true},
    [MODEL] = {"model", 0, "MODEL", "only GPUs of this model", true},
    [GPUS] = {"gpus", 0, "N", "at most this many on each node at a time"},
    [USERS] = {"users", 0, "LIST", "only to these users of that site", true},
    [HOURS] = {"hours", 0, "HOURS", "only then, in your time zone: 'mon-fri 20-8, sat-sun'", true},
    [PREEMPTIBLE_ONLY] = {"preemptible-only", 0, NULL, "only to jobs that make way for yours"},
    [ALL] = {"all", 0, NULL, "first drop the terms that were given before"},
    [LEND_JSON] = JSON_FLAG,
};

static const struct usage lend_usage = {
    "gpool admin lend",
    "SITE [OPTIONS]",
    "Say what a trusted site may use. Terms that are not given stay, and an empty one is "
    "dropped.\nAt closing time its preemptible jobs are stopped; others start only if -t ends them "
    "by then.",
    "gpool admin lend lab-a --gpus 4 --hours 20:00-08:00 --preemptible-only",
    lend_flags,
    LEND_FLAG_COUNT};

static void set_terms(Loan *loan, const char **values)
{
    char **texts[] = {[NODES] = &loan->nodes,
                      [MODEL] = &loan->gpu_model,
                      [USERS] = &loan->users,
                      [HOURS] = &loan->hours};
    struct error error;
    struct tm local;

    for (size_t i = 0; i < ARRAY_LEN(texts); i++)
        if (texts[i] && (values[i] || values[ALL]))
            *texts[i] = values[i] ? (char *)values[i] : "";
    if (values[GPUS] || values[ALL])
        loan->gpus = 0;
    if (values[GPUS] && *values[GPUS] &&
        !parse_count(values[GPUS], 1, NODE_MOST_GPUS, &loan->gpus, &error))
        usage_bad_value(&lend_usage, GPUS, &error);
    if (values[HOURS] && localtime_r(&(time_t){time(NULL)}, &local))
        loan->utc_offset_s = (int32_t)local.tm_gmtoff;
    loan->preemptible_only = values[PREEMPTIBLE_ONLY] || (loan->preemptible_only && !values[ALL]);
    if (!loan_validate(loan, &error))
        usage_error(&lend_usage, "%s", error.text);
}

int command_lend(struct context *context, int argc, char **argv)
{
    const char *values[LEND_FLAG_COUNT] = {0},
               *name = flags_parse(&lend_usage, argc, argv, values, 1, 1).words[0];
    const SiteList *sites;
    Loan trial = LOAN__INIT;

    /* Wrong usage shows before the broker is asked. */
    trial.site = "site";
    trial.site_key = key_blob((uint8_t[KEY_BYTES]){0});
    set_terms(&trial, values);

    Charter *draft = draft_charter(context, &sites);
    Loan *loan = draft ? charter_loan(draft, name) : NULL;

    if (loan)
        set_terms(loan, values);
    else if (draft)
        error_set(&context->error, "site %s is not trusted; run 'gpool admin trust %s' first", name,
                  name);
    if (!loan || !publish(context, draft))
        return context_fail(context);
    if (values[LEND_JSON])
        json_print(json_of_loan(loan));
    else
        print_text_line(arena_printf(&context->arena, "lent to %s: %s", name,
                                     loan_text(&context->arena, loan)));
    return EXIT_SUCCESS;
}

static const char *kind_of(const Claim *claim)
{
    return claim->role == ROLE__ROLE_WORKER ? "worker" : "user";
}

/* The one kind of thing that has this name, or NULL. */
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

static bool revoke_member(struct context *context, const Members *found, const char *kind,
                          Charter *draft)
{
    for (size_t i = 0; i < MIN(found->n_claims, MOST_KEYS_OF_A_NAME); i++) {
        if (strcmp(kind_of(found->claims[i]), kind) != 0)
            continue;
        if (blob_equal(found->claims[i]->key, context->client.member.identity.holder->key))
            return FAIL(&context->error, "that is your own key; 'gpool admin invite user NAME "
                                         "--operator --replace' gives you a new one");
        charter_revoke(draft, &context->arena, found->claims[i]);
    }
    return publish(context, draft);
}

static bool revoke_site(struct context *context, const SiteList *sites, Name *name, Charter *draft)
{
    const SiteInfo *own = site_named(sites, context->client.member.identity.site->name);

    if (own && own->record->is_invited)
        return FAIL(&context->error,
                    "only the first site's operators can revoke a site; 'gpool admin trust %s "
                    "--withdraw' keeps it off your nodes",
                    name->name);
    return context_ask(context, MESSAGE_OF(REVOKE_SITE, revoke_site, name), MESSAGE__BODY_DONE) &&
           (!charter_drop_loan(draft, name->name) || publish(context, draft));
}

int command_revoke(struct context *context, int argc, char **argv)
{
    static const struct flag flags[] = {JSON_FLAG};
    static const struct usage usage = {
        "gpool admin revoke",
        "[user|worker|site] NAME",
        "Shut out a user or a worker of your site; or, from the first site, a whole site. "
        "Connections\nend at once. A user's jobs are cancelled, and a node's are given up.",
        "gpool admin revoke alice",
        flags,
        ARRAY_LEN(flags)};
    const char *as_json = NULL;
    struct operands words = flags_parse(&usage, argc, argv, &as_json, 1, 2);
    const char *typed = words.count == 1                      ? NULL
                        : strcmp(words.words[0], "node") == 0 ? "worker"
                                                              : words.words[0];
    Name name = {PROTOBUF_C_MESSAGE_INIT(&name__descriptor), words.words[words.count - 1]};
    const SiteList *sites;

    if (typed && strcmp(typed, "user") != 0 && strcmp(typed, "worker") != 0 &&
        strcmp(typed, "site") != 0)
        usage_error(&usage, "write %s", usage.synopsis);

    Charter *draft = draft_charter(context, &sites);
    const Message *reply = draft
                               ? context_ask(context, MESSAGE_OF(FIND_MEMBERS, find_members, &name),
                                             MESSAGE__BODY_MEMBERS)
                               : NULL;
    const char *kind = reply ? kind_meant(context, reply->members, name.name, typed) : NULL;

    if (!kind || !(strcmp(kind, "site") == 0 ? revoke_site(context, sites, &name, draft)
                                             : revoke_member(context, reply->members, kind, draft)))
        return context_fail(context);
    if (as_json)
        json_print(json_pack("{ssso}", "revoked", kind, "name", json_text_or_null(name.name)));
    else
        log_line("%s %s is revoked", kind, name.name);
    return EXIT_SUCCESS;
}
