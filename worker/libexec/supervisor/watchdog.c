#include "worker/libexec/supervisor/watchdog.h"

#include <pthread.h>
#include <sys/timerfd.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/os/process.h"
#include "worker/cgroup/job_cgroup.h"
#include "worker/libexec/supervisor/descendants.h"
#include "worker/libexec/supervisor/freezer.h"
#include "worker/libexec/supervisor/stopwatch.h"

#define LATE_US (300 * MILLISECOND_US)
#define CHECK_EVERY_US (100 * MILLISECOND_US)
enum {
    STACK_BYTES = 512 * 1024
};

static const struct status_control *control;
static int timer_fd;
/* The watchdog holds this while it sends signals, so that they can never reach the next job. */
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct {
    uint32_t lease_s;
    int64_t limit_us; /* the limit on the job's run time */
    /* When the main thread counts as stuck, when to review the lease, and when to send SIGKILL. */
    int64_t late_us, review_us, kill_us;
} job = {.late_us = NEVER_US, .review_us = NEVER_US};

/* Processes that have exited are listed until the main thread reaps them, but hold no memory. */
static bool have_all_exited(void)
{
    siginfo_t child = {0};

    return waitid(P_ALL, 0, &child, WEXITED | WNOHANG | WNOWAIT) == 0 && child.si_pid &&
           !descendants_total().resident_bytes;
}

static void enforce_limits(void)
{
    int64_t now_us = clock_steady_us();

    job.late_us = now_us + CHECK_EVERY_US;
    if (have_all_exited()) {
        stopwatch_stop();
        job.late_us = NEVER_US;
        return;
    }
    if (!job.kill_us &&
        (control->stop_phase != STATUS_NONE || stopwatch_read().ran_us >= job.limit_us)) {
        job.kill_us = now_us + GRACE_US;
        descendants_signal(SIGTERM, 0);
    }
    if (job.kill_us && (now_us >= job.kill_us || stopwatch_read().is_paused)) {
        job_cgroup_kill(&control->cgroup);
        descendants_signal(SIGKILL, 0);
    }
}

static void set_timer_and_unlock(void)
{
    int64_t due_us = MIN(job.late_us, job.review_us), expiry_us = due_us == NEVER_US ? 0 : due_us;

    timerfd_settime(
        timer_fd, TFD_TIMER_ABSTIME,
        &(struct itimerspec){.it_value = {expiry_us / SECOND_US, expiry_us % SECOND_US * 1000}},
        NULL);
    pthread_mutex_unlock(&lock);
}

static void *watch(void *unused)
{
    for (uint64_t expirations; read(timer_fd, &expirations, sizeof(expirations)) > 0;) {
        pthread_mutex_lock(&lock);
        job.review_us = freezer_review(control, job.lease_s);
        if (clock_steady_us() >= job.late_us)
            enforce_limits();
        set_timer_and_unlock();
    }
    return unused;
}

bool watchdog_start(const struct status_file *status)
{
    pthread_attr_t attributes;
    pthread_t thread;

    control = &status->control;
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

void watchdog_arm(uint32_t lease_s, uint32_t time_limit_s)
{
    pthread_mutex_lock(&lock);
    job.lease_s = lease_s;
    job.review_us = lease_s ? MAX(lease_freeze_us(control->contact_us, lease_s), 1) : NEVER_US;
    job.limit_us = time_limit_s ? time_limit_s * SECOND_US : NEVER_US;
    job.kill_us = 0;
    pthread_mutex_unlock(&lock);
}

void watchdog_check_in(int64_t back_us)
{
    pthread_mutex_lock(&lock);
    if (job.late_us == back_us + LATE_US) {
        pthread_mutex_unlock(&lock);
        return;
    }
    job.late_us = back_us + LATE_US;
    set_timer_and_unlock();
}

void watchdog_disarm(void)
{
    pthread_mutex_lock(&lock);
    freezer_thaw(control);
    job.lease_s = 0;
    job.late_us = job.review_us = NEVER_US;
    set_timer_and_unlock();
}

bool watchdog_has_acted(void)
{
    pthread_mutex_lock(&lock);

    bool acted = job.kill_us != 0;

    pthread_mutex_unlock(&lock);
    return acted;
}
