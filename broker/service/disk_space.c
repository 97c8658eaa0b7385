#include "broker/service/disk_space.h"

#include "base/log.h"
#include "base/parse/units.h"
#include "broker/service/events.h"

#define RESERVE_BYTES (4 * MIB_BYTES)
#define LEAST_RESERVE_BYTES MIB_BYTES
#define LEAST_FREE_BYTES (2 * MIB_BYTES)
enum {
    BYTES_PER_JOB = 512,
    BYTES_PER_HOOK_EVENT = 512
};

/* With a hook, the store may also have to hold an event for each job's start and end. */
static uint64_t bytes_for_jobs(const struct broker *broker, uint64_t count)
{
    return count * (BYTES_PER_JOB + (broker->config.hook ? 2 * BYTES_PER_HOOK_EVENT : 0));
}

bool disk_has_room(struct broker *broker, uint64_t bytes, uint64_t new_jobs)
{
    uint64_t jobs = core_totals(broker->core).unfinished + new_jobs;
    bool has_room =
        store_disk_free_bytes(broker->store) >= LEAST_FREE_BYTES &&
        store_make_room(broker->store, RESERVE_BYTES + bytes_for_jobs(broker, jobs) + 2 * bytes);

    if (has_room == broker->disk_full) {
        const char *text =
            has_room ? "the disk has room again" : "the disk is full; new jobs are refused";

        log_line("%s", text);
        event_log_post(broker, NULL, EVENT_PARTS("at the broker, ", "", text));
    }
    broker->disk_full = !has_room;
    return has_room;
}

bool disk_allows_starts(struct broker *broker)
{
    return store_make_room(broker->store,
                           LEAST_RESERVE_BYTES +
                               bytes_for_jobs(broker, core_totals(broker->core).running));
}
