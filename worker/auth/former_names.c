#include "worker/auth/former_names.h"

#include <errno.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "proto/auth/site_policy.h"

struct former_grid {
    struct arena arena;
    const char *own_name;
    const SitePolicy *site_policy;
    const char *scratch;
    int cause; /* the errno of a failure to rename a home, or 0 */
};

/* Returns OWN_SITE or a fingerprint, or NULL if the worker ran no jobs for a site of that name. */
static const char *site_meant_by(void *context, const char *name)
{
    struct former_grid *grid = context;
    const Loan *loan = site_policy_loan(grid->site_policy, name);

    if (strcmp(name, grid->own_name) == 0)
        return OWN_SITE;
    return loan ? arena_strdup(&grid->arena, site_fingerprint(loan->site_key.data).text) : NULL;
}

static void rename_home(void *context, const char *name)
{
    struct former_grid *grid = context;
    const char *at = strchr(name, '@'), *site = at ? site_meant_by(grid, at + 1) : NULL;

    if (site &&
        rename(path_format("%s/%s", grid->scratch, name).text,
               path_format("%s/%.*s@%s", grid->scratch, (int)(at - name), name, site).text) != 0)
        grid->cause = errno;
}

static bool rename_homes(struct former_grid *grid, struct error *error)
{
    struct stat info;

    /* The folder is usually in /var/tmp, where another account could have created it first. */
    if (lstat(grid->scratch, &info) == 0 && S_ISDIR(info.st_mode) && info.st_uid == geteuid())
        folder_each(grid->scratch, rename_home, grid);
    return !grid->cause ||
           FAIL(error, "cannot rename the homes in %s: %s", grid->scratch, strerror(grid->cause));
}

bool former_names_pin(struct account_rules *rules, const char *own_name, const KeptSitePolicy *kept,
                      bool is_first_move, struct error *error)
{
    struct former_grid grid = {.own_name = own_name, .scratch = rules->guests.scratch};

    grid.site_policy = site_policy_read(&grid.arena, kept->newest);

    /* After the first move, uids and homes are given by key, and a name that is left is nobody's.
     */
    bool is_pinned = account_map_pin(&rules->map, site_meant_by, &grid, error) &&
                     (!is_first_move || (guests_pin(&rules->guests, site_meant_by, &grid, error) &&
                                         rename_homes(&grid, error)));

    arena_free(&grid.arena);
    return is_pinned;
}
