#include "worker/attempt/endings.h"

#include <assert.h>
#include <string.h>

#include "base/text.h"
#include "proto/model/lost_output.h"

/*
 * Some reasons name the job's command, directory or files. The broker gets a general sentence in
 * their place, and the job's user reads the whole reason from the ending.
 */
static char *reason_for_broker(struct arena *arena, const Outcome *outcome, const char *node)
{
    switch (outcome->end_reason) {
    case END_REASON__END_REASON_LAUNCH_FAILED:
        return arena_printf(
            arena, "%s on node %s; 'gpool show' has the details",
            outcome->exited ? "its command could not be run" : "it could not be started", node);
    case END_REASON__END_REASON_NOT_STARTED:
        return arena_printf(arena, "node %s has not started it", node);
    case END_REASON__END_REASON_NO_ROOM:
        if (text_starts_with(outcome->reason,
                             arena_printf(arena, STAGING_FAILED_AT_NODE STAGE_FILES_NEED, node)))
            return outcome->reason;
        return arena_printf(arena, "node %s has no room for its files or its output file", node);
    case END_REASON__END_REASON_NO_DIRECTORY:
    case END_REASON__END_REASON_BAD_DIRECTORY:
        return arena_printf(arena, "its directory does not exist on node %s", node);
    default:
        return strstr(outcome->reason, OUTPUT_IS_INCOMPLETE) ? "its output" OUTPUT_IS_INCOMPLETE
                                                               "'gpool show' has the details"
                                                             : outcome->reason;
    }
}

void endings_add(struct ending_batch *batch, const AttemptRecord *record, Outcome *outcome)
{
    struct arena *arena = batch->arena;
    struct results_key key;

    if (!attempt_record_results_key(record, &key))
        return;

    ARENA_NEW(arena, SignedEnding, signed_ending, SIGNED_ENDING__INIT);
    uint64_t log_bytes[STREAM_COUNT] = {0};
    Ending ending = ENDING__INIT;

    for (int stream = 0; stream < (int)outcome->n_tails; stream++) {
        LogPart *tail = outcome->tails[stream];

        log_bytes[stream] = tail->offset + tail->data.len;
        log_part_seal(arena, &key, record->log_tag, stream, tail);
    }
    ending.id = outcome->id;
    ending.end_reason = outcome->end_reason;
    ending.exited = outcome->exited;
    ending.exit_code = outcome->exit_code;
    ending.log_bytes = log_bytes;
    ending.n_log_bytes = STREAM_COUNT;
    ending.log_tag = record->log_tag;
    ending.has_outputs = outcome->has_outputs;
    ending.sealed_reason = ending_seal_reason(arena, &key, outcome->reason);
    signed_ending->ending = codec_pack(arena, &ending);
    outcome->ending = signed_ending;
    outcome->reason = reason_for_broker(arena, outcome, worker_node_name(batch->worker));
    assert(batch->count < ENDING_LIST_MOST);
    batch->endings[batch->count] = signed_ending;
    batch->hashes[batch->count++] = ending_hash(&key, signed_ending->ending);
}

void endings_sign(struct ending_batch *batch)
{
    struct worker *worker = batch->worker;
    EndingList list = ENDING_LIST__INIT;

    if (!batch->count)
        return;
    list.hashes = blob_of(batch->hashes, batch->count * HASH_BYTES);
    list.previous = key_blob(worker->last_ending_list.bytes);

    Signed *signed_list = signed_make(batch->arena, &worker->member.keys, PURPOSE_ENDINGS, &list);

    worker->last_ending_list = ending_list_hash(signed_list->body);
    while (batch->count)
        batch->endings[--batch->count]->list = signed_list;
}
