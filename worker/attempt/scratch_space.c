#include "worker/attempt/scratch_space.h"

#include "base/clock.h"
#include "base/text.h"
#include "proto/files/chunk_store.h"
#include "worker/ipc/disk_space.h"

#define CHECK_EVERY_US (200 * MILLISECOND_US)

void scratch_space_check(struct scratch_space *space)
{
    const char *scratch = space->scratch_parent.text;

    if (clock_steady_us() < space->next_check_us)
        return;
    space->next_check_us = clock_steady_us() + CHECK_EVERY_US;

    /* After a failure, a disk must have its whole reserve again before the node takes jobs. */
    bool scratch_is_lacking =
        scratch_is_full(scratch) || (space->has_failed && scratch_is_short(scratch, 0, 0));

    space->cache_is_short = space->has_failed && !chunk_store_has_room(space->state, 0);
    space->has_failed = space->has_failed && (scratch_is_lacking || space->cache_is_short);
    *space->fault.text = '\0';
    if (scratch_is_lacking)
        error_set(&space->fault, "the disk of its scratch folder, %.200s, is full", scratch);
    else if (space->cache_is_short)
        error_set(&space->fault, "the disk of its cache, in %.200s, is full", space->state);
    text_repair(space->fault.text);
    space->wants_eviction = clock_wall_us() >= space->keep_until_us ||
                            (space->kept_bytes && scratch_is_short(scratch, space->kept_bytes, 0));
}

void scratch_space_note_failure(struct scratch_space *space)
{
    space->has_failed = true;
    space->next_check_us = 0;
    scratch_space_check(space);
}

void scratch_space_add_copies(struct scratch_space *space, const struct stage_report *report)
{
    if (!report->kept_bytes)
        return;
    space->kept_bytes += report->kept_bytes;
    space->keep_until_us = MIN(space->keep_until_us, report->keep_until_us);
}

void scratch_space_reset_copies(struct scratch_space *space)
{
    space->kept_bytes = 0;
    space->keep_until_us = NEVER_US;
    space->wants_eviction = false;
}
