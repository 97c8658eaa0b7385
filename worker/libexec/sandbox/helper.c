#include "worker/libexec/sandbox/helper.h"

#include <errno.h>
#include <fcntl.h>
#include <sched.h>
#include <string.h>
#include <sys/mount.h>
#include <unistd.h>

#include "base/os/files.h"
#include "base/text.h"

enum {
    MOST_FDS = 16
};

static _Noreturn void exec_helper(char **argv, const int *fds, int fd_count, int errors_fd,
                                  bool has_own_mounts)
{
    int null_fd = open("/dev/null", O_RDWR), copies[MOST_FDS];

    /*
     * The descriptors are first copied out of the way, since one's source may be another's target.
     */
    for (int i = 0; i < fd_count; i++) {
        int source = i == STDERR_FILENO ? errors_fd : fds[i];

        copies[i] = fcntl(source < 0 ? null_fd : source, F_DUPFD, fd_count);
    }
    for (int i = 0; i < fd_count; i++)
        dup2(copies[i], i);
    closefrom(fd_count);
    if (!has_own_mounts ||
        (unshare(CLONE_NEWNS) == 0 && mount(NULL, "/", NULL, MS_REC | MS_SLAVE, NULL) == 0))
        execvp(argv[0], argv);
    if (errno == ENOENT)
        dprintf(STDERR_FILENO, "not found; install bubblewrap and slirp4netns");
    else
        dprintf(STDERR_FILENO, "%s", strerror(errno));
    _exit(EXIT_FAILURE);
}

bool helper_start(struct helper *helper, char **argv, const int *fds, int fd_count,
                  bool has_own_mounts, struct error *error)
{
    int errors[2];

    if (pipe2(errors, O_CLOEXEC | O_NONBLOCK) != 0)
        return FAIL(error, "cannot make a pipe: %s", strerror(errno));
    *helper = (struct helper){.pid = fork(), .errors_fd = errors[0]};
    snprintf(helper->name, sizeof(helper->name), "%s", argv[0]);
    if (helper->pid == 0)
        exec_helper(argv, fds, fd_count, errors[1], has_own_mounts);
    close(errors[1]);
    return helper->pid > 0 || FAIL(error, "cannot start %s: %s", argv[0], strerror(errno));
}

bool helper_await(struct helper *helper, int ready_fd, struct error *error)
{
    char byte, said[sizeof(error->text)] = "";
    bool is_ready = read_all(ready_fd, &byte, 1);

    if (!is_ready && read(helper->errors_fd, said, sizeof(said) - 1) <= 0)
        snprintf(said, sizeof(said), "it failed, and gave no reason");
    close_once(&helper->errors_fd);
    if (is_ready)
        return true;
    said[strcspn(said, "\n")] = '\0';
    if (text_starts_with(said, helper->name))
        return FAIL(error, "%s", said);
    return FAIL(error, "%s: %s", helper->name, said);
}
