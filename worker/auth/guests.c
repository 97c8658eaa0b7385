#include "worker/auth/guests.h"

#include <grp.h>
#include <pwd.h>
#include <string.h>
#include <unistd.h>

#include "base/buffer.h"
#include "base/log.h"
#include "base/os/files.h"
#include "base/parse/units.h"
#include "worker/ipc/scratch.h"

enum {
    LOWEST_UID = 1000,
    MOST_GUESTS = 10000,
    LIST_MOST_BYTES = 4 * 1024 * 1024
};

/* An operator may create accounts for the guests' uids, so that programs can find a name. */
static bool is_for_guests(const char *name)
{
    return strstr(name, "guest") != NULL;
}

static bool is_unused(uint32_t id, struct error *error)
{
    const struct passwd *account = getpwuid(id);
    const struct group *group = getgrgid(id);
    const char *name = account && !is_for_guests(account->pw_name) ? account->pw_name
                       : group && !is_for_guests(group->gr_name)   ? group->gr_name
                                                                   : NULL;

    return !name || FAIL(error, "%u is the id of %s; choose a range that this machine does not use",
                         id, name);
}

bool guests_parse(const char *text, struct guests *guests, struct error *error)
{
    struct short_text copy;
    char *last = copy.text;

    snprintf(copy.text, sizeof(copy.text), "%s", text);

    const char *first = strsep(&last, "-");

    if (!last || !parse_count(first, LOWEST_UID, INT32_MAX, &guests->first, error) ||
        !parse_count(last, guests->first, guests->first + MOST_GUESTS - 1, &guests->last, error))
        return FAIL(error, "write a range of up to %d uids, from %d on, like 70000-70099",
                    MOST_GUESTS, LOWEST_UID);
    if (geteuid() != 0)
        return FAIL(error, "only root can run jobs as guests");
    return is_unused(guests->first, error) && is_unused(guests->last, error);
}

/* Returns the user's uid in the list, or else the one after the highest that has been given. */
static uint32_t uid_in(const struct guests *guests, char *list, const char *full_name, bool *is_new)
{
    uint32_t next = guests->first;

    for (char *line; list && (line = strsep(&list, "\n"));) {
        char *name;
        uint32_t uid = (uint32_t)strtoul(line, &name, 10);

        if (uid < guests->first || uid > guests->last)
            continue;
        if (strcmp(name + (*name != '\0'), full_name) == 0)
            return uid;
        next = MAX(next, uid + 1);
    }
    *is_new = true;
    return next;
}

static struct path list_path(const struct guests *guests)
{
    return path_format("%s/guests", guests->state);
}

bool guests_pin(const struct guests *guests, site_resolver *resolve, void *context,
                struct error *error)
{
    struct path path = list_path(guests);
    struct buffer list = {0}, pinned = {0};
    bool is_read =
        !path_exists(path.text) || file_read_text(path.text, LIST_MOST_BYTES, &list, error);

    for (char *rest = list.data, *line; is_read && rest && (line = strsep(&rest, "\n"));) {
        const char *guest = strsep(&line, "@"), *site = line ? resolve(context, line) : NULL;

        if (line)
            buffer_printf(&pinned, "%s@%s\n", guest, site ? site : line);
        else if (*guest)
            buffer_printf(&pinned, "%s\n", guest);
    }

    bool is_pinned =
        is_read && (!pinned.len || file_write(path.text, pinned.data, pinned.len, error));

    buffer_free(&list);
    buffer_free(&pinned);
    return is_pinned;
}

static bool find_uid(const struct guests *guests, struct arena *arena, const char *full_name,
                     bool gives_one, uint32_t *uid, struct error *error)
{
    struct path path = list_path(guests);
    struct buffer list = {0};
    bool is_new = false, found = !path_exists(path.text) ||
                                 file_read_text(path.text, LIST_MOST_BYTES, &list, error);

    *uid = uid_in(guests, arena_strdup(arena, buffer_text(&list)), full_name, &is_new);
    while (found && is_new && *uid <= guests->last && !is_unused(*uid, error))
        ++*uid;
    found = found &&
            (*uid <= guests->last ||
             FAIL(error, "all %u are taken; widen --guests", guests->last - guests->first + 1)) &&
            is_unused(*uid, error);
    if (found && is_new && gives_one) {
        buffer_printf(&list, "%u %s\n", *uid, full_name);
        found = file_write(path.text, list.data, list.len, error);
        log_line("%s is guest %u", full_name, *uid);
    }
    buffer_free(&list);
    return found;
}

bool guests_have_room(const struct guests *guests, struct arena *arena, const char *full_name)
{
    return find_uid(guests, arena, full_name, false, &(uint32_t){0}, &(struct error){""});
}

bool guests_get_account(const struct guests *guests, struct arena *arena, const char *full_name,
                        struct account *account, struct error *error)
{
    uint32_t uid;

    if (!find_uid(guests, arena, full_name, true, &uid, error))
        return false;

    const struct passwd *entry = getpwuid(uid);

    *account = (struct account){
        entry ? arena_strdup(arena, entry->pw_name) : arena_printf(arena, "guest%u", uid),
        arena_printf(arena, "%s/home-%u", guests->scratch, uid), uid, uid, .is_guest = true};
    return scratch_make_folder(account->home, uid, uid, error);
}
