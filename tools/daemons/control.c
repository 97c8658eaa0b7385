#include "tools/daemons/control.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <string.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/os/daemon.h"
#include "base/os/process.h"
#include "base/os/spawn.h"

enum {
    LINE_MOST_BYTES = 2048,
    START_PATIENCE_MS = 120000,
    STOP_PATIENCE_MS = 15000
};

static bool is_readable_within(int fd, int milliseconds)
{
    return poll(&(struct pollfd){fd, POLLIN}, 1, milliseconds) > 0;
}

static pid_t lock_holder(const struct up_settings *settings, const char *role)
{
    return settings->values[SETTING_STATE] ? daemon_lock_holder(daemon_state(settings, role).text)
                                           : 0;
}

bool daemon_stop(const struct up_settings *settings, const char *role, struct error *error)
{
    pid_t pid = lock_holder(settings, role);
    int pidfd = pid ? (int)syscall(SYS_pidfd_open, pid, 0) : -1;
    bool gone = !pid || (pidfd < 0 && errno == ESRCH);

    if (pidfd >= 0) {
        gone = signal_process(pid, SIGTERM) && is_readable_within(pidfd, STOP_PATIENCE_MS);
        gone =
            gone || (signal_process(pid, SIGKILL) && is_readable_within(pidfd, STOP_PATIENCE_MS));
        close(pidfd);
    }
    return gone || !lock_holder(settings, role) ||
           FAIL(error, "cannot stop the %s, process %d; end it by hand", role, (int)pid);
}

void daemon_call_add(struct daemon_call *call, const char *flag, const char *value)
{
    if (!value)
        return;
    call->arguments[call->count++] = flag;
    call->arguments[call->count++] = value;
}

static char *read_line(struct arena *arena, int fd)
{
    char line[LINE_MOST_BYTES];

    for (size_t len = 0; len < sizeof(line) && is_readable_within(fd, START_PATIENCE_MS) &&
                         read(fd, line + len, 1) == 1;
         len++)
        if (line[len] == '\n')
            return arena_copy(arena, line, len);
    return NULL;
}

static void explain_failure(const char *role, const char *log_path, int log, off_t log_start,
                            struct error *error)
{
    char tail[LINE_MOST_BYTES] = "";
    off_t end = lseek(log, 0, SEEK_END), start = MAX(end - (off_t)sizeof(tail) + 1, log_start);
    ssize_t len = pread(log, tail, sizeof(tail) - 1, start);

    if (len > 0)
        tail[len - 1] = '\0';

    const char *line = strrchr(tail, '\n'), *cause = strstr(line ? line : tail, ": ");

    if (cause)
        error_set(error, "the %s did not start: %s", role, cause + 2);
    else
        error_set(error, "the %s did not start; see %s", role, log_path);
}

static char *start_and_listen(struct arena *arena, char **argv, const struct daemon_call *call,
                              int log, struct error *error)
{
    int in[2], out[2];

    if (pipe2(in, O_CLOEXEC) != 0 || pipe2(out, O_CLOEXEC) != 0) {
        error_set(error, "cannot make a pipe: %s", strerror(errno));
        return NULL;
    }
    if (call->input)
        write_all(in[1], call->input, strlen(call->input));
    close(in[1]);

    pid_t pid =
        spawn_program(argv, (int[]){in[0], call->is_not_awaited ? -1 : out[1], log}, 3, error);

    close(in[0]);
    close(out[1]);

    char *line = pid < 0 ? NULL : call->is_not_awaited ? "" : read_line(arena, out[0]);

    close(out[0]);
    if (pid > 0 && !line) {
        signal_process(pid, SIGKILL);
        waitpid(pid, NULL, 0);
    }
    return line;
}

char *daemon_start(struct arena *arena, const struct up_settings *settings,
                   const struct daemon_call *call, struct error *error)
{
    struct path program, state = daemon_state(settings, call->role);
    struct path log_path = daemon_log(settings, call->role);
    char *argv[ARRAY_LEN(call->arguments) + 6] = {program.text, "--state", state.text, "--ready-fd",
                                                  "1"};

    if (!spawn_find_program(arena_printf(arena, "gpool-%s", call->role), &program, error))
        return NULL;
    memcpy(argv + 5, call->arguments, call->count * sizeof(char *));

    int log = open(log_path.text, O_RDWR | O_CREAT | O_APPEND | O_CLOEXEC, 0600);

    if (log < 0) {
        error_set(error, "cannot write %s: %s", log_path.text, strerror(errno));
        return NULL;
    }

    off_t log_start = lseek(log, 0, SEEK_END);

    *error->text = '\0';

    char *line = start_and_listen(arena, argv, call, log, error);

    if (!line && !*error->text)
        explain_failure(call->role, log_path.text, log, log_start, error);
    close(log);
    return line;
}
