#include "base/os/spawn.h"

#include <errno.h>
#include <fcntl.h>
#include <libgen.h>
#include <signal.h>
#include <spawn.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

enum {
    MOST_PASSED_FDS = 8
};

bool spawn_find_program(const char *name, struct path *path, struct error *error)
{
    static const char *const places[] = {"", "../libexec/gpool/", "../../bin/"};
    char self[PATH_MAX] = "";

    if (readlink("/proc/self/exe", self, sizeof(self) - 1) < 0)
        return FAIL(error, "cannot find %s: /proc/self/exe: %s", name, strerror(errno));

    const char *folder = dirname(self);

    for (size_t i = 0; i < ARRAY_LEN(places); i++) {
        *path = path_format("%s/%s%s", folder, places[i], name);
        if (access(path->text, X_OK) == 0)
            return true;
    }
    return FAIL(error, "%s is missing from %s and from ../libexec/gpool; install gpool again", name,
                folder);
}

bool spawn_find_front_ends(struct path *folder, struct error *error)
{
    struct path found;

    return spawn_find_program("slurm", &found, error) &&
           (realpath(found.text, folder->text) ||
            FAIL(error, "cannot find %s: %s", found.text, strerror(errno)));
}

pid_t spawn_program(char *const argv[], const int *fds, int fd_count, struct error *error)
{
    posix_spawn_file_actions_t actions;
    posix_spawnattr_t attributes;
    sigset_t none, all;
    int copies[MOST_PASSED_FDS], failed = 0;
    pid_t pid = -1;

    sigemptyset(&none);
    sigfillset(&all);
    posix_spawnattr_init(&attributes);
    posix_spawnattr_setsigmask(&attributes, &none);
    posix_spawnattr_setsigdefault(&attributes, &all);
    posix_spawnattr_setflags(&attributes,
                             POSIX_SPAWN_SETSID | POSIX_SPAWN_SETSIGMASK | POSIX_SPAWN_SETSIGDEF);
    posix_spawn_file_actions_init(&actions);
    for (int i = 0; i < fd_count; i++) {
        /* Move each descriptor above the targets first, since one may be another's target. */
        copies[i] = fds[i] < 0 ? -1 : fcntl(fds[i], F_DUPFD_CLOEXEC, fd_count);
        if (fds[i] >= 0 && copies[i] < 0)
            failed = errno;
        else if (copies[i] < 0)
            posix_spawn_file_actions_addopen(&actions, i, "/dev/null", O_RDWR, 0);
        else
            posix_spawn_file_actions_adddup2(&actions, copies[i], i);
    }
    posix_spawn_file_actions_addclosefrom_np(&actions, fd_count);
    if (!failed)
        failed = posix_spawn(&pid, argv[0], &actions, &attributes, argv, environ);
    for (int i = 0; i < fd_count; i++)
        if (copies[i] >= 0)
            close(copies[i]);
    posix_spawn_file_actions_destroy(&actions);
    posix_spawnattr_destroy(&attributes);
    if (failed)
        error_set(error, "cannot start %s: %s", argv[0], strerror(failed));
    return failed ? -1 : pid;
}

/* An empty entry of PATH is the working folder. */
static bool holds_file(const char *folder, size_t len, const char *name)
{
    char path[PATH_MAX];
    struct stat info;

    if (len + strlen(name) + 2 > sizeof(path))
        return false;
    stpcpy(stpcpy(mempcpy(path, folder, len), len ? "/" : ""), name);
    return stat(path, &info) == 0 && !S_ISDIR(info.st_mode);
}

bool spawn_is_on_path(const char *command)
{
    const char *folder = getenv("PATH");

    if (!folder)
        return false;
    do {
        size_t len = strcspn(folder, ":");

        if (holds_file(folder, len, command))
            return true;
        folder += len;
    } while (*folder++);
    return false;
}

int spawn_search_errno(const char *command, int cause)
{
    bool was_searched = getenv("PATH") && !strchr(command, '/');

    return (cause == EACCES || cause == ENOTDIR) && was_searched && !spawn_is_on_path(command)
               ? ENOENT
               : cause;
}
