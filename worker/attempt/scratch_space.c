#include "worker/attempt/scratch_space.h"

#include "base/clock.h"
#include "base/text.h"
#include "proto/files/chunk_store.h"
#include "worker/ipc/disk_space.h"

#define CHECK_EVERY_US (200 * MILLISECOND_US)

void stage_room_check(struct stage_room *room)
{
    const char *scratch = room->scratch_disk.text;

    if (clock_steady_us() < room->next_check_us)
        return;
    room->next_check_us = clock_steady_us() + CHECK_EVERY_US;

    /* After a failure, a disk must have its whole reserve again before the node takes jobs. */
    bool scratch_is_lacking =
        scratch_is_full(scratch) || (room->has_failed && scratch_is_short(scratch, 0, 0));

    room->cache_is_short = room->has_failed && !chunk_store_has_room(room->state, 0);
    room->has_failed = room->has_failed && (scratch_is_lacking || room->cache_is_short);
    *room->fault.text = '\0';
    if (scratch_is_lacking)
        error_set(&room->fault, "the disk of its scratch folder, %.200s, is full", scratch);
    else if (room->cache_is_short)
        error_set(&room->fault, "the disk of its cache, in %.200s, is full", room->state);
    text_repair(room->fault.text);
    room->wants_eviction = clock_wall_us() >= room->keep_until_us ||
                           (room->kept_bytes && scratch_is_short(scratch, room->kept_bytes, 0));
}

void stage_room_note_failure(struct stage_room *room)
{
    room->has_failed = true;
    room->next_check_us = 0;
    stage_room_check(room);
}

void stage_room_count(struct stage_room *room, const struct stage_report *report)
{
    if (!report->kept_bytes)
        return;
    room->kept_bytes += report->kept_bytes;
    room->keep_until_us = MIN(room->keep_until_us, report->keep_until_us);
}

void stage_room_forget_count(struct stage_room *room)
{
    room->kept_bytes = 0;
    room->keep_until_us = NEVER_US;
    room->wants_eviction = false;
}
