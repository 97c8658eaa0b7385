#include "worker/auth/account_map.h"

#include <string.h>
#include <sys/stat.h>

#include "base/buffer.h"
#include "base/log.h"
#include "base/os/files.h"
#include "base/parse/units.h"
#include "base/text.h"
#include "proto/auth/keys.h"
#include "proto/model/names.h"

enum {
    FILE_MOST_BYTES = 1024 * 1024,
    MOST_WORDS = 2
};

void account_map_free(struct account_map *map)
{
    arena_free(&map->arena);
    VEC_FREE(map->lines);
}

static bool add_line(struct account_map *map, char *line, struct error *error)
{
    char *words[MOST_WORDS + 1];
    size_t count = 0;

    for (char *at; (at = strstr(line, NO_BREAK_SPACE));)
        at[0] = at[1] = ' ';
    line[strcspn(line, "#")] = '\0';
    for (char *word; count <= MOST_WORDS && (word = strsep(&line, " \t=:,;\"'"));)
        if (*word)
            words[count++] = word;
    if (!count)
        return true;

    struct name_parts parts = name_split(words[0]);

    if (count != MOST_WORDS || !(text_is_full_name(words[0]) ||
                                 (strcmp(parts.name, "*") == 0 && text_is_name(parts.site))))
        return FAIL(error,
                    "write USER@SITE = ACCOUNT, where * can stand for any user of that site");
    if (!local_account_check(words[1], error))
        return false;
    VEC_EACH (earlier, map->lines)
        if (strcmp(earlier->user, parts.name) == 0 && strcmp(earlier->site, parts.site) == 0 &&
            strcmp(earlier->account, words[1]) != 0)
            return FAIL(error, "%s has the account %s on an earlier line; keep one", words[0],
                        earlier->account);
    VEC_PUSH(map->lines, (struct account_mapping){arena_strdup(&map->arena, parts.name),
                                                  arena_strdup(&map->arena, parts.site),
                                                  arena_strdup(&map->arena, words[1])});
    return true;
}

static struct timespec time_of_change(const char *path)
{
    struct stat info;

    return stat(path, &info) == 0 ? info.st_ctim : (struct timespec){0};
}

static struct path pins_path(const struct account_map *map)
{
    return path_format("%s/map-sites", map->state);
}

/* A line of the file of pins is this text, and then the site that is meant. */
static const char *pin_start(struct account_map *map, const struct account_mapping *line)
{
    return arena_printf(&map->arena, "\n%s@%s = %s means ", line->user, line->site, line->account);
}

static bool read_pins(const struct account_map *map, struct buffer *pins, struct error *error)
{
    struct path path = pins_path(map);

    if (path_exists(path.text))
        return file_read_text(path.text, (size_t)8 * FILE_MOST_BYTES, pins, error);
    buffer_printf(pins, "# These lines of --map are from a former grid, and keep the meaning that "
                        "they had there.");
    return true;
}

static bool apply_pins(struct account_map *map, struct error *error)
{
    struct buffer pins = {0};
    bool is_read = read_pins(map, &pins, error);
    size_t count = 0;

    VEC_EACH (line, map->lines) {
        const char *start = pin_start(map, line), *found = strstr(buffer_text(&pins), start);

        if (!found)
            continue;
        found += strlen(start);
        line->pinned_site = arena_copy(&map->arena, found, strcspn(found, "\n"));
        count++;
    }
    if (count)
        log_line("%zu line%s of %s still mean%s the sites of the former grid, as %s lists", count,
                 plural(count), map->path, count == 1 ? "s" : "", pins_path(map).text);
    buffer_free(&pins);
    return is_read;
}

bool account_map_pin(struct account_map *map, site_resolver *resolve, void *context,
                     struct error *error)
{
    struct buffer pins = {0};

    account_map_refresh(map);

    bool is_pinned = read_pins(map, &pins, error);
    size_t before = pins.len;

    VEC_EACH (line, map->lines) {
        const char *site = line->pinned_site ? NULL : resolve(context, line->site);

        if (site)
            buffer_printf(&pins, "%s%s", pin_start(map, line), site);
    }
    if (is_pinned && pins.len > before) {
        buffer_printf(&pins, "\n");
        is_pinned =
            file_write(pins_path(map).text, pins.data, pins.len, error) && apply_pins(map, error);
    }
    buffer_free(&pins);
    return is_pinned;
}

bool account_map_read(struct account_map *map, struct error *error)
{
    struct account_map fresh = {map->path, map->changed = time_of_change(map->path), map->state};
    struct buffer text = {0};
    bool is_valid = file_read_text(map->path, FILE_MOST_BYTES, &text, error);
    char *rest = text.data;

    for (int number = 1; is_valid && rest; number++)
        is_valid = add_line(&fresh, strsep(&rest, "\n"), error) ||
                   FAIL(error, "%s, line %d: %s", map->path, number, error->text);
    buffer_free(&text);
    if (!is_valid || !apply_pins(&fresh, error)) {
        account_map_free(&fresh);
        return false;
    }

    struct account_map before = *map;

    *map = fresh;
    account_map_free(&before);
    return true;
}

void account_map_refresh(struct account_map *map)
{
    struct timespec changed = map->path ? time_of_change(map->path) : map->changed;
    struct error error;

    if ((changed.tv_sec != map->changed.tv_sec || changed.tv_nsec != map->changed.tv_nsec) &&
        !account_map_read(map, &error))
        log_line("%s; keeping the previous map", error.text);
}

static bool means_site(const struct account_mapping *line, const Claim *site, bool is_own_site)
{
    if (line->pinned_site)
        return strcmp(line->pinned_site,
                      is_own_site ? OWN_SITE : site_fingerprint(site->key.data).text) == 0;
    return *line->site ? strcmp(line->site, site->name) == 0 : is_own_site;
}

const char *account_map_find(const struct account_map *map, const char *user, const Claim *site,
                             bool is_own_site)
{
    VEC_EACH (line, map->lines)
        if (strcmp(line->user, user) == 0 && means_site(line, site, is_own_site))
            return line->account;
    return NULL;
}
