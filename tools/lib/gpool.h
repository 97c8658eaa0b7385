/*
 * libgpool: tasks for resident executors. Build with `pkg-config --cflags --libs gpool`.
 *
 * A task and its result are any bytes, up to GPOOL_MOST_BYTES each. One thread at a time may use a
 * client or an executor. Bytes move only during calls. A timeout is in milliseconds: 0 does not
 * wait, and a negative one waits for ever. A wait also ends when a signal's handler has run.
 * The process ends if memory runs out.
 */
#ifndef GPOOL_H
#define GPOOL_H

#include <stddef.h>

#ifdef __cplusplus
extern "C" {
#endif

#define GPOOL_MOST_BYTES ((size_t)64 << 20)

/* What the functions that return an int return. */
enum {
    GPOOL_ERROR = -1, /* gpool_error() says why */
    GPOOL_AGAIN = 0,  /* nothing was done */
    GPOOL_OK = 1,
    GPOOL_TASK_FAILED = 2
};

/* Like "0.1.0". */
const char *gpool_version(void);
/* Why this thread's last call that failed did so. */
const char *gpool_error(void);

/* The executor's side, for a program that `gpool serve --native` has started. */
typedef struct gpool_executor gpool_executor;

/* Call it once the model is loaded: clients send nothing before. NULL on failure. */
gpool_executor *gpool_executor_open(void);
/*
 * The next task, whose bytes last until the next take. To make a batch, take several before
 * answering. While some are unanswered it may return GPOOL_AGAIN early: answer those first.
 */
int gpool_executor_take(gpool_executor *executor, const void **task, size_t *size, int timeout_ms);
/* These two are for the oldest task that is unanswered. They copy, and do not wait. */
int gpool_executor_answer(gpool_executor *executor, const void *result, size_t size);
int gpool_executor_fail(gpool_executor *executor, const char *why);
/* Unanswered tasks are sent to other replicas. Takes NULL. */
void gpool_executor_close(gpool_executor *executor);

/* The client's side. It acts as the user in GPOOL_HOME, and starts threads of its own. */
typedef struct gpool_client gpool_client;

/*
 * `link` is "auto", "ring", "xdp", "udp" or "zmq", and NULL means "auto". The variable GPOOL_XDP
 * names the interface for "xdp". `in_flight` is how many tasks may be sent and not yet received;
 * 0 means 4096. NULL on failure.
 */
gpool_client *gpool_client_open(const char *service, const char *link, unsigned in_flight);
/*
 * Copies a task, which leaves during the next receive. GPOOL_AGAIN if too many, or too many bytes,
 * are in flight: receive one first.
 */
int gpool_client_send(gpool_client *client, const void *task, size_t size);
/*
 * The result of the oldest task in flight, whose bytes last until the next receive and are followed
 * by a NUL. With GPOOL_TASK_FAILED they say why there is none. It is an error if none is in flight.
 */
int gpool_client_receive(gpool_client *client, const void **result, size_t *size, int timeout_ms);
/* The link that has brought the most results. */
const char *gpool_client_link(const gpool_client *client);
/* Drops the tasks in flight. Takes NULL. */
void gpool_client_close(gpool_client *client);

#ifdef __cplusplus
}
#endif

#endif
