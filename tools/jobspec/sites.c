#include "tools/jobspec/sites.h"

#include <string.h>

#include "base/lists.h"
#include "base/text.h"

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
}
