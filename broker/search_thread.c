#include "broker/search_thread.h"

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

struct searcher {
    struct errand *errand; /* the thread's, while there is one */
    int done_fd;
    atomic_bool is_called_off;
};

struct searcher *searcher_open(void)
{
    struct searcher *searcher = xcalloc(1, sizeof(*searcher));

    searcher->done_fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
    return searcher;
}

int searcher_fd(const struct searcher *searcher)
{
    return searcher->done_fd;
}

static double time_used(void *searcher)
{
    return ((struct searcher *)searcher)->is_called_off;
}

/* On Linux, each thread has a niceness of its own. Nobody joins it, since it may be slow to end. */
static void *search(void *context)
{
    struct searcher *searcher = context;

    pthread_detach(pthread_self());
    setpriority(PRIO_PROCESS, (id_t)gettid(), NICENESS);
    errand_run(searcher->errand);
    eventfd_write(searcher->done_fd, 1);
    return NULL;
}

void searcher_collect(struct broker *broker)
{
    struct searcher *searcher = broker->searcher;

    if (!searcher || !searcher->errand || eventfd_read(searcher->done_fd, &(eventfd_t){0}) != 0)
        return;
    core_return_errand(&broker->core, searcher->errand, broker->now_us);
    searcher->errand = NULL;
}

void searcher_feed(struct broker *broker)
{
    struct searcher *searcher = broker->searcher;
    struct errand *errand =
        searcher && searcher->errand ? NULL : core_take_errand(&broker->core, broker->now_us);

    if (!errand)
        return;
    if (!searcher) {
        errand_run(errand);
        core_return_errand(&broker->core, errand, broker->now_us);
        return;
    }
    errand->terms.time_used = time_used;
    errand->terms.context = searcher;
    searcher->errand = errand;
    if (searcher->done_fd < 0 || pthread_create(&(pthread_t){0}, NULL, search, searcher) != 0) {
        searcher->errand = NULL;
        errand_free(errand);
    }
}

void searcher_close(struct broker *broker)
{
    broker->searcher->is_called_off = true;
    while (broker->searcher->errand) {
        poll(&(struct pollfd){broker->searcher->done_fd, POLLIN}, 1, -1);
        searcher_collect(broker);
    }
    close(broker->searcher->done_fd);
    free(broker->searcher);
    broker->searcher = NULL;
}
