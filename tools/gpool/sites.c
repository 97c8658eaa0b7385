/* gpool sites: lists the sites and their loans. */
#include <string.h>

#include "base/clock.h"
#include "proto/model/loan.h"
#include "tools/client/sites.h"
#include "tools/gpool/commands.h"
#include "tools/gpool/sites.h"
#include "tools/print/json.h"
#include "tools/print/table.h"

static void add_term(struct arena *arena, const char **text, const char *label, const char *value)
{
    if (*value)
        *text = arena_printf(arena, "%s%s%s%s", *text, **text ? "; " : "", label, value);
}

static const char *hours_text(struct arena *arena, const Loan *loan)
{
    int32_t offset_s = loan_utc_offset_s(loan, clock_wall_us());

    return arena_printf(arena, "%s (%s%sUTC%c%02d:%02d)", loan->hours, loan->time_zone,
                        *loan->time_zone ? ", now " : "", offset_s < 0 ? '-' : '+',
                        abs(offset_s) / 3600, abs(offset_s) / 60 % 60);
}

const char *loan_text(struct arena *arena, const Loan *loan)
{
    const char *text = "";

    add_term(arena, &text, "nodes ", loan->nodes);
    add_term(arena, &text, "model ", loan->gpu_model);
    add_term(arena, &text, "",
             loan->gpus
                 ? arena_printf(arena, "%u GPU%s on each node", loan->gpus, plural(loan->gpus))
                 : "");
    add_term(arena, &text, "to ", loan->users);
    add_term(arena, &text, "hours ", *loan->hours ? hours_text(arena, loan) : "");
    add_term(arena, &text, "", loan->preemptible_only ? "preemptible jobs only" : "");
    text = *text ? text : "all, at any time";
    add_term(arena, &text, "", loan->with_local ? "local accounts too" : "");
    return text;
}

json_t *json_of_loan(const Loan *loan)
{
    json_t *out = json_object();

    json_set(out, "site", json_text_or_null(loan->site));
    json_set(out, "fingerprint", json_string(site_fingerprint(loan->site_key.data).text));
    json_set(out, "nodes", json_text_or_null(loan->nodes));
    json_set(out, "gpu_model", json_text_or_null(loan->gpu_model));
    json_set(out, "gpus", json_count_or_null(loan->gpus));
    json_set(out, "users", json_text_or_null(loan->users));
    json_set(out, "hours", json_text_or_null(loan->hours));
    json_set(out, "time_zone", json_text_or_null(loan->time_zone));
    json_set(out, "utc_offset_s", json_integer(loan_utc_offset_s(loan, clock_wall_us())));
    json_set(out, "preemptible_only", json_boolean(loan->preemptible_only));
    json_set(out, "with_local", json_boolean(loan->with_local));
    return out;
}

static const SitePolicy *site_policy_of(struct context *context, const SiteInfo *site)
{
    struct identity signer;
    const SitePolicy *site_policy =
        site->record->site_policy
            ? site_policy_verify(&context->arena, site->record->site_policy, site->record->key,
                                 context->client.member.membership->grid->broker_key, &signer,
                                 &context->error)
            : NULL;

    /* A site that has left lends nothing here, whatever its last policy says. */
    return site_policy && !site->record->departure ? site_policy
                                                   : site_policy_read(&context->arena, NULL);
}

static bool is_in_force(const SiteList *sites, const Loan *loan)
{
    const SiteInfo *borrower = site_named(sites, loan->site);

    return borrower && !borrower->record->revoked &&
           blob_equal(borrower->record->key, loan->site_key);
}

static json_t *json_of_site(struct context *context, const SiteList *sites, const SiteInfo *site)
{
    const SitePolicy *site_policy = site_policy_of(context, site);
    json_t *out = json_object(), *loans = json_array();

    for (size_t i = 0; i < site_policy->n_loans; i++) {
        json_t *loan = json_of_loan(site_policy->loans[i]);

        json_set(loan, "in_force", json_boolean(is_in_force(sites, site_policy->loans[i])));
        json_array_append_new(loans, loan);
    }
    json_set(out, "name", json_string(site->name));
    json_set(out, "fingerprint", json_string(site_fingerprint(site->record->key.data).text));
    json_set(out, "first", json_boolean(!site->record->is_invited));
    json_set(out, "revoked", json_boolean(site->record->revoked && !site->record->departure));
    json_set(out, "left", json_boolean(site->record->departure != NULL));
    json_set(out, "sealing_key",
             site->record->sealing_key.len == KEY_BYTES
                 ? json_string(key_fingerprint(site->record->sealing_key.data).text)
                 : json_null());
    json_set(out, "nodes", json_integer(site->nodes));
    json_set(out, "gpus", json_integer(site->gpus));
    json_set(out, "round_trip_s",
             site->round_trip_us ? json_real(site->round_trip_us / (double)SECOND_US)
                                 : json_null());
    json_set(out, "bytes_per_s", json_count_or_null(site->bytes_per_s));
    json_set(out, "lends_to", loans);
    return out;
}

static void print_sites(struct context *context, const SiteList *sites)
{
    struct table table;

    table_start(&table, "SITE FINGERPRINT >NODES >GPUS >DELAY >BANDWIDTH NOTE");
    for (size_t i = 0; i < sites->n_sites; i++) {
        const SiteInfo *site = sites->sites[i];
        const char *note = "";

        add_term(&context->arena, &note, "",
                 strcmp(site->name, context->client.member.identity.site->name) == 0 ? "yours"
                                                                                     : "");
        add_term(&context->arena, &note, "",
                 site->record->departure    ? "moved to another grid"
                 : site->record->revoked    ? "revoked"
                 : site->record->is_invited ? ""
                                            : "first");
        if (!site->record->revoked && !site->record->sealing_key.len)
            add_term(&context->arena, &note, "", "no sealing key until 'gpool admin seal'");
        table_cell(&table, "%s", site->name);
        table_cell(&table, "%s", site_fingerprint(site->record->key.data).text);
        table_cell(&table, "%u", site->nodes);
        table_cell(&table, "%u", site->gpus);
        table_cell(&table, "%s",
                   site->round_trip_us ? arena_printf(&table.arena, "%.1f ms",
                                                      site->round_trip_us / (double)MILLISECOND_US)
                                       : "?");
        table_cell(&table, "%s%s", site->bytes_per_s ? format_bytes(site->bytes_per_s).text : "?",
                   site->bytes_per_s ? "/s" : "");
        table_cell(&table, "%s", note);
    }
    table_print(&table);
}

static void print_loans(struct context *context, const SiteList *sites)
{
    struct table table;

    putchar('\n');
    table_start(&table, "LENDER BORROWER LENDS");
    for (size_t i = 0; i < sites->n_sites; i++) {
        const SitePolicy *site_policy = site_policy_of(context, sites->sites[i]);

        for (size_t j = 0; j < site_policy->n_loans; j++) {
            table_cell(&table, "%s", sites->sites[i]->name);
            table_cell(&table, "%s", site_policy->loans[j]->site);
            table_cell(
                &table, "%s",
                is_in_force(sites, site_policy->loans[j])
                    ? loan_text(&table.arena, site_policy->loans[j])
                    : "nothing, because the borrower has left, was revoked or has a new key");
        }
    }
    table_print(&table);
}

int command_sites(struct context *context, int argc, char **argv)
{
    static const struct flag flags[] = {JSON_FLAG};
    static const struct usage usage = {
        "gpool sites",
        "[--json]",
        "List the sites, the last measured delay and bandwidth between each and the broker, and\n"
        "what they lend each other. Your own site's fingerprint comes from your certificate; the\n"
        "others are as the broker reports them.",
        "gpool sites",
        flags,
        ARRAY_LEN(flags)};
    const char *as_json = NULL;

    flags_parse(&usage, argc, argv, &as_json, 0, 0);

    struct client *client = context_client(context);
    const SiteList *sites =
        client ? client_list_sites(client, &context->arena, &context->error) : NULL;

    if (!sites)
        return context_fail(context);
    for (size_t i = 0; as_json && i < sites->n_sites; i++)
        json_print_item(i, json_of_site(context, sites, sites->sites[i]));
    if (as_json)
        json_end_list(sites->n_sites);
    else
        print_sites(context, sites);
    if (!as_json && sites->n_sites > 1)
        print_loans(context, sites);
    return EXIT_SUCCESS;
}

SitePolicy *context_draft_site_policy(struct context *context, const SiteList **sites)
{
    struct client *client = context_client(context);

    *sites = client ? client_list_sites(client, &context->arena, &context->error) : NULL;
    return *sites ? site_policy_draft(client, &context->arena, *sites, &context->error) : NULL;
}

bool context_publish_site_policy(struct context *context, SitePolicy *draft)
{
    return site_policy_publish(&context->client, &context->arena, draft, NULL, &context->error);
}
