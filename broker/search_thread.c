#include "broker/search_thread.h"

#include <inttypes.h>
#include <poll.h>
#include <pthread.h>
#include <stdatomic.h>
#include <sys/eventfd.h>
#include <sys/resource.h>
#include <unistd.h>

#include "broker/core/schedule/search_task.h"

enum {
    NICENESS = 19
};

struct search_thread {
    struct search_task *search_task; /* owned by the thread until done_fd is readable */
    int done_fd;
    atomic_bool is_cancelled;
};

struct search_thread *search_thread_open(void)
{
    struct search_thread *search_thread = xcalloc(1, sizeof(*search_thread));

    search_thread->done_fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
    return search_thread;
}

int search_thread_fd(const struct search_thread *search_thread)
{
    return search_thread->done_fd;
}

static double time_used(void *search_thread)
{
    return ((struct search_thread *)search_thread)->is_cancelled;
}

/*
 * On Linux, each thread has a niceness of its own. The thread is detached, since at this priority
 * it may be slow to exit.
 */
static void *search(void *context)
{
    struct search_thread *search_thread = context;

    pthread_detach(pthread_self());
    setpriority(PRIO_PROCESS, (id_t)gettid(), NICENESS);
    search_task_run(search_thread->search_task);
    eventfd_write(search_thread->done_fd, 1);
    return NULL;
}

void search_thread_collect(struct broker *broker)
{
    struct search_thread *search_thread = broker->search_thread;

    if (!search_thread || !search_thread->search_task ||
        eventfd_read(search_thread->done_fd, &(eventfd_t){0}) != 0)
        return;
    core_return_search_task(&broker->core, search_thread->search_task, broker->now_us);
    search_thread->search_task = NULL;
}

void search_thread_feed(struct broker *broker)
{
    struct search_thread *search_thread = broker->search_thread;
    struct search_task *search_task = search_thread && search_thread->search_task
                                          ? NULL
                                          : core_take_search_task(&broker->core, broker->now_us);

    if (!search_task)
        return;
    if (!search_thread) {
        search_task_run(search_task);
        core_return_search_task(&broker->core, search_task, broker->now_us);
        return;
    }
    search_task->terms.time_used = time_used;
    search_task->terms.context = search_thread;
    search_thread->search_task = search_task;
    if (search_thread->done_fd < 0 ||
        pthread_create(&(pthread_t){0}, NULL, search, search_thread) != 0) {
        search_thread->search_task = NULL;
        search_task_free(search_task);
    }
}

void search_thread_close(struct broker *broker)
{
    broker->search_thread->is_cancelled = true;
    while (broker->search_thread->search_task) {
        poll(&(struct pollfd){broker->search_thread->done_fd, POLLIN}, 1, -1);
        search_thread_collect(broker);
    }
    close(broker->search_thread->done_fd);
    free(broker->search_thread);
    broker->search_thread = NULL;
}
