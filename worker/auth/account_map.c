#include "worker/auth/account_map.h"

#include <string.h>
#include <sys/stat.h>

#include "base/buffer.h"
#include "base/log.h"
#include "base/os/files.h"
#include "base/text.h"
#include "proto/model/names.h"
#include "worker/auth/local_account.h"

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

bool account_map_read(struct account_map *map, struct error *error)
{
    struct account_map fresh = {map->path, map->changed = time_of_change(map->path)};
    struct buffer text = {0};
    bool is_valid = file_read_text(map->path, FILE_MOST_BYTES, &text, error);
    char *rest = text.data;

    for (int number = 1; is_valid && rest; number++)
        is_valid = add_line(&fresh, strsep(&rest, "\n"), error) ||
                   FAIL(error, "%s, line %d: %s", map->path, number, error->text);
    buffer_free(&text);
    account_map_free(is_valid ? map : &fresh);
    if (is_valid)
        *map = fresh;
    return is_valid;
}

void account_map_refresh(struct account_map *map)
{
    struct timespec changed = map->path ? time_of_change(map->path) : map->changed;
    struct error error;

    if ((changed.tv_sec != map->changed.tv_sec || changed.tv_nsec != map->changed.tv_nsec) &&
        !account_map_read(map, &error))
        log_line("%s; keeping the previous map", error.text);
}

const char *account_map_find(const struct account_map *map, const char *user, const char *site,
                             bool is_own_site)
{
    VEC_EACH (line, map->lines)
        if (strcmp(line->user, user) == 0 &&
            (*line->site ? strcmp(line->site, site) == 0 : is_own_site))
            return line->account;
    return NULL;
}
