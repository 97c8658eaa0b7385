#include "broker/service/hook_queue.h"

#include <errno.h>
#include <inttypes.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/log.h"
#include "base/os/spawn.h"
#include "base/parse/units.h"
#include "store/broker_tables.h"

enum {
    MOST_PER_STEP = 64,
    WARN_EVERY_EVENTS = 100000
};
/* Answers are collected this often, so that many share one commit. */
#define COLLECT_US (50 * MILLISECOND_US)
#define RESTART_US SECOND_US
#define FAILED_START_US (10 * SECOND_US)

/* On the first call, finds the events that an earlier broker has left in the store. */
static void load_once(struct hook_queue *queue, struct store *store)
{

    if (queue->series)
        return;

    struct scan first = scan_from(store, TABLE_HOOK_EVENTS, (struct key){0});
    struct scan last = scan_from(store, TABLE_HOOK_EVENTS, key_of_id(UINT64_MAX));

    queue->series = (uint64_t)clock_wall_us();
    if (scan_next(&first) && scan_floor(&last)) {
        queue->sent = queue->done = key_first_id(&first.key) - 1;
        queue->saved = key_first_id(&last.key);
    }
}

uint64_t hook_queue_add(struct hook_queue *queue, struct store *store, HookCall *call)
{
    load_once(queue, store);
    call->series = queue->series;
    store_save(store, TABLE_HOOK_EVENTS, key_of_id(++queue->saved), call);
    if ((queue->saved - queue->done) % WARN_EVERY_EVENTS == 0)
        log_line("warning: %" PRIu64 " events are waiting for the hook",
                 queue->saved - queue->done);
    return queue->saved;
}

static bool start_runner(struct hook_queue *queue, const char *command, struct error *error)
{
    struct path program;
    int pair[2];

    if (!spawn_find_program("gpool-hook", &program, error))
        return false;
    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, pair) != 0)
        return FAIL(error, "cannot make a socket: %s", strerror(errno));

    pid_t pid = spawn_program((char *[]){program.text, (char *)queue->state, NULL},
                              (int[]){pair[1], -1, STDERR_FILENO}, 3, error);

    close(pair[1]);
    if (pid < 0) {
        close(pair[0]);
        return false;
    }
    queue->pid = pid;
    queue->fd = pair[0];
    queue->command = xstrdup(command);
    return true;
}

/*
 * gpool-hook exits once the hook that it is running has ended. The events that it has not answered
 * are sent to the next gpool-hook.
 */
static void stop_runner(struct hook_queue *queue)
{
    if (queue->command)
        close(queue->fd);
    free(queue->command);
    queue->command = NULL;
    queue->sent = queue->done;
}

static void collect_answers(struct hook_queue *queue, struct store *store)
{
    char answer;
    ssize_t size;

    while ((size = recv(queue->fd, &answer, 1, MSG_DONTWAIT)) > 0)
        store_delete(store, TABLE_HOOK_EVENTS, key_of_id(++queue->done));
    if (size == 0 || errno != EAGAIN) {
        log_line("warning: gpool-hook has ended; the next one goes on where it stopped");
        stop_runner(queue);
        queue->next_send_us = clock_steady_us() + RESTART_US;
    }
    store_commit(store);
}

static void drop_events(struct hook_queue *queue, struct store *store)
{
    uint64_t count = queue->saved - queue->done;

    log_line("warning: the rules have no hook, so the %" PRIu64 " event%s left for it %s dropped",
             count, plural(count), count == 1 ? "is" : "are");
    store_delete_prefix(store, TABLE_HOOK_EVENTS, (struct key){0});
    store_commit(store);
    queue->sent = queue->done = queue->saved;
}

static bool send_call(const struct hook_queue *queue, HookCall *call)
{
    struct buffer bytes = {0};

    call->command = queue->command;
    call->number = queue->sent + 1;
    codec_append(&bytes, call);

    bool is_sent = send(queue->fd, bytes.data, bytes.len, MSG_DONTWAIT | MSG_NOSIGNAL) >= 0;
    int cause = errno;

    buffer_free(&bytes);
    errno = cause;
    return is_sent;
}

/* Returns false if the socket is full or closed. */
static bool send_next(struct hook_queue *queue, struct store *store)
{
    struct arena arena = {0};
    HookCall *call = store_load(store, TABLE_HOOK_EVENTS, key_of_id(queue->sent + 1), &arena,
                                &hook_call__descriptor);
    bool is_sent = call && send_call(queue, call);

    /*
     * An event that is lost or too large is sent as an empty call. gpool-hook logs and answers
     * that, so the answers stay in step with the events.
     */
    if (!call || (!is_sent && errno == EMSGSIZE))
        is_sent = send_call(queue, &(HookCall)HOOK_CALL__INIT);
    arena_free(&arena);
    queue->sent += is_sent;
    return is_sent;
}

/* Returns how long to wait before the next try. */
static int64_t send_events(struct hook_queue *queue, struct store *store, const char *command)
{
    struct error error;

    if (!queue->command && queue->pid && waitpid(queue->pid, NULL, WNOHANG) == 0)
        return COLLECT_US;
    if (!queue->command && !start_runner(queue, command, &error)) {
        log_line("warning: cannot run the hook: %s", error.text);
        queue->pid = 0;
        return FAILED_START_US;
    }
    for (int count = 0; count < MOST_PER_STEP && queue->sent < queue->saved; count++)
        if (!send_next(queue, store))
            return COLLECT_US;
    return 0;
}

int64_t hook_queue_deliver(struct hook_queue *queue, struct store *store, const char *command)
{
    load_once(queue, store);
    if (queue->done == queue->saved)
        return NEVER_US;

    int64_t now_us = clock_steady_us();
    bool is_outdated = queue->command && (!command || strcmp(command, queue->command) != 0);

    if (queue->command && (is_outdated || now_us >= queue->next_collect_us)) {
        collect_answers(queue, store);
        queue->next_collect_us = now_us + COLLECT_US;
    }
    /*
     * When the operator changes the hook, the events that were sent for the old one go to the new.
     */
    if (is_outdated)
        stop_runner(queue);
    if (!command && queue->done < queue->saved)
        drop_events(queue, store);
    if (queue->sent < queue->saved && now_us >= queue->next_send_us)
        queue->next_send_us = now_us + send_events(queue, store, command);
    return MIN(queue->sent < queue->saved ? queue->next_send_us : NEVER_US,
               queue->done < queue->sent ? queue->next_collect_us : NEVER_US);
}

void hook_queue_free(struct hook_queue *queue)
{
    stop_runner(queue);
    *queue = (struct hook_queue){0};
}
