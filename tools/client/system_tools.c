#include "tools/client/system_tools.h"

#include <errno.h>
#include <ftw.h>
#include <signal.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/os/spawn.h"

enum {
    MOST_OPEN_FOLDERS = 32
};

int system_run(const char *const *words, const int *fds, int fd_count, struct error *error)
{
    VEC(char *) argv = {0};
    int status = -1;

    VEC_PUSH(argv, "/usr/bin/env");
    for (const char *const *word = words; *word; word++)
        VEC_PUSH(argv, (char *)*word);
    VEC_PUSH(argv, NULL);
    /* If gpool inherited an ignored SIGCHLD, there would be no exit status to read. */
    signal(SIGCHLD, SIG_DFL);

    pid_t pid = spawn_program(argv.items, fds, fd_count, error);

    VEC_FREE(argv);
    if (pid < 0)
        return -1;
    TEMP_FAILURE_RETRY(waitpid(pid, &status, 0));
    if (WIFEXITED(status))
        return WEXITSTATUS(status);
    error_set(error, "it was killed by signal %d", WTERMSIG(status));
    return -1;
}

static int remove_entry(const char *path, const struct stat *info, int kind, struct FTW *place)
{
    (void)info;
    (void)kind;
    (void)place;
    remove(path);
    return 0;
}

void folder_remove(const char *path)
{
    nftw(path, remove_entry, MOST_OPEN_FOLDERS, FTW_DEPTH | FTW_PHYS);
}
