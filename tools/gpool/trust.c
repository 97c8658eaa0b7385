/* gpool admin trust and lend: change which sites may use this site's GPUs, and on what terms. */
#include <ctype.h>
#include <string.h>

#include "base/log.h"
#include "proto/model/loan.h"
#include "tools/client/loan_zone.h"
#include "tools/client/sites.h"
#include "tools/gpool/commands.h"
#include "tools/gpool/sites.h"

/* Ignores the blanks, colons, dashes and capitals with which people copy a fingerprint. */
static bool fingerprint_is(const char *typed, const char *fingerprint)
{
    for (; *typed; typed++)
        if (!strchr(" \t\r\n:-", *typed) &&
            (!*fingerprint || tolower((unsigned char)*typed) != *fingerprint++))
            return false;
    return !*fingerprint;
}

/*
 * Returns the draft's loan to the site, bound to the site's current key. It adds the loan if there
 * is none. `typed` is the value of --fingerprint, or NULL. Returns NULL on failure.
 */
static Loan *pin_site_key(struct context *context, SitePolicy *draft, const SiteInfo *site,
                          const char *name, const char *typed)
{
    struct error *error = &context->error;
    Loan *loan = site_policy_loan(draft, name);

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
                  "the broker reports that site %s has the fingerprint %s, which differs from "
                  "--fingerprint; nothing is trusted",
                  name, shown.text);
        return NULL;
    }
    if (!typed && loan && !blob_equal(loan->site_key, site->record->key)) {
        error_set(error,
                  "site %s has a new key, with the fingerprint %s; confirm that with its operator, "
                  "and give it with --fingerprint",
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

static int withdraw(struct context *context, SitePolicy *draft, const char *name, bool as_json)
{
    bool was_trusted = site_policy_drop_loan(draft, name);

    if (was_trusted && !context_publish_site_policy(context, draft))
        return context_fail(context);
    if (!was_trusted)
        log_line("site %s was not trusted", name);
    if (as_json)
        json_print(json_pack("{sosb}", "site", json_text_or_null(name), "withdrawn", was_trusted));
    return EXIT_SUCCESS;
}

enum {
    NODES,
    MODEL,
    GPUS,
    USERS,
    HOURS,
    PREEMPTIBLE_ONLY,
    WITH_LOCAL,
    ALL,
    JSON,
    LEND_FLAG_COUNT,
    FINGERPRINT = LEND_FLAG_COUNT,
    WITHDRAW,
    TRUST_FLAG_COUNT
};

static const struct flag flags[TRUST_FLAG_COUNT] = {
    [NODES] = {"nodes", 0, "LIST", "only these nodes, like gpu[1-3]", true},
    [MODEL] = {"model", 0, "MODEL", "only GPUs of this model", true},
    [GPUS] = {"gpus", 0, "N", "at most this many GPUs on each node at a time"},
    [USERS] = {"users", 0, "LIST", "only to these users of that site", true},
    [HOURS] = {"hours", 0, "HOURS", "only at these local times, like 'mon-fri 20-8, sat-sun'",
               true},
    [PREEMPTIBLE_ONLY] = {"preemptible-only", 0, NULL,
                          "only to preemptible jobs, which your own jobs can stop"},
    [WITH_LOCAL] = {"with-local", 0, NULL,
                    "also to users who joined without a token ('invite local')"},
    [ALL] = {"all", 0, NULL, "first drop all earlier terms, so that everything is lent"},
    [JSON] = JSON_FLAG,
    [FINGERPRINT] = {"fingerprint", 0, "F",
                     "the fingerprint that its operator gave you; fail if it differs"},
    [WITHDRAW] = {"withdraw", 0, NULL, "end the trust, and stop that site's jobs here"},
};

static void set_terms(struct arena *arena, const struct usage *usage, Loan *loan,
                      const char **values)
{
    char **texts[] = {[NODES] = &loan->nodes,
                      [MODEL] = &loan->gpu_model,
                      [USERS] = &loan->users,
                      [HOURS] = &loan->hours};
    struct error error;

    for (size_t i = 0; i < ARRAY_LEN(texts); i++)
        if (texts[i] && (values[i] || values[ALL]))
            *texts[i] = values[i] ? (char *)values[i] : "";
    if (values[GPUS] || values[ALL])
        loan->gpus = 0;
    if (values[GPUS] && *values[GPUS] &&
        !parse_count(values[GPUS], 1, NODE_MOST_GPUS, &loan->gpus, &error))
        usage_bad_value(usage, GPUS, &error);
    if ((values[HOURS] || values[ALL]) && !loan_zone_take_local(arena, loan, &error))
        usage_error(usage, "%s", error.text);
    loan->preemptible_only = values[PREEMPTIBLE_ONLY] || (loan->preemptible_only && !values[ALL]);
    loan->with_local = values[WITH_LOCAL] || (loan->with_local && !values[ALL]);
    if (!loan_validate(loan, &error))
        usage_error(usage, "%s", error.text);
}

/*
 * Returns the site's name. It tries the terms on a dummy loan, so that wrong usage is reported
 * before the broker is asked.
 */
static const char *parse(struct arena *arena, const struct usage *usage, int argc, char **argv,
                         const char **values)
{
    const char *name = flags_parse(usage, argc, argv, values, 1, 1).words[0];
    Loan trial = LOAN__INIT;

    trial.site = "site";
    trial.site_key = key_blob((uint8_t[KEY_BYTES]){0});
    set_terms(arena, usage, &trial, values);
    return name;
}

int command_trust(struct context *context, int argc, char **argv)
{
    static const struct usage usage = {
        "gpool admin trust",
        "SITE [OPTIONS]",
        "Let another site's users run jobs on your site's workers, and print that site's\n"
        "fingerprint. Only the key with that fingerprint is trusted. Unless the options below "
        "limit\n"
        "the loan, all of your GPUs are lent at all hours. Your own users always come first.",
        "gpool admin trust lab-a --fingerprint \"$FINGERPRINT\" --gpus 4",
        flags,
        TRUST_FLAG_COUNT};
    const char *values[TRUST_FLAG_COUNT] = {0},
               *name = parse(&context->arena, &usage, argc, argv, values);
    const SiteList *sites;
    SitePolicy *draft = context_draft_site_policy(context, &sites);

    if (draft && values[WITHDRAW])
        return withdraw(context, draft, name, values[JSON]);

    Loan *loan =
        draft ? pin_site_key(context, draft, site_named(sites, name), name, values[FINGERPRINT])
              : NULL;

    if (loan)
        set_terms(&context->arena, &usage, loan, values);
    if (!loan || !context_publish_site_policy(context, draft))
        return context_fail(context);
    if (values[JSON])
        json_print(json_of_loan(loan));
    else
        puts(site_fingerprint(loan->site_key.data).text);
    if (!values[FINGERPRINT])
        log_line("that fingerprint comes from the broker; to be sure of it, ask the operator of "
                 "site %s what 'gpool sites' shows there",
                 name);
    log_line("lent to %s: %s", name, loan_text(&context->arena, loan));
    return EXIT_SUCCESS;
}

int command_lend(struct context *context, int argc, char **argv)
{
    static const struct usage usage = {
        "gpool admin lend",
        "SITE [OPTIONS]",
        "Change what a trusted site may use. A term that you do not give stays as it is, and an\n"
        "empty value removes one. When the lent hours end, that site's preemptible jobs are "
        "stopped.\n"
        "Its other jobs start only if their time limit ends before then.",
        "gpool admin lend lab-a --gpus 4 --hours 20:00-08:00 --preemptible-only",
        flags,
        LEND_FLAG_COUNT};
    const char *values[LEND_FLAG_COUNT] = {0},
               *name = parse(&context->arena, &usage, argc, argv, values);
    const SiteList *sites;
    SitePolicy *draft = context_draft_site_policy(context, &sites);
    Loan *loan = draft ? site_policy_loan(draft, name) : NULL;

    if (loan)
        set_terms(&context->arena, &usage, loan, values);
    else if (draft)
        error_set(&context->error, "site %s is not trusted; run 'gpool admin trust %s' first", name,
                  name);
    if (!loan || !context_publish_site_policy(context, draft))
        return context_fail(context);
    if (values[JSON])
        json_print(json_of_loan(loan));
    else
        print_text_line(arena_printf(&context->arena, "lent to %s: %s", name,
                                     loan_text(&context->arena, loan)));
    return EXIT_SUCCESS;
}
