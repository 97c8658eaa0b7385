#include "worker/supervisor/watchdog.h"

#include <poll.h>
#include <pthread.h>
#include <sys/timerfd.h>
#include <unistd.h>

#include "base/process.h"
#include "worker/supervisor/descendants.h"

#define LATE_US (300 * MILLISECOND_US)
enum {
    LOOK_EVERY_MS = 100,
    STACK_BYTES = 512 * 1024
};

static const struct slot_claim *claim;
static int timer_fd;
/* Held while it signals, so that it can never hit the next job. */
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct {
    uint32_t lease_s;
    int64_t limit_us, back_us, kill_us;
} job = {.back_us = NEVER_US};

/* Returns whether the supervisor is still late. */
static bool stand_in(void)
{
    int64_t now_us = clock_steady_us();

    if (job.back_us == NEVER_US || now_us < job.back_us + LATE_US)
        return false;
    if (!job.kill_us && (claim->stop_phase != SLOT_EMPTY || now_us >= job.limit_us ||
                         now_us >= lease_term_us(claim->contact_us, job.lease_s))) {
        job.kill_us = now_us + GRACE_US;
        descendants_signal(SIGTERM, 0);
    }
    if (job.kill_us && now_us >= MIN(job.kill_us, lease_kill_us(claim->contact_us, job.lease_s))) {
        cell_kill(&claim->cell);
        descendants_signal(SIGKILL, 0);
    }
    return true;
}

static void *watch(void *unused)
{
    for (uint64_t rings; read(timer_fd, &rings, sizeof(rings)) > 0;) {
        for (bool late = true; late; poll(NULL, 0, LOOK_EVERY_MS)) {
            pthread_mutex_lock(&lock);
            late = stand_in();
            pthread_mutex_unlock(&lock);
        }
    }
    return unused;
}

bool watchdog_start(const struct slot *slot)
{
    pthread_attr_t attributes;
    pthread_t thread;

    claim = &slot->claim;
    timer_fd = timerfd_create(CLOCK_BOOTTIME, TFD_CLOEXEC);
    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, STACK_BYTES);
    pthread_attr_setdetachstate(&attributes, PTHREAD_CREATE_DETACHED);

    sigset_t before = signals_block_all();
    bool started = timer_fd >= 0 && pthread_create(&thread, &attributes, watch, NULL) == 0;

    signals_restore(&before);
    pthread_attr_destroy(&attributes);
    return started;
}

void watchdog_arm(uint32_t lease_s, int64_t limit_us)
{
    pthread_mutex_lock(&lock);
    job.lease_s = lease_s;
    job.limit_us = limit_us;
    job.kill_us = 0;
    pthread_mutex_unlock(&lock);
}

void watchdog_promise(int64_t back_us)
{
    int64_t ring_us = back_us == NEVER_US ? 0 : back_us + LATE_US;

    if (back_us == job.back_us)
        return;
    pthread_mutex_lock(&lock);
    job.back_us = back_us;
    pthread_mutex_unlock(&lock);
    timerfd_settime(
        timer_fd, TFD_TIMER_ABSTIME,
        &(struct itimerspec){.it_value = {ring_us / SECOND_US, ring_us % SECOND_US * 1000}}, NULL);
}

bool watchdog_has_acted(void)
{
    pthread_mutex_lock(&lock);

    bool acted = job.kill_us != 0;

    pthread_mutex_unlock(&lock);
    return acted;
}
