#include "worker/libexec/supervisor/stopwatch.h"

#include <pthread.h>

#include "base/clock.h"

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct stopwatch_reading last;
static enum {
    UNSTARTED,
    STARTED,
    STOPPED
} state;

/* Takes the lock, and brings the last reading up to date. */
static void lock_and_advance(void)
{
    pthread_mutex_lock(&lock);

    int64_t now_us = clock_steady_us();

    if (state == STARTED)
        *(last.is_paused ? &last.paused_us : &last.ran_us) += now_us - last.at_us;
    if (state != STOPPED)
        last.at_us = now_us;
}

void stopwatch_reset(void)
{
    pthread_mutex_lock(&lock);
    last = (struct stopwatch_reading){0};
    state = UNSTARTED;
    pthread_mutex_unlock(&lock);
}

void stopwatch_start(int64_t began_us)
{
    pthread_mutex_lock(&lock);
    last.at_us = began_us;
    state = STARTED;
    pthread_mutex_unlock(&lock);
}

void stopwatch_pause(bool is_paused)
{
    lock_and_advance();
    last.is_paused = is_paused;
    pthread_mutex_unlock(&lock);
}

void stopwatch_stop(void)
{
    lock_and_advance();
    state = STOPPED;
    pthread_mutex_unlock(&lock);
}

struct stopwatch_reading stopwatch_read(void)
{
    lock_and_advance();

    struct stopwatch_reading reading = last;

    pthread_mutex_unlock(&lock);
    return reading;
}
