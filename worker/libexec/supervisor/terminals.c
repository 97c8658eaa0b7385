#include "worker/libexec/supervisor/terminals.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/ioctl.h>

#include "base/arena.h"
#include "base/os/fd_passing.h"
#include "base/os/process.h"
#include "base/text.h"
#include "worker/libexec/supervisor/job.h"

static void reply(const struct visitor *visitor, struct door_reply content, int passed_fd)
{
    fd_passing_send(visitor->fd, &content, sizeof(content), passed_fd);
}

/* The supervisor acts as the job's account here, which so owns the terminal. */
static bool open_pair(const struct task *task, int *master, int *slave, uint16_t rows,
                      uint16_t columns, struct error *error)
{
    *master = task_open(task, "/dev/ptmx", O_RDWR | O_NOCTTY | O_CLOEXEC | O_NONBLOCK);
    *slave = *master >= 0 && unlockpt(*master) == 0
                 ? ioctl(*master, TIOCGPTPEER, O_RDWR | O_NOCTTY | O_CLOEXEC)
                 : -1;
    if (*slave >= 0 && ioctl(*master, TIOCSWINSZ, &(struct winsize){rows, columns}) == 0)
        return true;
    error_set(error, "cannot open a terminal: %s", strerror(errno));
    close_once(master);
    close_once(slave);
    return false;
}

bool door_make_streams(struct task *task, struct error *error)
{
    if (task->order.has_terminal)
        return open_pair(task, &task->door.master, &task->door.slave, task->order.rows,
                         task->order.columns, error);
    return !task->order.takes_input || input_open(&task->door.input, error);
}

void door_open_if_wanted(struct task *task)
{
    struct door *door = &task->door;

    if (door->fd >= 0 || !task->slot->claim.wants_door)
        return;
    door->fd = abstract_bind(task->slot->claim.door.text, SOCK_SEQPACKET | SOCK_NONBLOCK);
    if (listen(door->fd, DOOR_MOST_VISITORS) != 0)
        close_once(&door->fd);
}

int door_poll_items(const struct door *door, struct pollfd *items)
{
    items[0] = (struct pollfd){door->fd, POLLIN};
    items[1] = input_poll_item(&door->input);
    for (int i = 0; i < door->count; i++)
        items[2 + i] = (struct pollfd){door->visitors[i].fd, POLLIN};
    return door->fd < 0 ? 0 : 2 + door->count;
}

static void admit(struct door *door, pid_t sandbox_init)
{
    struct visitor visitor = {accept4(door->fd, NULL, NULL, SOCK_CLOEXEC | SOCK_NONBLOCK)};
    struct ucred peer;

    /* Anyone can dial an abstract socket. A porter does so as the worker's account. */
    if (door->count == DOOR_MOST_VISITORS)
        reply(&visitor, (struct door_reply){DOOR_SHUT}, -1);
    if (door->count == DOOR_MOST_VISITORS ||
        getsockopt(visitor.fd, SOL_SOCKET, SO_PEERCRED, &peer, &(socklen_t){sizeof(peer)}) != 0 ||
        peer.uid != getuid()) {
        close_once(&visitor.fd);
        return;
    }
    door->visitors[door->count++] = visitor;
    reply(&visitor, (struct door_reply){DOOR_OPEN, sandbox_init}, -1);
}

static char *shell_of(char **environment)
{
    for (; *environment; environment++)
        if (text_starts_with(*environment, "SHELL=/") && !strstr(*environment, "nologin") &&
            !strstr(*environment, "/false") && access(*environment + strlen("SHELL="), X_OK) == 0)
            return *environment + strlen("SHELL=");
    return access("/bin/bash", X_OK) == 0 ? "/bin/bash" : "/bin/sh";
}

/* A shell's standard streams, and the porter's ends of them. Unused ones are -1. */
struct shell_streams {
    int own[3];
    int output, input; /* the porter reads the first, and writes it too unless there is a second */
};

static bool open_shell_streams(const struct task *task, const struct door_request *request,
                               struct shell_streams *streams, struct error *error)
{
    int in[2] = {-1, -1}, out[2] = {-1, -1};

    if (!request->is_plain)
        return open_pair(task, &streams->output, &streams->own[STDIN_FILENO], request->rows,
                         request->columns, error);

    bool has_pipes = streams->own[STDERR_FILENO] >= 0;
    bool is_open = has_pipes ? pipe2(in, O_CLOEXEC) == 0 && pipe2(out, O_CLOEXEC) == 0
                             : socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, out) == 0;

    if (!is_open)
        error_set(error, "cannot make the shell's streams: %s", strerror(errno));
    streams->own[STDIN_FILENO] = has_pipes ? in[0] : out[1];
    streams->own[STDOUT_FILENO] = has_pipes ? out[1] : -1;
    fcntl(streams->input = in[1], F_SETFL, O_NONBLOCK);
    fcntl(streams->output = out[0], F_SETFL, O_NONBLOCK);
    return is_open;
}

static bool start_shell(struct task *task, struct visitor *visitor, struct door_request *request,
                        struct shell_streams *streams, struct error *error)
{
    struct arena arena = {0};
    size_t count = 0;

    while (task->envp[count])
        count++;

    char **environment = ARENA_ARRAY(&arena, char *, count + 2), **at = environment;
    char *argv[] = {shell_of(task->envp), *request->command ? "-c" : NULL, request->command, NULL};
    int fds[3];

    for (char **each = task->envp; *each; each++)
        if (!text_starts_with(*each, "TERM="))
            *at++ = *each;
    *at = arena_printf(&arena, "TERM=%s", *request->type ? request->type : "dumb");
    if (open_shell_streams(task, request, streams, error)) {
        for (int i = 0; i < 3; i++)
            fds[i] = streams->own[i] >= 0 ? streams->own[i] : streams->own[STDIN_FILENO];

        pid_t pid = task_spawn_shell(task, argv, environment, fds, error);

        visitor->shell = MAX(pid, 0);
    }
    arena_free(&arena);
    return visitor->shell > 0;
}

/* The newcomer takes over, since the other's link may have broken unnoticed. */
static int attach(struct door *door, struct visitor *visitor, const struct door_request *request,
                  struct error *error)
{
    if (door->master < 0) {
        error_set(error, "the job has no terminal of its own, since it was not started with --pty");
        return -1;
    }
    for (struct visitor *each = door->visitors; each < door->visitors + door->count; each++) {
        if (each->is_attached)
            reply(each, (struct door_reply){DOOR_TAKEN_OVER}, -1);
        each->is_attached = each == visitor;
    }
    ioctl(door->master, TIOCSWINSZ, &(struct winsize){request->rows, request->columns});
    return fcntl(door->master, F_DUPFD_CLOEXEC, 0);
}

/* Returns the porter's end of a new socket for the job's standard input, or -1. */
static int attach_input(struct door *door, struct visitor *visitor, struct error *error)
{
    /* This bounds what a broken link can lose, and so what the sender must keep. */
    const int buffer_bytes = 256 * 1024;
    int ends[2];

    if (door->input.pipe[0] < 0) {
        error_set(error, "the job takes no standard input");
        return -1;
    }
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0, ends) != 0) {
        error_set(error, "cannot make a socket: %s", strerror(errno));
        return -1;
    }
    setsockopt(ends[1], SOL_SOCKET, SO_SNDBUF, &buffer_bytes, sizeof(buffer_bytes));
    for (struct visitor *each = door->visitors; each < door->visitors + door->count; each++) {
        if (each->sends_input && each != visitor)
            shutdown(each->fd, SHUT_RDWR);
        each->sends_input = each == visitor;
    }
    input_attach(&door->input, ends[0]);
    return ends[1];
}

static void answer(struct task *task, struct visitor *visitor, struct door_request *request,
                   struct shell_streams *streams)
{
    struct door_reply content = {DOOR_OPEN};
    struct error error = {""};

    request->type[sizeof(request->type) - 1] = '\0';
    request->command[sizeof(request->command) - 1] = '\0';
    if (request->attach) {
        streams->output = request->is_plain ? attach_input(&task->door, visitor, &error)
                                            : attach(&task->door, visitor, request, &error);
    } else if (!start_shell(task, visitor, request, streams, &error)) {
        close_once(&streams->output);
        close_once(&streams->input);
    }
    snprintf(content.text, sizeof(content.text), "%s", error.text);
    content.status = streams->input >= 0 ? DOOR_INPUT_FOLLOWS : 0;
    reply(visitor, content, streams->output);
    if (streams->input >= 0)
        reply(visitor, (struct door_reply){DOOR_OPEN}, streams->input);
}

static void hear(struct task *task, struct visitor *visitor)
{
    struct shell_streams streams = {{-1, -1, -1}, -1, -1};
    struct door_request request;

    if (fd_passing_receive(visitor->fd, &request, sizeof(request), 0,
                           &streams.own[STDERR_FILENO]) &&
        !visitor->shell && !visitor->is_attached) {
        answer(task, visitor, &request, &streams);
    } else {
        if (visitor->shell)
            signal_group(visitor->shell, SIGHUP);
        close_once(&visitor->fd);
        visitor->is_attached = false;
    }
    for (int i = 0; i < 3; i++)
        close_once(&streams.own[i]);
    close_once(&streams.output);
    close_once(&streams.input);
}

void door_serve(struct task *task, const struct pollfd *items, int count)
{
    struct door *door = &task->door;

    if (count && items[1].revents)
        input_pump(&door->input);
    for (int i = count - 3; i >= 0; i--) {
        if (items[2 + i].revents)
            hear(task, &door->visitors[i]);
        if (door->visitors[i].fd < 0)
            door->visitors[i] = door->visitors[--door->count];
    }
    if (count && items[0].revents)
        admit(door, task->sandbox.init);
}

void door_note_exit(struct door *door, pid_t pid, int exit_code)
{
    for (struct visitor *each = door->visitors; each < door->visitors + door->count; each++) {
        if (each->shell == pid) {
            each->shell = 0;
            reply(each, (struct door_reply){DOOR_EXITED, exit_code}, -1);
        }
    }
}

void door_hang_up_shells(const struct door *door)
{
    for (int i = 0; i < door->count; i++)
        if (door->visitors[i].shell)
            signal_process(door->visitors[i].shell, SIGHUP);
}

void door_close(struct task *task)
{
    enum {
        MOST_LAST_READS = 64
    };
    struct door *door = &task->door;
    bool is_read = false;

    close_once(&door->fd);
    close_once(&door->slave);
    input_close(&door->input);
    for (struct visitor *each = door->visitors; each < door->visitors + door->count; each++) {
        if (each->is_attached)
            reply(each, (struct door_reply){DOOR_EXITED, MAX(task->report.exit_code, 0)}, -1);
        is_read |= each->is_attached;
        close_once(&each->fd);
    }
    for (int reads = 0; !is_read && door->master >= 0 && reads < MOST_LAST_READS &&
                        output_copy(&task->outputs[0], door->master);
         reads++)
        continue;
    close_once(&door->master);
}
