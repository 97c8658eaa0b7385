/*
 * libgpool sends tasks to a service that `gpool serve` has started, and lets a program answer them.
 * Build with `pkg-config --cflags --libs gpool`.
 *
 * A service has one or more replicas, each of which is a job. An executor is the part of a
 * replica's program that takes tasks and answers them. A client sends tasks, and receives their
 * results in the same order. A task or a result is any bytes, up to GPOOL_MOST_BYTES.
 *
 * Only one thread at a time may use a client or an executor. Data is sent and received only during
 * calls to these functions. A timeout is in milliseconds: 0 does not wait, and a negative one waits
 * for ever. A wait also ends when a signal handler has run. If memory runs out, the process ends.
 */
#ifndef GPOOL_H
#define GPOOL_H

#include <stddef.h>

#ifdef __cplusplus
extern "C" {
#endif

#define GPOOL_MOST_BYTES ((size_t)64 << 20)

/* Every function here that returns an int returns one of these. */
enum {
    GPOOL_ERROR = -1, /* the call failed, and gpool_error() says why */
    GPOOL_AGAIN = 0,  /* nothing was done; try again later */
    GPOOL_OK = 1,
    GPOOL_TASK_FAILED = 2 /* from gpool_client_receive: the task has no result */
};

/* Returns the library's version, such as "0.1.0". */
const char *gpool_version(void);
/* Returns the reason for the last failure of a call in this thread. */
const char *gpool_error(void);

/* An executor, for a program that `gpool serve --native` has started. */
typedef struct gpool_executor gpool_executor;

/*
 * Starts to accept tasks, or returns NULL on failure. Call it once the program is ready, for
 * example when its model is loaded, because no task is sent to it before.
 */
gpool_executor *gpool_executor_open(void);
/*
 * Gets the next task. Its bytes stay valid until the next call of this function. Returns GPOOL_OK,
 * or GPOOL_AGAIN if no task came in time.
 *
 * To work in batches, take several tasks before you answer them. While some are unanswered, this
 * may return GPOOL_AGAIN before the timeout; answer those first.
 */
int gpool_executor_take(gpool_executor *executor, const void **task, size_t *size, int timeout_ms);
/*
 * These two answer the oldest unanswered task, with a result or with the reason why there is none.
 * They copy the bytes, and do not wait. They fail if no task is unanswered, or if the bytes are too
 * many.
 */
int gpool_executor_answer(gpool_executor *executor, const void *result, size_t size);
int gpool_executor_fail(gpool_executor *executor, const char *why);
/* Frees the executor, which may be NULL. Clients send its unanswered tasks again. */
void gpool_executor_close(gpool_executor *executor);

/* A client. It acts as the user whose keys are in GPOOL_HOME, and starts threads of its own. */
typedef struct gpool_client gpool_client;

/*
 * Opens a client for one of the user's own services, or returns NULL on failure.
 *
 * `link` is "auto", "ring", "xdp", "udp" or "zmq"; NULL means "auto", which takes the fastest that
 * works. For "xdp", the environment variable GPOOL_XDP names the network interface.
 *
 * `in_flight` is the most tasks that may have been sent while their results have not been received;
 * 0 means 4096.
 */
gpool_client *gpool_client_open(const char *service, const char *link, unsigned in_flight);
/*
 * Copies a task into the client, which passes it on during gpool_client_receive. Returns
 * GPOOL_AGAIN if too many tasks or bytes are in flight; receive a result first.
 */
int gpool_client_send(gpool_client *client, const void *task, size_t size);
/*
 * Gets the result of the oldest task in flight. Its bytes are followed by a NUL, and stay valid
 * until the next call of this function.
 *
 * Returns GPOOL_OK; GPOOL_TASK_FAILED, in which case the bytes say why there is no result;
 * GPOOL_AGAIN if the result did not come in time; or GPOOL_ERROR if no task is in flight or the
 * service cannot be reached.
 */
int gpool_client_receive(gpool_client *client, const void **result, size_t *size, int timeout_ms);
/* Returns the name of the link that has brought the most results, such as "ring". */
const char *gpool_client_link(const gpool_client *client);
/* Frees the client, which may be NULL, and drops the tasks that are in flight. */
void gpool_client_close(gpool_client *client);

#ifdef __cplusplus
}
#endif

#endif
