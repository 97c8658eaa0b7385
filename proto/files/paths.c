#include "proto/files/paths.h"

#include <fnmatch.h>
#include <string.h>

#include "base/os/files.h"

static bool part_is(const char *part, size_t len, const char *text)
{
    return len == strlen(text) && memcmp(part, text, len) == 0;
}

bool path_stays_inside(const char *path)
{
    for (;; path++) {
        size_t len = strcspn(path, "/");

        if (!len || part_is(path, len, ".") || part_is(path, len, ".."))
            return false;
        if (!*(path += len))
            return true;
    }
}

bool link_stays_inside(const char *path, const char *target)
{
    bool has_descended = false;
    int depth = 0;

    for (; *path; path++)
        depth += *path == '/';
    if (!*target || *target == '/')
        return false;
    for (size_t len; *target; target += len + strspn(target + len, "/")) {
        len = strcspn(target, "/");
        if (!part_is(target, len, ".."))
            has_descended |= !part_is(target, len, ".");
        else if (has_descended || --depth < 0)
            return false;
    }
    return true;
}

/* Returns the path without ".", ".." or a final slash. The root therefore becomes "". */
static char *normalize(struct arena *arena, const char *absolute)
{
    char *out = arena_alloc(arena, strlen(absolute) + 2);
    size_t used = 0;

    for (size_t len; *(absolute += strspn(absolute, "/")); absolute += len) {
        len = strcspn(absolute, "/");
        if (part_is(absolute, len, "..")) {
            while (used && out[--used] != '/')
                continue;
        } else if (!part_is(absolute, len, ".")) {
            out[used++] = '/';
            memcpy(out + used, absolute, len);
            used += len;
        }
    }
    out[used] = '\0';
    return out;
}

char *path_below(struct arena *arena, const char *directory, const char *typed)
{
    char *whole =
        normalize(arena, *typed == '/' ? typed : arena_printf(arena, "%s/%s", directory, typed));
    const char *top = normalize(arena, directory);
    size_t len = strlen(top);

    if (strncmp(whole, top, len) != 0 || (whole[len] && whole[len] != '/'))
        return NULL;
    return whole[len] ? whole + len + 1 : ".";
}

char *path_of_output(struct arena *arena, const char *output)
{
    char *path = *output == '/' ? NULL : path_below(arena, "/\1", output);

    return path && path_stays_inside(path) ? path : NULL;
}

static bool part_matches(const char *pattern, size_t pattern_len, const char *part, size_t len,
                         int flags)
{
    char wildcard[NAME_MAX + 1], name[NAME_MAX + 1];

    if (pattern_len == len && memcmp(pattern, part, len) == 0)
        return true;
    if (pattern_len > NAME_MAX || len > NAME_MAX)
        return false;
    *(char *)mempcpy(wildcard, pattern, pattern_len) = '\0';
    *(char *)mempcpy(name, part, len) = '\0';
    return strpbrk(wildcard, "*?[") && fnmatch(wildcard, name, flags) == 0;
}

/*
 * Each "**" multiplies the work by the path's depth, so any beyond this many match only one folder.
 */
enum {
    MOST_DOUBLE_STARS = 2
};

static enum choice match_pattern(blob pattern, const char *path, int flags, int double_stars);

static enum choice match_pattern_at_any_depth(blob rest, const char *path, int flags,
                                              int double_stars)
{
    enum choice best = CHOICE_NONE;

    for (;; path++) {
        best = MAX(best, match_pattern(rest, path, flags, double_stars));
        if (*path == '.' && flags == FNM_PERIOD)
            return best;
        if (!*(path += strcspn(path, "/")))
            return MAX(best, CHOICE_SEARCHED);
    }
}

static enum choice match_pattern(blob pattern, const char *path, int flags, int double_stars)
{
    const char *at = (const char *)pattern.data;
    size_t left = pattern.len;

    if (!left || part_is(at, left, "."))
        return left ? CHOICE_INSIDE : CHOICE_NONE;
    for (;;) {
        const char *slash = memchr(at, '/', left);
        size_t pattern_len = slash ? (size_t)(slash - at) : left, len = strcspn(path, "/");

        if (slash && part_is(at, pattern_len, "**") && double_stars < MOST_DOUBLE_STARS)
            return match_pattern_at_any_depth(blob_of(slash + 1, left - pattern_len - 1), path,
                                              flags, double_stars + 1);
        if (!part_matches(at, pattern_len, path, len, flags))
            return CHOICE_NONE;
        if (!slash)
            return path[len] ? CHOICE_INSIDE : CHOICE_NAMED;
        if (!path[len])
            return CHOICE_ON_THE_WAY;
        at += pattern_len + 1;
        left -= pattern_len + 1;
        path += len + 1;
    }
}

enum choice patterns_match(struct patterns patterns, const char *path, bool *found)
{
    enum choice best = CHOICE_NONE;

    for (size_t i = 0; i < patterns.count; i++) {
        enum choice choice =
            match_pattern(patterns.all[i], path, patterns.sees_hidden ? 0 : FNM_PERIOD, 0);

        if (found)
            found[i] |= choice >= CHOICE_INSIDE;
        best = MAX(best, choice);
    }
    return best;
}

bool patterns_name(struct patterns patterns, const char *path)
{
    for (size_t i = 0; i < patterns.count; i++) {
        enum choice choice = match_pattern(patterns.all[i], path, FNM_PERIOD, 0);

        if (choice == CHOICE_NAMED || choice == CHOICE_ON_THE_WAY)
            return true;
    }
    return false;
}

bool patterns_spell_out(struct patterns patterns, const char *path)
{
    size_t len = strlen(path);

    for (size_t i = 0; i < patterns.count; i++)
        if (blob_starts_with(patterns.all[i], path) &&
            (patterns.all[i].len == len || patterns.all[i].data[len] == '/'))
            return true;
    return false;
}

static bool names_each_skipped_component(struct patterns patterns, const char *path)
{
    struct path start = path_format("%s", path);

    while (!name_is_skipped_by_default(path_base(start.text)) ||
           patterns_name(patterns, start.text)) {
        char *slash = strrchr(start.text, '/');

        if (!slash)
            return true;
        *slash = '\0';
    }
    return false;
}

bool patterns_take(struct patterns patterns, const char *path)
{
    for (size_t i = 0; i < patterns.count; i++) {
        struct patterns one = {&patterns.all[i], 1};

        if (patterns_match(one, path, NULL) >= CHOICE_INSIDE &&
            names_each_skipped_component(one, path))
            return true;
    }
    return false;
}

bool name_is_skipped_by_default(const char *name)
{
    static const char *const names[] = {".git", ".ssh", "__pycache__", (FETCH_WORK_PREFIX "*"),
                                        REPLACED_FOLDER};

    for (size_t i = 0; i < ARRAY_LEN(names); i++)
        if (fnmatch(names[i], name, FNM_CASEFOLD) == 0)
            return true;
    return false;
}
