#include "worker/libexec/supervisor/terminals.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/ioctl.h>

#include "base/arena.h"
#include "base/os/abstract_socket.h"
#include "base/os/fd_passing.h"
#include "base/os/process.h"
#include "base/text.h"
#include "worker/libexec/supervisor/guest.h"
#include "worker/libexec/supervisor/spawn.h"

static void reply(const struct terminal_client *client, struct terminal_reply content,
                  int passed_fd)
{
    fd_passing_send(client->fd, &content, sizeof(content), passed_fd);
}

/* The supervisor has the job's effective uid here, so the job's account owns the terminal. */
static bool open_pair(const struct job *job, int *master, int *slave, uint16_t rows,
                      uint16_t columns, struct error *error)
{
    *master = job_open(job, "/dev/ptmx", O_RDWR | O_NOCTTY | O_CLOEXEC | O_NONBLOCK);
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

bool terminals_make_streams(struct job *job, struct error *error)
{
    if (job->spec->has_terminal)
        return open_pair(job, &job->terminals.master, &job->terminals.slave,
                         (uint16_t)job->spec->rows, (uint16_t)job->spec->columns, error);
    return !job->spec->takes_input || input_open(&job->terminals.input, error);
}

void terminals_open_if_wanted(struct job *job)
{
    struct terminal_server *terminals = &job->terminals;

    if (terminals->fd >= 0 || !job->status->control.wants_terminal_server)
        return;
    terminals->fd =
        abstract_bind(job->status->control.terminal_address.text, SOCK_SEQPACKET | SOCK_NONBLOCK);
    if (listen(terminals->fd, TERMINAL_MAX_CLIENTS) != 0)
        close_once(&terminals->fd);
}

int terminals_poll_items(const struct terminal_server *terminals, struct pollfd *items)
{
    items[0] = (struct pollfd){terminals->fd, POLLIN};
    items[1] = input_poll_item(&terminals->input);
    for (int i = 0; i < terminals->count; i++)
        items[2 + i] = (struct pollfd){terminals->clients[i].fd, POLLIN};
    return terminals->fd < 0 ? 0 : 2 + terminals->count;
}

static void accept_client(struct terminal_server *terminals, pid_t sandbox_init)
{
    struct terminal_client client = {
        accept4(terminals->fd, NULL, NULL, SOCK_CLOEXEC | SOCK_NONBLOCK)};
    struct ucred peer;

    /* Anyone can connect to an abstract socket, so only the worker's account is accepted. */
    if (terminals->count == TERMINAL_MAX_CLIENTS)
        reply(&client, (struct terminal_reply){TERMINAL_SERVER_FULL}, -1);
    if (terminals->count == TERMINAL_MAX_CLIENTS ||
        getsockopt(client.fd, SOL_SOCKET, SO_PEERCRED, &peer, &(socklen_t){sizeof(peer)}) != 0 ||
        peer.uid != getuid()) {
        close_once(&client.fd);
        return;
    }
    terminals->clients[terminals->count++] = client;
    reply(&client, (struct terminal_reply){TERMINAL_OK, sandbox_init}, -1);
}

static char *shell_of(char **environment)
{
    for (; *environment; environment++)
        if (text_starts_with(*environment, "SHELL=/") && !strstr(*environment, "nologin") &&
            !strstr(*environment, "/false") && access(*environment + strlen("SHELL="), X_OK) == 0)
            return *environment + strlen("SHELL=");
    return access("/bin/bash", X_OK) == 0 ? "/bin/bash" : "/bin/sh";
}

/* A shell's standard streams, and the client's ends of them. Unused ones are -1. */
struct shell_streams {
    int own[3];
    int output, input; /* if `input` is -1, the client both reads and writes `output` */
};

static bool open_shell_streams(const struct job *job, const struct terminal_request *request,
                               struct shell_streams *streams, struct error *error)
{
    int in[2] = {-1, -1}, out[2] = {-1, -1};

    if (!request->is_plain)
        return open_pair(job, &streams->output, &streams->own[STDIN_FILENO], request->rows,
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

static bool start_shell(struct job *job, struct terminal_client *client,
                        struct terminal_request *request, struct shell_streams *streams,
                        struct error *error)
{
    struct arena arena = {0};
    size_t count = 0;

    while (job->envp[count])
        count++;

    char **environment = ARENA_ARRAY(&arena, char *, count + 2), **at = environment;
    char *argv[] = {shell_of(job->envp), *request->command ? "-c" : NULL, request->command, NULL};
    int fds[3];

    for (char **each = job->envp; *each; each++)
        if (!text_starts_with(*each, "TERM="))
            *at++ = *each;
    *at = arena_printf(&arena, "TERM=%s", *request->type ? request->type : "dumb");
    if (open_shell_streams(job, request, streams, error)) {
        for (int i = 0; i < 3; i++)
            fds[i] = streams->own[i] >= 0 ? streams->own[i] : streams->own[STDIN_FILENO];

        pid_t pid = job_spawn_shell(job, argv, environment, fds, error);

        client->shell = MAX(pid, 0);
    }
    arena_free(&arena);
    return client->shell > 0;
}

/* A new client replaces the attached one, whose connection may have broken unnoticed. */
static int attach(struct terminal_server *terminals, struct terminal_client *client,
                  const struct terminal_request *request, struct error *error)
{
    if (terminals->master < 0) {
        error_set(error, "the job has no terminal of its own, since it was not started with --pty");
        return -1;
    }
    for (struct terminal_client *each = terminals->clients;
         each < terminals->clients + terminals->count; each++) {
        if (each->is_attached)
            reply(each, (struct terminal_reply){TERMINAL_TAKEN_OVER}, -1);
        each->is_attached = each == client;
    }
    ioctl(terminals->master, TIOCSWINSZ, &(struct winsize){request->rows, request->columns});
    return fcntl(terminals->master, F_DUPFD_CLOEXEC, 0);
}

/* Returns the client's end of a new socket for the job's standard input, or -1. */
static int attach_input(struct terminal_server *terminals, struct terminal_client *client,
                        struct error *error)
{
    /* This bounds what a broken connection can lose, and so what the sender must keep. */
    const int buffer_bytes = 256 * 1024;
    int ends[2];

    if (terminals->input.pipe[0] < 0) {
        error_set(error, "the job takes no standard input");
        return -1;
    }
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0, ends) != 0) {
        error_set(error, "cannot make a socket: %s", strerror(errno));
        return -1;
    }
    setsockopt(ends[1], SOL_SOCKET, SO_SNDBUF, &buffer_bytes, sizeof(buffer_bytes));
    for (struct terminal_client *each = terminals->clients;
         each < terminals->clients + terminals->count; each++) {
        if (each->sends_input && each != client)
            shutdown(each->fd, SHUT_RDWR);
        each->sends_input = each == client;
    }
    input_attach(&terminals->input, ends[0]);
    return ends[1];
}

static void handle_request(struct job *job, struct terminal_client *client,
                           struct terminal_request *request, struct shell_streams *streams)
{
    struct terminal_reply content = {TERMINAL_OK};
    struct error error = {""};

    request->type[sizeof(request->type) - 1] = '\0';
    request->command[sizeof(request->command) - 1] = '\0';
    if (request->attach) {
        streams->output = request->is_plain ? attach_input(&job->terminals, client, &error)
                                            : attach(&job->terminals, client, request, &error);
    } else if (!start_shell(job, client, request, streams, &error)) {
        close_once(&streams->output);
        close_once(&streams->input);
    }
    snprintf(content.text, sizeof(content.text), "%s", error.text);
    content.status = streams->input >= 0 ? TERMINAL_INPUT_FOLLOWS : 0;
    reply(client, content, streams->output);
    if (streams->input >= 0)
        reply(client, (struct terminal_reply){TERMINAL_OK}, streams->input);
}

static void serve_client(struct job *job, struct terminal_client *client)
{
    struct shell_streams streams = {{-1, -1, -1}, -1, -1};
    struct terminal_request request;

    if (fd_passing_receive(client->fd, &request, sizeof(request), 0, &streams.own[STDERR_FILENO]) &&
        !client->shell && !client->is_attached) {
        handle_request(job, client, &request, &streams);
    } else {
        if (client->shell)
            signal_group(client->shell, SIGHUP);
        close_once(&client->fd);
        client->is_attached = false;
    }
    for (int i = 0; i < 3; i++)
        close_once(&streams.own[i]);
    close_once(&streams.output);
    close_once(&streams.input);
}

void terminals_serve(struct job *job, const struct pollfd *items, int count)
{
    struct terminal_server *terminals = &job->terminals;

    if (count && items[1].revents)
        input_pump(&terminals->input);
    for (int i = count - 3; i >= 0; i--) {
        if (items[2 + i].revents)
            serve_client(job, &terminals->clients[i]);
        if (terminals->clients[i].fd < 0)
            terminals->clients[i] = terminals->clients[--terminals->count];
    }
    if (count && items[0].revents)
        accept_client(terminals, job->sandbox.init);
}

void terminals_note_exit(struct terminal_server *terminals, pid_t pid, int exit_code)
{
    for (struct terminal_client *each = terminals->clients;
         each < terminals->clients + terminals->count; each++) {
        if (each->shell == pid) {
            each->shell = 0;
            reply(each, (struct terminal_reply){TERMINAL_EXITED, exit_code}, -1);
        }
    }
}

void terminals_hang_up_shells(const struct terminal_server *terminals)
{
    for (int i = 0; i < terminals->count; i++)
        if (terminals->clients[i].shell)
            signal_process(terminals->clients[i].shell, SIGHUP);
}

void terminals_close(struct job *job)
{
    enum {
        MOST_LAST_READS = 64
    };
    struct terminal_server *terminals = &job->terminals;
    bool is_read = false;

    close_once(&terminals->fd);
    close_once(&terminals->slave);
    input_close(&terminals->input);
    for (struct terminal_client *each = terminals->clients;
         each < terminals->clients + terminals->count; each++) {
        if (each->is_attached)
            reply(each, (struct terminal_reply){TERMINAL_EXITED, MAX(job->report.exit_code, 0)},
                  -1);
        is_read |= each->is_attached;
        close_once(&each->fd);
    }
    for (int reads = 0; !is_read && terminals->master >= 0 && reads < MOST_LAST_READS &&
                        output_copy(&job->outputs[0], terminals->master);
         reads++)
        continue;
    close_once(&terminals->master);
}
