#include "proto/tasks/poller.h"

#include <errno.h>
#include <sched.h>

#include "base/clock.h"

enum {
    YIELD_AFTER_NS = 20 * 1000,
    SLEEP_AFTER_NS = 200 * 1000,
    POLL_EVERY_NS = 10 * 1000 * 1000,
    /*
     * A yield let another thread run if it took over twice as long as the quickest, plus SWITCH_NS.
     */
    LONE_YIELD_NS = 1500,
    SWITCH_NS = 400,
    /*
     * A yield this long went to a thread that uses its whole time slice. Against such a thread,
     * sleeping gets the core back sooner than yielding does.
     */
    LOST_SLICE_NS = 1000 * 1000,
    AVOID_YIELD_NS = 20 * 1000 * 1000,
    /* One slow yield may be chance. Each further one doubles the number of immediate yields. */
    MOST_CROWDING = 255,
    /*
     * Sleep now and then: the kernel moves a thread to an idle core when it wakes, not on a yield.
     */
    YIELDS_PER_SLEEP = 64
};

static void relax(void)
{
#if defined(__x86_64__)
    __builtin_ia32_pause();
#elif defined(__aarch64__)
    __asm__ volatile("yield");
#endif
}

static void yield(struct poller *poller, int64_t now_ns)
{
    sched_yield();

    int64_t after_ns = poller->yielded_ns = clock_steady_ns();

    poller->lone_yield_ns =
        MIN(poller->lone_yield_ns ? poller->lone_yield_ns : LONE_YIELD_NS, after_ns - now_ns);
    poller->crowding = after_ns - now_ns > 2 * poller->lone_yield_ns + SWITCH_NS
                           ? MIN(2 * poller->crowding + 1, MOST_CROWDING)
                           : MAX(poller->crowding - 1, 0);
    if (after_ns - now_ns > LOST_SLICE_NS) {
        poller->avoids_yield_until_ns = after_ns + AVOID_YIELD_NS;
        poller->crowding = 0;
    }
}

bool poller_pause(struct poller *poller, bool has_moved, int64_t now_ns)
{
    int64_t still_ns = now_ns - poller->moved_ns;
    /* On an uncontended core, yields at doubling intervals are enough to notice a competitor. */
    bool is_to_yield = poller->crowding ||
                       still_ns > MAX(YIELD_AFTER_NS, 2 * (poller->yielded_ns - poller->moved_ns));

    poller->is_idle =
        !has_moved &&
        (!poller->spins || still_ns > SLEEP_AFTER_NS ||
         (is_to_yield && now_ns < poller->avoids_yield_until_ns) ||
         (poller->crowding == MOST_CROWDING && ++poller->crowded_pauses % YIELDS_PER_SLEEP == 0));
    if (has_moved)
        poller->moved_ns = now_ns;
    else if (poller->is_idle)
        return true;
    else if (is_to_yield)
        yield(poller, now_ns);
    else
        relax();
    return now_ns >= poller->poll_ns;
}

void poller_watch(struct poller *poller, struct task_stream *stream, int wanted)
{
    int events = poller->is_idle ? stream->kind->before_sleep(stream, wanted) : POLLIN;

    poller->is_idle &= events != TASK_STREAM_READY;
    VEC_PUSH(poller->fds, (struct pollfd){stream->has_hung_up ? -1 : stream->fd,
                                          (short)(events == TASK_STREAM_READY ? POLLIN : events)});
    VEC_PUSH(poller->watched, (struct watched){.stream = stream});
}

void poller_watch_fd(struct poller *poller, struct pollfd *own)
{
    VEC_PUSH(poller->fds, (struct pollfd){own->fd, own->events});
    VEC_PUSH(poller->watched, (struct watched){.own = own});
}

bool poller_wait(struct poller *poller, int64_t until_us)
{
    int64_t left_us = poller->is_idle ? until_us - clock_steady_us() : 0;
    struct timespec left = {MAX(left_us, 0) / SECOND_US, MAX(left_us, 0) % SECOND_US * 1000};
    bool is_undisturbed =
        ppoll(poller->fds.items, poller->fds.len,
              poller->is_idle && until_us == NEVER_US ? NULL : &left, NULL) >= 0 ||
        errno != EINTR;

    for (size_t i = 0; i < poller->fds.len; i++) {
        struct watched *each = &poller->watched.items[i];

        if (each->stream)
            each->stream->kind->after_poll(each->stream, poller->fds.items[i].revents);
        else
            each->own->revents = poller->fds.items[i].revents;
    }
    poller->fds.len = poller->watched.len = 0;
    poller->poll_ns = clock_steady_ns() + POLL_EVERY_NS;
    return is_undisturbed;
}

void poller_free(struct poller *poller)
{
    VEC_FREE(poller->fds);
    VEC_FREE(poller->watched);
}
