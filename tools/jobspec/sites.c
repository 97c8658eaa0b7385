#include "tools/jobspec/sites.h"

#include <string.h>

#include "base/lists.h"
#include "base/text.h"
#include "proto/auth/sealed_submission.h"
#include "tools/client/local_names.h"
#include "tools/client/sealing_keys.h"

bool job_sites_parse(struct arena *arena, const char *text, JobSpec *spec, struct error *error)
{
    const char *rest = text;

    spec->is_portable = list_has(text, ANY_SITE);
    if (spec->is_portable)
        return true;
    spec->sites = ARENA_ARRAY(arena, char *, strlen(text) + 1);
    for (struct list_item item; list_next(&rest, &item);) {
        char *name = arena_copy(arena, item.text, item.len);

        name += *name == '@';
        if (!text_is_name(name))
            return FAIL(error, "'%s' cannot be a site's name; see 'gpool sites'", name);
        spec->sites[spec->n_sites++] = name;
    }
    return spec->n_sites || FAIL(error, "name a site, or write " ANY_SITE);
}

bool job_sites_are_unambiguous(const struct client *client, const char *text, struct error *error)
{
    for (size_t i = 0; client && text && i < client->member.membership->n_former; i++) {
        const char *former = client->member.membership->former[i]->site;
        const char *own = client_site(client)->name;

        if (strcasecmp(former, own) != 0 && strcmp(former, ANY_SITE) != 0 && list_has(text, former))
            return FAIL(error,
                        "%s was your own site's name before it moved; in --site or GPOOL_SITE, "
                        "write %s for "
                        "your site, or @%s for a site that has that name now",
                        former, own, former);
    }
    return true;
}

void job_sites_resolve(struct arena *arena, const struct client *client, JobSpec *spec)
{
    /* A job's credential works only at the site that runs that job. */
    const char *own = client_site(client)->name;

    for (size_t i = 0; i < spec->n_sites; i++)
        spec->is_portable |= strcmp(spec->sites[i], own) != 0;
    if ((!spec->is_portable || client->credential) && spec_allows_site(spec, own)) {
        spec->sites = arena_copy(arena, (const void *)&own, sizeof(own));
        spec->n_sites = 1;
    }
    /*
     * A login shell would read different profiles at each site, so a portable job does not use one.
     */
    spec->logs_in &= !spec->is_portable;

    Resources *wanted = spec->resources;

    wanted->nodes = local_name_of_job_node(arena, client_home(client), wanted->nodes);
    wanted->excluded_nodes =
        local_name_of_job_node(arena, client_home(client), wanted->excluded_nodes);
}

void job_sites_note(struct job_sites *sites, struct arena *arena, const JobSpec *spec)
{
    sites->has_any |= !spec->n_sites;
    for (size_t i = 0, at; i < spec->n_sites; i++) {
        for (at = 0; at < sites->named.len; at++)
            if (strcmp(sites->named.items[at], spec->sites[i]) == 0)
                break;
        if (at == sites->named.len)
            VEC_PUSH(sites->named, arena_strdup(arena, spec->sites[i]));
    }
}

static bool names_other_site(const struct job_sites *sites, const char *own)
{
    VEC_EACH (name, sites->named)
        if (strcmp(*name, own) != 0)
            return true;
    return false;
}

/* A job takes the keys from its credential, which its own worker has made. */
static bool find_sites_of_job(const struct job_sites *sites, struct arena *arena,
                              const struct client *client, struct sealing_sites *out,
                              struct error *error)
{
    const Keyring *keyring = client->member.keyring;
    const Claim *site = client_site(client);
    ARENA_NEW(arena, Recipient, here, RECIPIENT__INIT);

    if (names_other_site(sites, site->name))
        return FAIL(error, "a job can submit jobs only to the site that runs it, %s", site->name);
    if (!keyring || !keyring->n_pair_keys)
        return FAIL(error,
                    "this job cannot seal jobs, since its node had no sealing key when it started; "
                    "once an operator of site %s has run 'gpool admin seal', start it again",
                    site->name);
    here->site = site->name;
    here->site_key = site->key;
    here->sealing_key = keyring->pair_keys[keyring->n_pair_keys - 1]->sealing_key;
    *out = (struct sealing_sites){here, client->credential->home};
    return true;
}

static bool find_sites_of_user(const struct job_sites *sites, struct arena *arena,
                               struct client *client, struct sealing_sites *out,
                               struct error *error)
{
    const Recipient *here = client_own_recipient(client, arena, error);
    struct recipients named = {0}, lenders = {0};

    if (!here ||
        (names_other_site(sites, here->site) &&
         !client_other_recipients(client, arena, sites->named.items, sites->named.len, false,
                                  &named, error)) ||
        (sites->has_any && !client_other_recipients(client, arena, NULL, 0, true, &lenders, error)))
        return false;
    *out =
        (struct sealing_sites){here, NULL, named.items, named.count, lenders.items, lenders.count};
    return true;
}

Submission *job_sites_seal(const struct job_sites *sites, struct arena *arena,
                           struct client *client, const struct submission_parts *parts,
                           struct error *error)
{
    struct sealing_sites found;

    return (client->credential ? find_sites_of_job(sites, arena, client, &found, error)
                               : find_sites_of_user(sites, arena, client, &found, error))
               ? submission_seal(arena, &client->member, parts, &found, error)
               : NULL;
}
