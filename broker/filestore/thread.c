#include "broker/filestore/thread.h"

#include <poll.h>
#include <pthread.h>
#include <sys/eventfd.h>
#include <utlist.h>

#include "base/clock.h"
#include "base/log.h"
#include "base/os/process.h"
#include "base/parse/units.h"
#include "broker/filestore/buckets.h"

#define MOST_WAITING_BYTES (256 * MIB_BYTES)

struct depot {
    pthread_t thread;
    pthread_mutex_t lock; /* of the next four */
    struct depot_task *tasks, *replies;
    size_t waiting_bytes;
    bool closes;
    int tasks_fd, replies_fd;
    struct depot_shelves shelves; /* the thread's own */
};

void depot_task_free(struct depot_task *task)
{
    buffer_free(&task->bytes);
    free(task);
}

static void ring(int fd)
{
    eventfd_write(fd, 1);
}

static void hush(int fd)
{
    eventfd_read(fd, &(eventfd_t){0});
}

/* NULL if there is none. */
static struct depot_task *next_task(struct depot *depot, bool *closes)
{
    pthread_mutex_lock(&depot->lock);

    struct depot_task *task = depot->closes ? NULL : depot->tasks;

    *closes = depot->closes;
    if (task) {
        DL_DELETE(depot->tasks, task);
        depot->waiting_bytes -= task->bytes.len;
    }
    pthread_mutex_unlock(&depot->lock);
    return task;
}

static void carry_out(struct depot *depot, struct depot_task *task)
{
    depot_shelves_serve(&depot->shelves, task);
    if (task->kind != DEPOT_REQUEST) {
        depot_task_free(task);
        return;
    }
    pthread_mutex_lock(&depot->lock);
    if (!depot->replies)
        ring(depot->replies_fd);
    DL_APPEND(depot->replies, task);
    pthread_mutex_unlock(&depot->lock);
}

static void *work(void *context)
{
    struct depot *depot = context;

    for (bool closes = false; !closes;) {
        int64_t due_us = depot_shelves_collect(&depot->shelves);
        struct depot_task *task = next_task(depot, &closes);

        if (task) {
            carry_out(depot, task);
        } else if (!closes) {
            poll(&(struct pollfd){depot->tasks_fd, POLLIN}, 1, clock_timeout_ms(due_us));
            hush(depot->tasks_fd);
        }
    }
    depot_shelves_free(&depot->shelves);
    return NULL;
}

struct depot *depot_open(const char *folder)
{
    struct depot *depot = xcalloc(1, sizeof(*depot));

    depot->shelves.folder = path_format("%s", folder);
    depot->shelves.opened_us = clock_wall_us();
    depot->tasks_fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
    depot->replies_fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
    pthread_mutex_init(&depot->lock, NULL);

    sigset_t before = signals_block_all();

    if (depot->tasks_fd < 0 || depot->replies_fd < 0 ||
        pthread_create(&depot->thread, NULL, work, depot) != 0)
        die("cannot start the thread that keeps files");
    signals_restore(&before);
    return depot;
}

void depot_close(struct depot *depot)
{
    struct depot_task *task, *next;

    pthread_mutex_lock(&depot->lock);
    depot->closes = true;
    pthread_mutex_unlock(&depot->lock);
    ring(depot->tasks_fd);
    pthread_join(depot->thread, NULL);
    DL_CONCAT(depot->tasks, depot->replies);
    DL_FOREACH_SAFE (depot->tasks, task, next)
        depot_task_free(task);
    close(depot->tasks_fd);
    close(depot->replies_fd);
    free(depot);
}

int depot_fd(const struct depot *depot)
{
    return depot->replies_fd;
}

bool depot_post(struct depot *depot, struct depot_task *task)
{
    pthread_mutex_lock(&depot->lock);

    bool fits = task->kind != DEPOT_REQUEST || depot->waiting_bytes < MOST_WAITING_BYTES;

    if (fits) {
        if (!depot->tasks)
            ring(depot->tasks_fd);
        depot->waiting_bytes += task->bytes.len;
        DL_APPEND(depot->tasks, task);
    }
    pthread_mutex_unlock(&depot->lock);
    if (!fits)
        depot_task_free(task);
    return fits;
}

struct depot_task *depot_take_replies(struct depot *depot)
{
    pthread_mutex_lock(&depot->lock);

    struct depot_task *replies = depot->replies;

    if (replies)
        hush(depot->replies_fd);
    depot->replies = NULL;
    pthread_mutex_unlock(&depot->lock);
    return replies;
}
