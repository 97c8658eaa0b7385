#include "worker/auth/accounts.h"

#include <grp.h>
#include <pwd.h>
#include <string.h>
#include <unistd.h>

#include "base/log.h"
#include "base/os/process.h"
#include "worker/ipc/scratch.h"

/* The default owner is the user whose key is in this account's gpool folder, or of its name. */
static void find_owner(struct arena *arena, const struct member *worker,
                       struct account_rules *rules)
{
    struct member user;
    struct error error;

    if (member_load(&user, member_user_folder().text, &error) &&
        blob_equal(user.identity.site->key, worker->identity.site->key)) {
        rules->owner_name = arena_strdup(arena, user.identity.holder->name);
        rules->owner_key = blob_copy(arena, user.identity.holder->key);
    } else if (geteuid() != 0) {
        /* Root's name proves nothing: the grid user called root may be another machine's. */
        rules->owner_name = account_name();
    }
    member_free(&user);
}

void accounts_find_owner(struct account_rules *rules, struct arena *arena,
                         const struct member *worker, const char *owner)
{
    const char *run_as = rules->run_as;

    rules->owner_name = owner;
    if (!owner)
        find_owner(arena, worker, rules);
    else if (!*owner && geteuid() == 0)
        rules->owner_name = NULL;
    if (geteuid() == 0) {
        log_line("jobs run under the account of their user's name%s%s%s; %s%s",
                 rules->guests.first ? ", or else as a guest" : "", run_as ? ", or else as " : "",
                 run_as ? run_as : "",
                 rules->owner_name ? "root is only for this worker's owner, " : "never as root",
                 rules->owner_name ? rules->owner_name : "");
    } else if (run_as) {
        log_line(
            "warning: the jobs of all of this site's users run as %s, and can read all that this "
            "account can, its gpool keys included",
            run_as);
    } else {
        log_line("without root, only the jobs of user %s run here; --owner names another, and "
                 "--run-as allows all users",
                 rules->owner_name);
    }
}

static bool load_account(struct arena *arena, const struct passwd *entry, struct account *account)
{
    if (!entry)
        return false;
    *account = (struct account){arena_strdup(arena, entry->pw_name),
                                arena_strdup(arena, entry->pw_dir), entry->pw_uid, entry->pw_gid};
    if (account->uid == geteuid())
        return true;
    /* The first call only counts the groups. */
    getgrouplist(account->name, account->gid, &account->gid, &account->group_count);
    account->groups = ARENA_ARRAY(arena, gid_t, (size_t)account->group_count);
    return getgrouplist(account->name, account->gid, account->groups, &account->group_count) >= 0;
}

static bool load_unless_root(struct arena *arena, const char *name, struct account *account)
{
    return name && load_account(arena, getpwnam(name), account) && account->uid != 0;
}

static bool is_owner(const struct account_rules *rules, const Claim *user)
{
    if (rules->owner_key.len)
        return blob_equal(rules->owner_key, user->key);
    return rules->owner_name && strcmp(rules->owner_name, user->name) == 0;
}

static const char *full_name_of(struct arena *arena, const struct grid_user *who)
{
    return arena_printf(arena, "%s@%s", who->identity.holder->name, who->identity.site->name);
}

/* The name under which a user's guest uid and home are kept. */
static const char *lasting_name_of(struct arena *arena, const struct account_rules *rules,
                                   const struct grid_user *who)
{
    if (!rules->has_moved)
        return full_name_of(arena, who);
    return arena_printf(arena, "%s@%s", who->identity.holder->name,
                        who->is_remote ? site_fingerprint(who->identity.site->key.data).text
                                       : OWN_SITE);
}

/* For a guest this only sets `is_guest`, since a uid that has been given is never taken back. */
static bool choose_account(struct arena *arena, const struct account_rules *rules,
                           const struct grid_user *who, const char *node, struct account *account,
                           struct error *error)
{
    const Claim *user = who->identity.holder;
    const Claim *site = who->identity.site;
    const char *full_name = full_name_of(arena, who);
    const char *mapped = account_map_find(&rules->map, user->name, site, !who->is_remote);
    bool as_root = geteuid() == 0;

    if (mapped)
        return load_unless_root(arena, mapped, account) ||
               FAIL(error, "node %s maps %s to the account %s, which is gone", node, full_name,
                    mapped);
    if (as_root && !who->is_remote && load_unless_root(arena, user->name, account))
        return true;
    /* The broker chooses the name of a local login, so that name must never lead to root. */
    if (!who->is_remote && !(as_root && who->identity.is_local) && is_owner(rules, user)) {
        if (!load_account(arena, getpwuid(geteuid()), account))
            *account = (struct account){account_name(), "/", geteuid(), getegid()};
        return true;
    }
    if (load_unless_root(arena, account_map_find(&rules->map, "*", site, !who->is_remote), account))
        return true;
    if (rules->guests.first) {
        *account = (struct account){.is_guest = true};
        return true;
    }
    if (load_unless_root(arena, rules->run_as, account))
        return true;
    if (as_root && who->is_remote)
        return FAIL(error,
                    "node %s has no account for %s, who is of another site; its worker needs "
                    "--guests, --map or --run-as",
                    node, full_name);
    if (!as_root)
        return FAIL(error,
                    "node %s runs only the jobs of its owner, %s; its worker needs root or "
                    "--run-as to run others'",
                    node, rules->owner_name);
    return FAIL(error,
                "node %s has no account for user %s%s; create one there, or give its worker "
                "--run-as",
                node, user->name,
                getpwnam(user->name) ? " except root's, which is only for its --owner" : "");
}

bool accounts_can_map(struct arena *arena, const struct account_rules *rules,
                      const struct grid_user *who)
{
    struct account account;

    return choose_account(arena, rules, who, "", &account, &(struct error){""}) &&
           (!account.is_guest ||
            guests_have_room(&rules->guests, arena, lasting_name_of(arena, rules, who)));
}

bool accounts_map(struct arena *arena, const struct account_rules *rules,
                  const struct grid_user *who, const char *node, struct account *account,
                  struct error *error)
{
    const char *user = who->identity.holder->name, *site = who->identity.site->name;

    if (!choose_account(arena, rules, who, node, account, error))
        return false;
    if (account->is_guest &&
        !guests_get_account(&rules->guests, arena, lasting_name_of(arena, rules, who), account,
                            error))
        return FAIL(error, "node %s has no guest account for %s@%s: %s", node, user, site,
                    error->text);
    account->is_sandboxed = who->is_remote || account->is_guest;
    if (!who->is_remote || account->is_guest ||
        (account->uid != geteuid() &&
         account_map_find(&rules->map, user, who->identity.site, false)))
        return true;
    /* Several users share this account, so each gets a private home instead of the real one. */
    account->home = arena_printf(arena, "%s/home-%u-%s", rules->guests.scratch, account->uid,
                                 lasting_name_of(arena, rules, who));
    return scratch_make_folder(account->home, account->uid, account->gid, error) ||
           FAIL(error, "node %s has no home for %s@%s: %s", node, user, site, error->text);
}
