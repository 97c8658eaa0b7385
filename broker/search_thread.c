#include "broker/search_thread.h"

#include <poll.h>
#include <pthread.h>
#include <stdatomic.h>
#include <sys/eventfd.h>
#include <sys/resource.h>
#include <unistd.h>

enum {
    NICENESS = 19
};

struct search_thread {
    struct search_task *task; /* owned by the thread until done_fd is readable */
    int done_fd;
    atomic_bool is_cancelled;
};

struct search_thread *search_thread_open(void)
{
    struct search_thread *thread = xcalloc(1, sizeof(*thread));

    thread->done_fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
    return thread;
}

int search_thread_fd(const struct search_thread *thread)
{
    return thread->done_fd;
}

static double time_used(void *thread)
{
    return ((struct search_thread *)thread)->is_cancelled;
}

/*
 * On Linux, each thread has a niceness of its own. The thread is detached, since at this priority
 * it may be slow to exit.
 */
static void *search(void *context)
{
    struct search_thread *thread = context;

    pthread_detach(pthread_self());
    setpriority(PRIO_PROCESS, (id_t)gettid(), NICENESS);
    core_run_search_task(thread->task, time_used, thread);
    eventfd_write(thread->done_fd, 1);
    return NULL;
}

void search_thread_collect(struct broker *broker)
{
    struct search_thread *thread = broker->search_thread;

    if (!thread || !thread->task || eventfd_read(thread->done_fd, &(eventfd_t){0}) != 0)
        return;
    core_return_search_task(broker->core, thread->task, broker->now_us);
    thread->task = NULL;
}

void search_thread_feed(struct broker *broker)
{
    struct search_thread *thread = broker->search_thread;
    struct search_task *task =
        thread && thread->task ? NULL : core_take_search_task(broker->core, broker->now_us);

    if (!task)
        return;
    if (!thread) {
        core_run_search_task(task, NULL, NULL);
        core_return_search_task(broker->core, task, broker->now_us);
        return;
    }

    thread->task = task;
    if (thread->done_fd < 0 || pthread_create(&(pthread_t){0}, NULL, search, thread) != 0) {
        thread->task = NULL;
        core_return_search_task(broker->core, task, broker->now_us);
    }
}

void search_thread_close(struct broker *broker)
{
    broker->search_thread->is_cancelled = true;
    while (broker->search_thread->task) {
        poll(&(struct pollfd){broker->search_thread->done_fd, POLLIN}, 1, -1);
        search_thread_collect(broker);
    }
    close(broker->search_thread->done_fd);
    free(broker->search_thread);
    broker->search_thread = NULL;
}
