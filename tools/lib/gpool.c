/*
 * libgpool's functions, as a thin layer over the task client (tools/tasks) and the task server
 * (proto/tasks). gpool.h is installed for users, so it says nothing of this source tree.
 *
 * This folder may use base, proto, store and the libraries in tools/.
 */
#include "tools/lib/gpool.h"

#include <string.h>

#include "base/clock.h"
#include "proto/tasks/server.h"
#include "tools/tasks/client.h"

_Static_assert(GPOOL_MOST_BYTES == TASK_MOST_BYTES, "the header states the links' limit");

static _Thread_local struct error last_error;

const char *gpool_version(void)
{
    return GPOOL_VERSION;
}

const char *gpool_error(void)
{
    return last_error.text;
}

static int64_t deadline_us(int timeout_ms)
{
    return timeout_ms < 0 ? NEVER_US
           : timeout_ms   ? clock_steady_us() + timeout_ms * MILLISECOND_US
                          : 0;
}

static bool fits(size_t size)
{
    return size <= TASK_MOST_BYTES ||
           FAIL(&last_error, "%zu bytes are over the limit of %d MiB", size, TASK_MOST_MIB);
}

gpool_executor *gpool_executor_open(void)
{
    struct task_server *server = xcalloc(1, sizeof(*server));
    struct service_key key;

    crypto_start();
    if ((service_key_from_environment(&key) ||
         FAIL(&last_error,
              "this program is not a replica; start it with 'gpool serve NAME --native'")) &&
        task_server_open(server, &key, &last_error))
        return (gpool_executor *)server;
    free(server);
    return NULL;
}

int gpool_executor_take(gpool_executor *executor, const void **task, size_t *size, int timeout_ms)
{
    struct frame frame;

    if (!task_server_take((struct task_server *)executor, &frame,
                          (struct task_server_wait){deadline_us(timeout_ms)}))
        return GPOOL_AGAIN;
    *task = frame.body;
    *size = frame.size;
    return GPOOL_OK;
}

static int answer(struct task_server *server, enum frame_kind kind, const void *body, size_t size)
{
    if (!(task_server_held(server) || FAIL(&last_error, "there is no task to answer")) ||
        !fits(size))
        return GPOOL_ERROR;
    task_server_answer(server, kind, body, size);
    return GPOOL_OK;
}

int gpool_executor_answer(gpool_executor *executor, const void *result, size_t size)
{
    return answer((struct task_server *)executor, FRAME_RESULT, result, size);
}

int gpool_executor_fail(gpool_executor *executor, const char *why)
{
    return answer((struct task_server *)executor, FRAME_FAILURE, why, why ? strlen(why) : 0);
}

void gpool_executor_close(gpool_executor *executor)
{
    if (executor)
        task_server_close((struct task_server *)executor);
    free(executor);
}

gpool_client *gpool_client_open(const char *service, const char *link, unsigned in_flight)
{
    enum task_link wanted;

    return task_client_parse_link(link, &wanted, &last_error)
               ? (gpool_client *)task_client_open(service ? service : "", wanted, NULL, in_flight,
                                                  &last_error)
               : NULL;
}

int gpool_client_send(gpool_client *client, const void *task, size_t size)
{
    struct window *window = &((struct task_client *)client)->window;

    if (!fits(size))
        return GPOOL_ERROR;
    if (!window_has_room(window))
        return GPOOL_AGAIN;
    window_add(window, task, size);
    return GPOOL_OK;
}

int gpool_client_receive(gpool_client *client, const void **result, size_t *size, int timeout_ms)
{
    struct task_client *task_client = (struct task_client *)client;
    int64_t until_us = deadline_us(timeout_ms);

    if (!window_held(&task_client->window) && !FAIL(&last_error, "no task is in flight"))
        return GPOOL_ERROR;
    for (bool goes_on = true; goes_on && !window_has_result(&task_client->window);) {
        if (!task_client_step(task_client, &last_error))
            return GPOOL_ERROR;
        goes_on = !task_client_pause(task_client) || task_client_wait(task_client, NULL, until_us);
        goes_on &= task_client->now_ns / 1000 < until_us;
    }

    const struct task *task = window_take_result(&task_client->window);

    if (!task)
        return GPOOL_AGAIN;
    *result = task->bytes.data;
    *size = task->bytes.len;
    return task->has_failed ? GPOOL_TASK_FAILED : GPOOL_OK;
}

const char *gpool_client_link(const gpool_client *client)
{
    return task_client_link((const struct task_client *)client);
}

void gpool_client_close(gpool_client *client)
{
    if (client)
        task_client_close((struct task_client *)client);
}
