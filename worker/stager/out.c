/* After a job: brings its outputs to the broker, and removes or keeps its copy. */
#include <fcntl.h>
#include <inttypes.h>
#include <sys/eventfd.h>

#include "base/clock.h"
#include "base/log.h"
#include "base/text.h"
#include "base/units.h"
#include "proto/files/upload.h"
#include "worker/stager/stager.h"

#define RETRY_PATIENCE_US (60 * SECOND_US)

struct sending {
    struct stage *stage;
    struct member worker;
    struct transfer transfer;
    struct child packer;
    const Parcel *sealed; /* what the broker has already, or NULL */
    bool is_whole;        /* the broker has all of them */
    struct error error;
};

/* The packer must be forked before the broker can be asked for the quota. */
static bool pack(const struct stage *stage, int fd, struct child_result *result)
{
    eventfd_t quota_bytes;

    return eventfd_read(stage->child_input_fd, &quota_bytes) == 0 &&
           outputs_pack(stage->order, quota_bytes, fd, result);
}

/* So that its user learns why something is missing, and where it still is. */
static char *note_with_place(struct sending *sending, const char *cause)
{
    struct stage *stage = sending->stage;
    char *note =
        arena_printf(&stage->arena,
                     "%.600s; they are still in %.200s on node %s, which tries again "
                     "every %d minutes for %d days",
                     cause, outputs_folder(&stage->arena, stage->order),
                     sending->worker.identity.holder->name, RETRY_EVERY_MINUTES, KEEP_DAYS);

    text_repair(note);
    return note;
}

static bool send_archive(struct sending *sending)
{
    struct stage *stage = sending->stage;
    struct upload *upload = upload_start(&sending->transfer, stage->order->user_key);
    struct archive_sink sink = upload_sink(upload);
    uint8_t *piece = arena_alloc(&stage->arena, ARCHIVE_PIECE_BYTES);
    uint64_t quota_bytes = MAX(sending->transfer.grant->quota_mib * MIB_BYTES, 1);
    struct error *error = &sending->error;
    Parcel parcel = PARCEL__INIT;
    struct child_result result;
    bool sent = eventfd_write(stage->child_input_fd, quota_bytes) == 0;

    for (ssize_t got; sent && (got = read(sending->packer.fd, piece, ARCHIVE_PIECE_BYTES)) > 0;)
        sent = sink.write(sink.context, piece, (size_t)got, error);
    sent = (child_finish(&sending->packer, &result) ||
            (sent && FAIL(error, "%s", result.text.text))) &&
           sent;
    text_repair(parcel.note = result.text.text);
    parcel.files = result.files;
    parcel.is_partial = result.is_partial;
    if (parcel.is_partial)
        parcel.note =
            note_with_place(sending, arena_printf(&stage->arena, "to fit the quota of %s, %s",
                                                  format_bytes(quota_bytes).text, parcel.note));
    sent = sent && upload_finish(upload, &stage->arena, &parcel, error);
    sending->is_whole = sent && !parcel.is_partial;
    upload_free(upload);
    return sent;
}

static void seal_failure(struct sending *sending)
{
    Parcel parcel = PARCEL__INIT;

    parcel.is_partial = true;
    parcel.note = note_with_place(sending, sending->error.text);
    log_line("job %" PRIu64 ": cannot bring its outputs: %s", sending->stage->order->id->job_id,
             parcel.note);
    /* Replies to what was under way would be taken for this one's. */
    link_part(&sending->transfer.link);
    if (!sending->sealed || !sending->sealed->index.len)
        transfer_ask(&sending->transfer, TRANSFER_SEAL, NULL,
                     codec_pack(&sending->stage->arena, &parcel), &sending->error);
}

static void send_what_lacks(struct sending *sending, bool may_be_there)
{
    struct transfer *transfer = &sending->transfer;
    struct transfer_reply reply = {TRANSFER_MISSING};

    if (may_be_there)
        reply = transfer_ask(transfer, TRANSFER_LOOK, NULL, (blob){0}, &sending->error);
    if (reply.code == TRANSFER_DONE)
        sending->sealed = codec_unpack(&sending->stage->arena, &parcel__descriptor, reply.body);
    sending->is_whole = sending->sealed && !sending->sealed->is_partial;
    if (!sending->is_whole && !send_archive(sending) && !transfer->refused)
        seal_failure(sending);
}

/* Returns whether the copy is no longer needed. */
static bool send_outputs(struct stage *stage, bool is_retry)
{
    struct sending sending = {stage};
    struct transfer *transfer = &sending.transfer;
    FilesQuery query = FILES_QUERY__INIT;
    JobRef ref = JOB_REF__INIT;

    stage->child_input_fd = eventfd(0, EFD_CLOEXEC);
    sending.packer = child_fork(stage, pack, true);
    if (!member_load(&sending.worker, stage->state, &sending.error))
        die("%s", sending.error.text);
    ref.id = stage->order->id->job_id;
    query.job = &ref;
    query.serial = stage->order->id->serial;
    query.outputs = true;
    transfer_init(transfer, &sending.worker, query, is_retry ? RETRY_PATIENCE_US : NEVER_US);
    if (transfer_connect(transfer, &sending.error))
        send_what_lacks(&sending, is_retry);
    child_abandon(&sending.packer);

    /* The broker wants none of an attempt that never ran. A later attempt here needs the copy. */
    bool is_done = sending.is_whole ? !transfer->grant->job_goes_on || !stage->order->copy.len
                                    : transfer->refused && !transfer->link.rejected;

    stage->has_delivered = sending.is_whole;
    transfer_free(transfer);
    member_free(&sending.worker);
    return is_done;
}

void stage_out(struct stage *stage)
{
    struct path order = stage_order_path(stage, STAGES_FOLDER),
                kept = stage_order_path(stage, KEPT_FOLDER);
    bool is_done = stage->order->n_fetch + stage->order->n_logs == 0 || send_outputs(stage, false);
    struct stage earlier;

    /* This attempt began with that one's outputs. */
    if (stage->has_delivered && stage_find_earlier(stage, false, &earlier)) {
        stage_discard(&earlier, KEPT_FOLDER);
        arena_free(&earlier.arena);
    }
    if (is_done)
        stage_discard(stage, STAGES_FOLDER);
    else if (folders_make_above(kept.text, 0700) && rename(order.text, kept.text) == 0)
        utimensat(AT_FDCWD, kept.text, NULL, 0);
}

void stage_retry(struct stage *stage)
{
    if (send_outputs(stage, true))
        stage_discard(stage, KEPT_FOLDER);
}
