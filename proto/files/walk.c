#include "proto/files/walk.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <uthash.h>

#include "base/clock.h"
#include "base/os/files.h"

enum {
    MOST_DEPTH = 200,
    MOST_SAMPLED_ENTRIES = 64
};

struct walker {
    const struct walk *walk;
    struct patterns chosen; /* the walk's patterns that apply in the current folder */
    char top[PATH_MAX], path[PATH_MAX];
    int depth;
    struct error *error;
};

static bool skip(const struct walk *walk, const char *path, const char *why)
{
    if (walk->skip)
        walk->skip(walk->context, path, why);
    return true;
}

bool walk_cannot_read(const struct walk *walk, const char *path, struct error *error)
{
    return walk->skips_unreadable
               ? skip(walk, path, strerror(errno))
               : FAIL(error, "cannot read %s: %s", *path ? path : ".", strerror(errno));
}

static bool is_excluded(const struct walk *walk, const char *path, const char *name)
{
    bool any = false;

    for (size_t i = 0; i < walk->excluded.count; i++) {
        blob pattern = walk->excluded.all[i];
        size_t lead = pattern.len && *pattern.data == '/';
        blob rest = blob_of(pattern.data + lead, pattern.len - lead);
        bool matches = patterns_match((struct patterns){&rest, 1, true},
                                      memchr(pattern.data, '/', pattern.len) ? path : name,
                                      NULL) == CHOICE_NAMED;

        if (walk->found_excluded)
            walk->found_excluded[i] |= matches;
        any |= matches;
    }
    return any;
}

struct timespec walk_stamp(int64_t stamp_s, const char *path)
{
    unsigned hash;

    HASH_VALUE(path, strlen(path), hash);
    return (struct timespec){stamp_s, 1 + hash % (1000 * SECOND_US - 1)};
}

bool walk_is_untouched(int64_t stamp_s, const struct walk_entry *entry)
{
    return stamp_s && entry->info.st_mtim.tv_sec == stamp_s &&
           entry->info.st_mtim.tv_nsec == walk_stamp(stamp_s, entry->path).tv_nsec;
}

/*
 * Returns whether a folder holds an untouched file. If so, the folder came with the job's inputs,
 * even if its own mtime has changed, as it does when Python writes a cache there.
 */
static bool holds_untouched(const struct walk *walk, const struct walk_entry *folder)
{
    int fd = walk->stamp_s && S_ISDIR(folder->info.st_mode)
                 ? openat(folder->folder_fd, folder->name, O_RDONLY | O_DIRECTORY | O_CLOEXEC)
                 : -1;
    DIR *listing = fd < 0 ? NULL : fdopendir(fd);
    const struct dirent *each;
    bool holds = false;

    for (int i = 0; listing && !holds && i < MOST_SAMPLED_ENTRIES && (each = readdir(listing));
         i++) {
        struct path path = path_format("%s/%s", folder->path, each->d_name);
        struct walk_entry entry = {path.text};

        holds = fstatat(fd, each->d_name, &entry.info, AT_SYMLINK_NOFOLLOW) == 0 &&
                walk_is_untouched(walk->stamp_s, &entry);
    }
    if (listing)
        closedir(listing);
    return holds;
}

static bool is_below(const char *path, const char *folder)
{
    size_t len = strlen(folder);

    return strncmp(path, folder, len) == 0 && path[len] == '/';
}

/* The link is checked again, since a job that still runs in the folder may have changed it. */
int walk_open(const struct walk_entry *entry, int flags)
{
    char real[PATH_MAX] = "";
    int fd = openat(entry->folder_fd, entry->name,
                    O_RDONLY | O_CLOEXEC | flags | (entry->is_followed ? 0 : O_NOFOLLOW));

    if (fd < 0 || !entry->must_lead_below ||
        (readlink(path_format("/proc/self/fd/%d", fd).text, real, sizeof(real) - 1) > 0 &&
         is_below(real, entry->must_lead_below)))
        return fd;
    close(fd);
    errno = EACCES;
    return -1;
}

static bool is_stranded(const struct walker *walker, const struct walk_entry *link, bool is_named)
{
    const struct walk *walk = walker->walk;
    char real[PATH_MAX], target[PATH_MAX] = "";
    size_t len = strlen(walker->top);
    struct stat info;

    if (!realpath(path_format("%s/%s", walker->top, link->path).text, real) ||
        !is_below(real, walker->top) || stat(real, &info) != 0 ||
        readlinkat(link->folder_fd, link->name, target, sizeof(target) - 1) < 0)
        return false;
    return (is_named || S_ISREG(info.st_mode)) &&
           (!link_stays_inside(link->path, target) ||
            patterns_match(walk->chosen, link->path, NULL) < CHOICE_INSIDE ||
            patterns_match(walk->chosen, real + len + 1, NULL) < CHOICE_INSIDE);
}

/* Fills in `info`, following a link if the walk says to. Sets errno on failure. */
static bool stat_entry(const struct walker *walker, struct walk_entry *entry, bool is_named)
{
    const struct walk *walk = walker->walk;

    if (fstatat(entry->folder_fd, entry->name, &entry->info, AT_SYMLINK_NOFOLLOW) != 0)
        return false;
    entry->is_followed =
        S_ISLNK(entry->info.st_mode) && walk->links && !walk_is_untouched(walk->stamp_s, entry) &&
        (walk->links == LINKS_FOLLOWED_IF_NAMED ? is_named : is_stranded(walker, entry, is_named));
    if (entry->is_followed && walk->links == LINKS_FOLLOWED_IF_STRANDED)
        entry->must_lead_below = walker->top;
    return !entry->is_followed || fstatat(entry->folder_fd, entry->name, &entry->info, 0) == 0;
}

static bool walk_folder(struct walker *walker, int fd);

static bool visit_link(struct walker *walker, struct walk_entry *entry)
{
    const struct walk *walk = walker->walk;
    char target[PATH_MAX] = "";

    if (readlinkat(entry->folder_fd, entry->name, target, sizeof(target) - 1) < 0)
        return walk_cannot_read(walk, entry->path, walker->error);
    if (!link_stays_inside(entry->path, target))
        return skip(walk, entry->path, "a link that leads outside");
    entry->target = target;

    bool visited = walk->visit(walk->context, entry, walker->error);

    entry->target = NULL;
    return visited;
}

static bool is_named_as_needed(struct patterns patterns, const char *path,
                               struct withholding withholding)
{
    return (withholding.needs_exact_name ? patterns_spell_out : patterns_name)(patterns, path);
}

/* In a withheld folder only the patterns that name it apply, so "." selects nothing more there. */
static bool enter_folder(struct walker *walker, const struct walk_entry *entry,
                         struct withholding withholding)
{
    struct patterns outer = walker->chosen;
    blob *inner = withholding.why ? xcalloc(outer.count, sizeof(blob)) : NULL;

    for (size_t i = 0; inner && i < outer.count; i++)
        if (is_named_as_needed((struct patterns){&outer.all[i], 1}, entry->path, withholding))
            inner[i] = outer.all[i];
    walker->chosen.all = inner ? inner : outer.all;

    bool walked = walk_folder(walker, walk_open(entry, O_DIRECTORY));

    walker->chosen = outer;
    free(inner);
    return walked;
}

static bool visit_file(struct walker *walker, struct walk_entry *entry)
{
    const struct walk *walk = walker->walk;

    if (S_ISLNK(entry->info.st_mode))
        return visit_link(walker, entry);
    if (walk->too_large_bytes && (uint64_t)entry->info.st_size >= walk->too_large_bytes)
        return skip(walk, entry->path, "too large");
    return S_ISREG(entry->info.st_mode) ? walk->visit(walk->context, entry, walker->error)
                                        : skip(walk, entry->path, "not a plain file");
}

static bool needs_screening(const struct walker *walker, const struct walk_entry *entry,
                            enum choice choice)
{
    if (S_ISDIR(entry->info.st_mode))
        return choice != CHOICE_ON_THE_WAY;
    return choice >= CHOICE_INSIDE && !patterns_spell_out(walker->chosen, entry->path);
}

static bool walk_entry(struct walker *walker, int folder_fd, const char *name)
{
    const struct walk *walk = walker->walk;
    const char *path = walker->path;
    enum choice choice = patterns_match(walker->chosen, path, walk->found);
    bool is_named = choice && patterns_name(walker->chosen, path),
         is_taken = choice >= CHOICE_INSIDE;
    struct walk_entry entry = {path, .folder_fd = folder_fd, .name = name,
                               .is_named = choice == CHOICE_NAMED};

    if (!choice)
        return true;
    if (is_excluded(walk, path, name))
        return choice == CHOICE_SEARCHED || skip(walk, path, WALK_EXCLUDED);

    struct withholding withholding = {name_is_skipped_by_default(name) ? WALK_NOT_NAMED : NULL};

    if (withholding.why && !is_named)
        return !is_taken || skip(walk, path, withholding.why);
    if (!stat_entry(walker, &entry, is_named))
        return walk_cannot_read(walk, path, walker->error);
    if (walk->secret && entry.info.st_dev == walk->secret->st_dev &&
        entry.info.st_ino == walk->secret->st_ino)
        return skip(walk, path, "it holds your gpool key");
    if (walk->screen && !withholding.why && needs_screening(walker, &entry, choice) &&
        !walk->screen(walk->screen_context, &entry, &withholding, walker->error))
        return false;
    if (withholding.why && !is_named_as_needed(walker->chosen, path, withholding))
        return !is_taken || skip(walk, path, withholding.why);
    is_taken =
        is_taken && !walk_is_untouched(walk->stamp_s, &entry) && !holds_untouched(walk, &entry);
    if (S_ISDIR(entry.info.st_mode))
        return (!is_taken || walk->visit(walk->context, &entry, walker->error)) &&
               enter_folder(walker, &entry, withholding);
    return !is_taken || visit_file(walker, &entry);
}

static int by_bytes(const struct dirent **a, const struct dirent **b)
{
    return strcmp((*a)->d_name, (*b)->d_name);
}

/* Walks the folder that `fd` refers to, and closes `fd`. */
static bool walk_folder(struct walker *walker, int fd)
{
    size_t len = strlen(walker->path);
    struct dirent **names = NULL;
    int count = fd < 0 ? -1 : scandirat(fd, ".", &names, NULL, by_bytes);
    bool sound = count >= 0 || walk_cannot_read(walker->walk, walker->path, walker->error);

    walker->depth++;
    for (int i = 0; i < count; i++) {
        const char *name = names[i]->d_name;

        if (sound && path_stays_inside(name)) {
            bool fits = snprintf(walker->path + len, sizeof(walker->path) - len, "%s%s",
                                 len ? "/" : "", name) < (int)(sizeof(walker->path) - len) &&
                        walker->depth <= MOST_DEPTH;

            errno = ENAMETOOLONG;
            sound = fits ? walk_entry(walker, fd, name)
                         : walk_cannot_read(walker->walk, walker->path, walker->error);
        }
        free(names[i]);
    }
    free(names);
    walker->depth--;
    walker->path[len] = '\0';
    close_once(&fd);
    return sound;
}

bool walk_run(const struct walk *walk, const char *directory, struct error *error)
{
    struct walker walker = {walk, walk->chosen, .error = error};

    if (!realpath(directory, walker.top))
        return walk_cannot_read(walk, "", error);
    return walk_folder(&walker, open(directory, O_RDONLY | O_DIRECTORY | O_CLOEXEC));
}
