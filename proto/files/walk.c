#include "proto/files/walk.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <string.h>

#include "base/files.h"

enum {
    MOST_DEPTH = 200
};

struct walker {
    const struct walk *walk;
    char path[PATH_MAX];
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
    for (size_t i = 0; i < walk->excluded.count; i++) {
        struct patterns one = {&walk->excluded.all[i], 1};

        if (patterns_judge(one, memchr(one.all->data, '/', one.all->len) ? path : name, NULL) ==
            CHOICE_NAMED)
            return true;
    }
    return false;
}

static bool is_named_below(const struct walk *walk, const char *path)
{
    for (size_t i = 0; i < walk->chosen.count; i++)
        if (patterns_judge((struct patterns){&walk->chosen.all[i], 1}, path, NULL) ==
            CHOICE_ON_THE_WAY)
            return true;
    return false;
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

static bool walk_entry(struct walker *walker, int folder_fd, const char *name)
{
    const struct walk *walk = walker->walk;
    const char *path = walker->path;
    enum choice choice = patterns_judge(walk->chosen, path, walk->found);
    bool is_named = choice == CHOICE_NAMED || (choice && is_named_below(walk, path));
    struct walk_entry entry = {path, .folder_fd = folder_fd, .name = name,
                               .is_followed = walk->follows_named && is_named};

    if (!choice)
        return true;
    if (is_excluded(walk, path, name))
        return skip(walk, path, "excluded");
    if (!is_named && name_stays_behind(name))
        return skip(walk, path, WALK_NOT_NAMED);
    if (fstatat(folder_fd, name, &entry.info, entry.is_followed ? 0 : AT_SYMLINK_NOFOLLOW) != 0)
        return walk_cannot_read(walk, path, walker->error);
    if (walk->secret && entry.info.st_dev == walk->secret->st_dev &&
        entry.info.st_ino == walk->secret->st_ino)
        return skip(walk, path, "it holds your gpool key");
    if (S_ISDIR(entry.info.st_mode))
        return (choice == CHOICE_ON_THE_WAY || walk->visit(walk->context, &entry, walker->error)) &&
               walk_folder(walker, openat(folder_fd, name,
                                          O_RDONLY | O_DIRECTORY | O_CLOEXEC |
                                              (entry.is_followed ? 0 : O_NOFOLLOW)));
    if (choice == CHOICE_ON_THE_WAY)
        return true;
    if (S_ISLNK(entry.info.st_mode))
        return visit_link(walker, &entry);
    return S_ISREG(entry.info.st_mode) ? walk->visit(walk->context, &entry, walker->error)
                                       : skip(walk, path, "not a plain file");
}

static int by_bytes(const struct dirent **a, const struct dirent **b)
{
    return strcmp((*a)->d_name, (*b)->d_name);
}

/* Closes the descriptor. */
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
    struct walker walker = {walk, .error = error};

    return walk_folder(&walker, open(directory, O_RDONLY | O_DIRECTORY | O_CLOEXEC));
}
