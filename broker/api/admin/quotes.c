/* Quotes what a job would cost, at each site that it may run at and over all of them. */
#include <string.h>

#include "broker/api/handlers.h"
#include "broker/db/members.h"

/* A request that names no sites allows the caller's own, and those that lend to it. */
static bool is_allowed(const struct request *request, const char *site)
{
    const Message *message = request->message;
    const char *own = request->session->principal->site;

    for (size_t i = 0; i < message->n_quote_sites; i++)
        if (strcmp(message->quote_sites[i], site) == 0)
            return true;
    return !message->n_quote_sites &&
           (strcmp(site, own) == 0 || core_site_lends_to(request->broker->core, site, own));
}

/* Returns NULL, with the cause in `error`, if no partition at these sites would take the job. */
static Quote *quote_at(const struct request *request, char **sites, size_t count,
                       struct error *error)
{
    struct core *core = request->broker->core;
    Reach reach = REACH__INIT;
    Quote quote;

    reach.origin = request->session->principal->site;
    reach.sites = sites;
    reach.n_sites = count;
    session_charge_rows(request->session, 1 + core_totals(core).nodes / REQUEST_ROWS);
    return core_quote_resources(core, request->session->principal->id, request->message->ask_quote,
                                &reach, &quote, error)
               ? codec_clone(request->arena, &quote)
               : NULL;
}

/* The cause stands beside the site's name, so it need not start with that. */
static char *without_site(struct arena *arena, const char *cause, const char *site)
{
    const char *start = arena_printf(arena, "at site %s, ", site);

    return arena_strdup(arena, cause + (text_starts_with(cause, start) ? strlen(start) : 0));
}

static SiteQuote *quote_one_site(const struct request *request, char *site)
{
    const char *own = request->session->principal->site;
    struct error error;
    ARENA_NEW(request->arena, SiteQuote, at, SITE_QUOTE__INIT);

    at->site = site;
    at->quote = quote_at(request, &site, 1, &error);
    if (!at->quote)
        at->refusal = without_site(request->arena, error.text, site);
    else if (strcmp(site, own) != 0 && !core_site_lends_to(request->broker->core, site, own))
        at->quote->warning = arena_printf(request->arena, "it lends nothing to site %s", own);
    else
        at->quote->warning = without_site(request->arena, at->quote->warning, site);
    return at;
}

void handle_ask_quote(const struct request *request)
{
    struct store *store = request->broker->store;
    const Message *message = request->message;
    VEC(char *) sites = {0};
    struct error error;

    if (!resources_validate(message->ask_quote, &error) ||
        !sites_exist(store, message->quote_sites, message->n_quote_sites, &error)) {
        refuse(request, "%s", error.text);
        return;
    }
    for (struct scan at = scan_from(store, TABLE_SITES, (struct key){0}); scan_next(&at);)
        if (is_allowed(request, (const char *)at.key.bytes))
            VEC_PUSH(sites, arena_strdup(request->arena, (const char *)at.key.bytes));

    Quote *quote = quote_at(request, sites.items, sites.len, &error);

    if (quote) {
        quote->sites = ARENA_ARRAY(request->arena, SiteQuote *, sites.len);
        VEC_EACH (site, sites)
            quote->sites[quote->n_sites++] = quote_one_site(request, *site);
        reply(request, MESSAGE_OF(QUOTE, quote, quote));
    } else {
        refuse(request, "%s", error.text);
    }
    VEC_FREE(sites);
}
