#include "tools/files/git_ignores.h"

#include <errno.h>
#include <libgen.h>
#include <string.h>
#include <uthash.h>

#include "base/os/files.h"
#include "base/text.h"
#include "tools/client/system_tools.h"

/* A path that git has listed as ignored, or a folder that the walk has entered. */
struct git_path {
    char *path;
    bool is_listed, is_entered;
    bool is_covered; /* git has been asked about this folder, or about one above it */
    bool is_in_repository;
    bool is_all_ignored; /* the folder is ignored as a whole, so its contents are not filtered */
    UT_hash_handle hh;
};

enum git_answer {
    GIT_YES,
    GIT_NO,
    GIT_NO_REPOSITORY,
    GIT_FAILED
};

static void read_back(int fd, struct buffer *out)
{
    size_t size = (size_t)MAX(lseek(fd, 0, SEEK_END), 0);

    buffer_truncate(out, (size_t)MAX(pread(fd, buffer_extend(out, size), size, 0), 0));
}

static enum git_answer explain_failure(const char *folder, int status, int errors_fd,
                                       struct error *error)
{
    struct buffer said = {0};

    read_back(errors_fd, &said);
    for (char *at = said.data; (at = strpbrk(at, "\n\t"));)
        *at = ' ';

    bool has_no_repository = strstr(said.data, "not a git repository") != NULL;

    error_set(error, "cannot ask git what it ignores in %s: %s", folder,
              status == EXIT_NOT_FOUND ? "git is not installed; install it, or name each file"
              : status < 0             ? error->text
                                       : text_trim(said.data));
    buffer_free(&said);
    return has_no_repository ? GIT_NO_REPOSITORY : GIT_FAILED;
}

/* Runs git in `folder`, and adds what it prints to `output` unless that is NULL. */
static enum git_answer run_git(const char *folder, const char *const *words, struct buffer *output,
                               struct error *error)
{
    /* If a git hook submits the job, these variables are set and point to another repository. */
    const char *argv[32] = {"-u",       "GIT_DIR", "-u", "GIT_WORK_TREE", "-u", "GIT_INDEX_FILE",
                            "LC_ALL=C", "git",     "-C", folder};
    int fds[] = {-1, memory_file("", 0, error), memory_file("", 0, error)};
    size_t count = 0;

    while (argv[count])
        count++;
    while (*words)
        argv[count++] = *words++;

    int status = fds[1] < 0 || fds[2] < 0 ? -1 : system_run(argv, fds, ARRAY_LEN(fds), error);
    enum git_answer answer = status == 0   ? GIT_YES
                             : status == 1 ? GIT_NO
                                           : explain_failure(folder, status, fds[2], error);

    if (output && answer == GIT_YES)
        read_back(fds[1], output);
    close_once(&fds[1]);
    close_once(&fds[2]);
    return answer;
}

static struct git_path *find_or_add(struct git_ignores *ignores, const char *path, size_t len)
{
    struct git_path *found;

    HASH_FIND(hh, ignores->paths, path, len, found);
    if (!found) {
        found = arena_alloc(ignores->arena, sizeof(*found));
        found->path = arena_copy(ignores->arena, path, len);
        HASH_ADD_KEYPTR(hh, ignores->paths, found->path, len, found);
    }
    return found;
}

static bool is_listed(const struct git_ignores *ignores, const char *path)
{
    struct git_path *found;

    HASH_FIND_STR(ignores->paths, path, found);
    return found && found->is_listed;
}

static struct path full_path(const struct git_ignores *ignores, const char *path)
{
    return path_format("%s%s%s", ignores->directory, *path ? "/" : "", path);
}

static bool has_entry(const char *folder, const char *name)
{
    return path_exists(path_format("%s/%s", folder, name).text);
}

/*
 * Marks what git ignores below the folder. `options` are two words to put before git's subcommand.
 */
static enum git_answer list_ignored(struct git_ignores *ignores, struct git_path *folder,
                                    const char *const *options, struct error *error)
{
    struct buffer output = {0};
    enum git_answer answer = run_git(full_path(ignores, folder->path).text,
                                     WORDS(options[0], options[1], "ls-files", "-z", "--others",
                                           "--ignored", "--exclude-standard", "--directory"),
                                     &output, error);

    for (size_t at = 0; at < output.len; at += strlen(output.data + at) + 1) {
        struct path path =
            path_format("%s%s%s", folder->path, *folder->path ? "/" : "", output.data + at);
        size_t len = strlen(path.text);

        find_or_add(ignores, path.text, len - (len && path.text[len - 1] == '/'))->is_listed = true;
    }
    buffer_free(&output);
    folder->is_covered = answer == GIT_YES;
    return answer;
}

/*
 * Asks whether git ignores a folder. It asks from the folder above, because git takes "." to match
 * a pattern like `*`.
 */
static enum git_answer check_folder(const char *place, const char *option, struct error *error)
{
    char real[PATH_MAX];

    if (!realpath(place, real))
        return GIT_NO;

    struct path name = path_format("./%s", path_base(real));

    return run_git(dirname(real), WORDS("check-ignore", "--quiet", option, name.text), NULL, error);
}

static bool has_repository_above(const char *place)
{
    char real[PATH_MAX];

    for (char *end = realpath(place, real); end && (end = strrchr(real, '/'));) {
        *end = '\0';
        if (has_entry(real, ".git"))
            return true;
    }
    return false;
}

/*
 * If the user sends a folder that its repository ignores as a whole, that repository's rules are
 * not applied inside it.
 */
static bool ask_repository(struct git_ignores *ignores, struct git_path *folder,
                           struct error *error)
{
    struct path place = full_path(ignores, folder->path);
    enum git_answer answer = has_entry(place.text, ".git") ? GIT_NO
                             : has_repository_above(place.text)
                                 ? check_folder(place.text, "--", error)
                                 : GIT_NO_REPOSITORY;

    if (answer == GIT_NO) {
        answer = list_ignored(ignores, folder, WORDS("-c", "core.fsmonitor=false"), error);
        folder->is_in_repository = folder->is_covered;
        folder->is_all_ignored &= !folder->is_covered;
    }
    return answer != GIT_FAILED;
}

/* Git needs a repository even to read .gitignore files, so it gets an empty temporary one. */
static bool ask_without_repository(struct git_ignores *ignores, struct git_path *folder,
                                   struct error *error)
{
    char empty[] = P_tmpdir "/gpool-git-XXXXXX";

    if (!mkdtemp(empty))
        return FAIL(error, "cannot make a folder in " P_tmpdir ": %s", strerror(errno));

    bool answered =
        run_git(empty, WORDS("init", "--quiet", "--bare", "--template="), NULL, error) == GIT_YES &&
        list_ignored(ignores, folder,
                     WORDS(path_format("--git-dir=%s", empty).text, "--work-tree=."),
                     error) == GIT_YES;

    folder_remove(empty);
    return answered;
}

static size_t parent_length(const char *path)
{
    const char *slash = strrchr(path, '/');

    return slash ? (size_t)(slash - path) : 0;
}

/*
 * Returns the folder's entry, after asking git about it if that has not been done. NULL on failure.
 */
static struct git_path *enter(struct git_ignores *ignores, const char *path, size_t len,
                              struct error *error)
{
    struct git_path *folder = find_or_add(ignores, path, len);

    if (folder->is_entered)
        return folder;
    folder->is_entered = true;

    struct path place = full_path(ignores, folder->path);
    struct stat info;
    bool is_top = !len || (lstat(place.text, &info) == 0 && S_ISLNK(info.st_mode));

    if (!is_top) {
        const struct git_path *parent = enter(ignores, path, parent_length(folder->path), error);

        if (!parent)
            return NULL;
        folder->is_covered = parent->is_covered;
        folder->is_in_repository = parent->is_in_repository;
        folder->is_all_ignored = parent->is_all_ignored || folder->is_listed;
    }
    if ((is_top || has_entry(place.text, ".git")) && !ask_repository(ignores, folder, error))
        return NULL;
    if (!folder->is_covered && has_entry(place.text, ".gitignore") &&
        !ask_without_repository(ignores, folder, error))
        return NULL;
    return folder;
}

struct folder_scan {
    const struct git_ignores *ignores;
    const char *folder;
    bool *has_ignored, *has_others;
};

/*
 * Notes whether a folder holds ignored files, or any others. folder_each skips hidden files, which
 * suits placeholders like .gitkeep.
 */
static void count_entry(void *context, const char *name)
{
    struct folder_scan below = *(struct folder_scan *)context;
    struct path path = path_format("%s/%s", below.folder, name),
                place = full_path(below.ignores, path.text);
    struct stat info;

    if (*below.has_others)
        return;
    below.folder = path.text;
    if (is_listed(below.ignores, path.text))
        *below.has_ignored = true;
    else if (lstat(place.text, &info) != 0 || !S_ISDIR(info.st_mode) ||
             !folder_each(place.text, count_entry, &below))
        *below.has_others = true;
}

/*
 * Git does not list an ignored folder that contains a tracked file. But a user who names such a
 * folder wants all of it, so this marks it as ignored as a whole, which turns the filter off.
 */
static bool note_named_folder(struct git_ignores *ignores, const char *path, struct error *error)
{
    struct git_path *folder = enter(ignores, path, strlen(path), error);
    struct path place = full_path(ignores, path);
    bool has_ignored = false, has_others = false;

    if (!folder || !folder->is_covered || folder->is_all_ignored || has_entry(place.text, ".git"))
        return folder != NULL;
    folder_each(place.text, count_entry,
                &(struct folder_scan){ignores, path, &has_ignored, &has_others});
    folder->is_all_ignored =
        (has_ignored && !has_others) ||
        (folder->is_in_repository && check_folder(place.text, "--no-index", error) == GIT_YES);
    return true;
}

bool git_ignores_entry(struct git_ignores *ignores, const struct walk_entry *entry,
                       bool *is_ignored, struct error *error)
{
    const struct git_path *parent = enter(ignores, entry->path, parent_length(entry->path), error);

    *is_ignored = parent && !parent->is_all_ignored && is_listed(ignores, entry->path);
    return parent && (!entry->is_named || !S_ISDIR(entry->info.st_mode) ||
                      note_named_folder(ignores, entry->path, error));
}

void git_ignores_free(struct git_ignores *ignores)
{
    HASH_CLEAR(hh, ignores->paths);
}
