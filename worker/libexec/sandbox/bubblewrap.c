#include "worker/libexec/sandbox/bubblewrap.h"

#include <errno.h>
#include <fcntl.h>
#include <glob.h>
#include <grp.h>
#include <libgen.h>
#include <signal.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/os/process.h"
#include "base/text.h"
#include "proto/model/gpu_vendor.h"
#include "worker/libexec/sandbox/folders.h"
#include "worker/libexec/sandbox/helper.h"
#include "worker/libexec/sandbox/network.h"

/* The job cgroup's device filter decides which of these GPUs can be opened. */
#define DEVICES "/dev/{%s,kfd,dri,dxg}"
#define PID_LABEL "\"child-pid\":"
enum {
    SYSTEM_FILE_MOST_BYTES = 64 * 1024 * 1024
};

struct command {
    struct folder_plan plan;
    VEC(char *) words;
    VEC(int) fds;
};

#define ADD(command, ...) add_words(command, (const char *[]){__VA_ARGS__, NULL})

static void add_words(struct command *command, const char *const *words)
{
    for (; *words; words++)
        VEC_PUSH(command->words, arena_strdup(&command->plan.arena, *words));
}

/* Returns the number that the descriptor will have in bubblewrap. */
static const char *pass_fd(struct command *command, int fd)
{
    VEC_PUSH(command->fds, fd);
    return arena_printf(&command->plan.arena, "%zu", command->fds.len - 1);
}

/* The root is bound entry by entry, so that the mounts under /home and /run stay outside. */
static void add_root_entry(void *context, const char *name)
{
    struct command *command = context;
    struct path path = path_format("/%s", name), target = {""};
    /* Without root a guest has the worker's own account, whose files no permission protects. */
    bool is_writable = getuid() == 0 && strcmp(name, "sys") != 0;

    if (readlink(path.text, target.text, sizeof(target.text) - 1) > 0)
        ADD(command, "--symlink", target.text, path.text);
    else if (strcmp(name, "proc") == 0)
        ADD(command, "--proc", path.text);
    else if (!folders_rule_for(&command->plan, path.text))
        ADD(command, is_writable ? "--bind-try" : "--ro-bind-try", path.text, path.text);
}

static void add_devices(struct command *command)
{
    glob_t found;

    ADD(command, "--dev", "/dev", "--perms", "1777", "--tmpfs", "/dev/shm", "--mqueue",
        "/dev/mqueue");
    if (glob(path_format(DEVICES, gpu_vendor()->device_pattern).text, GLOB_BRACE, NULL, &found) !=
        0)
        return;
    for (size_t i = 0; i < found.gl_pathc; i++)
        ADD(command, "--dev-bind-try", found.gl_pathv[i], found.gl_pathv[i]);
    globfree(&found);
}

static void add_rule(struct command *command, const struct folder_rule *rule)
{
    /* The folders that bubblewrap makes by itself on the way to a mount are closed to others. */
    ADD(command, "--dir", dirname(arena_strdup(&command->plan.arena, rule->path)));
    if (strcmp(rule->path, "/dev") == 0)
        add_devices(command);
    else if (rule->source)
        ADD(command, rule->use == FOLDER_READ_ONLY ? "--ro-bind" : "--bind", rule->source,
            rule->path);
    else
        ADD(command, "--tmpfs", rule->path);
}

/*
 * Gives the guest its own version of a file: the line `first`, and then the node's lines except
 * those that start with `drop`.
 */
static bool amend_file(struct command *command, const char *path, const char *first,
                       const char *drop, struct error *error)
{
    struct buffer old = {0}, text = {0};
    struct path real;

    if (!realpath(path, real.text) || !file_read(path, SYSTEM_FILE_MOST_BYTES, &old, error))
        return true;
    buffer_printf(&text, "%s\n", first);
    for (char *rest = old.data, *line; (line = strsep(&rest, "\n"));)
        if (*line && !text_starts_with(line, drop))
            buffer_printf(&text, "%s\n", line);

    int fd = memory_file(text.data, text.len, error);

    ADD(command, "--perms", "0644", "--ro-bind-data", pass_fd(command, fd), real.text);
    buffer_free(&old);
    buffer_free(&text);
    return fd >= 0;
}

/* A guest's uid has no entry on the node, or has one in a directory service that is hidden. */
static bool amend_files(struct command *command, const struct sandbox_request *request,
                        struct error *error)
{
    struct arena *arena = &command->plan.arena;
    const struct group *group = getgrgid(request->gid);
    const char *account = arena_printf(arena, "%s:", request->account);

    /* slirp4netns asks only the first name server, so the others stay as its fallbacks. */
    return amend_file(command, "/etc/resolv.conf", "nameserver " NETWORK_NAME_SERVER,
                      "nameserver 127.", error) &&
           amend_file(command, "/etc/passwd",
                      arena_printf(arena, "%sx:%u:%u::%s:/bin/sh", account, request->uid,
                                   request->gid, request->home.text),
                      account, error) &&
           (group ||
            amend_file(command, "/etc/group", arena_printf(arena, "%sx:%u:", account, request->gid),
                       account, error));
}

static bool compose(struct command *command, const struct sandbox_request *request, int info_fd,
                    struct error *error)
{
    int program_fd = open("/proc/self/exe", O_PATH | O_CLOEXEC);

    if (program_fd < 0)
        return FAIL(error, "cannot open " SANDBOX_PROGRAM ": %s", strerror(errno));
    folders_plan(&command->plan, request);
    ADD(command, "bwrap", "--unshare-pid", "--unshare-ipc", "--unshare-net", "--as-pid-1",
        "--clearenv", "--cap-drop", "ALL", "--chdir", "/", "--info-fd", pass_fd(command, info_fd));
    folder_each("/", add_root_entry, command);
    VEC_EACH (rule, command->plan.rules)
        add_rule(command, rule);
    if (!amend_files(command, request, error))
        return false;
    ADD(command, path_format("/proc/self/fd/%s", pass_fd(command, program_fd)).text, "--init");
    VEC_PUSH(command->words, NULL);
    return true;
}

static pid_t read_init_pid(int info_fd, struct error *error)
{
    struct kernel_text info = kernel_read_again(info_fd);
    const char *label = strstr(info.text, PID_LABEL);
    pid_t pid = label ? (pid_t)strtol(label + strlen(PID_LABEL), NULL, 10) : 0;

    if (pid > 1)
        return pid;
    error_set(error, "bwrap did not name the sandbox's first process");
    return -1;
}

pid_t bubblewrap_start(const struct sandbox_request *request, int *alive_fd, struct error *error)
{
    struct command command = {0};
    struct helper bwrap;
    int alive[2], info_fd = memory_file("", 0, error);

    if (info_fd < 0 || pipe2(alive, O_CLOEXEC) != 0) {
        error_set(error, "cannot make a pipe: %s", strerror(errno));
        return -1;
    }
    *alive_fd = alive[0];
    pass_fd(&command, STDIN_FILENO);
    pass_fd(&command, alive[1]);
    pass_fd(&command, -1);

    bool is_started = compose(&command, request, info_fd, error) &&
                      helper_start(&bwrap, command.words.items, command.fds.items,
                                   (int)command.fds.len, false, error);

    close(alive[1]);
    VEC_FREE(command.words);
    VEC_FREE(command.fds);
    VEC_FREE(command.plan.rules);
    arena_free(&command.plan.arena);
    if (!is_started || !helper_await(&bwrap, alive[0], error))
        return -1;
    /*
     * bubblewrap would only wait for the init process, and the supervisor does that in its place.
     */
    signal_process(bwrap.pid, SIGKILL);
    waitpid(bwrap.pid, NULL, 0);
    return read_init_pid(info_fd, error);
}
