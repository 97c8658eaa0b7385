/* After a job: brings its outputs to the broker, and removes its copy. */
#include <fcntl.h>
#include <inttypes.h>
#include <string.h>

#include "base/clock.h"
#include "base/log.h"
#include "base/text.h"
#include "proto/files/upload.h"
#include "worker/stager/stager.h"

enum {
    MOST_NOTED_PATHS = 5,
    NOTED_PATH_BYTES = 80
};

struct notes {
    struct error *text;
    size_t count;
};

static void note_path(void *context, const char *path, const char *why)
{
    struct notes *notes = context;

    if (strcmp(why, WALK_NOT_NAMED) == 0 || notes->count++ > MOST_NOTED_PATHS)
        return;
    if (notes->count > MOST_NOTED_PATHS)
        error_set(notes->text, "%s; and more", notes->text->text);
    else
        error_set(notes->text, "%s%s%.*s (%s)", notes->text->text,
                  notes->count > 1 ? "; " : "left out: ", NOTED_PATH_BYTES, path, why);
}

static bool write_pipe(void *context, const void *data, size_t size, struct error *error)
{
    return fwrite(data, 1, size, context) == size || FAIL(error, "nobody takes the archive");
}

static const char *folder_of(struct arena *arena, const StageOrder *order)
{
    return blob_text(arena, order->copy.len ? order->copy : order->directory);
}

static bool pack(const struct stage *stage, int fd, struct child_result *result)
{
    const StageOrder *order = stage->order;
    size_t count = order->n_fetch + order->n_logs;
    struct notes notes = {&result->text};
    struct arena arena = {0};
    blob *chosen = ARENA_ARRAY(&arena, blob, count);
    struct walk walk = {{chosen, count},
                        .found = ARENA_ARRAY(&arena, bool, count),
                        .skips_unreadable = true,
                        .skip = note_path,
                        .context = &notes};
    FILE *pipe = fdopen(fd, "w");

    for (size_t i = 0; i < count; i++)
        chosen[i] = i < order->n_fetch ? order->fetch[i] : order->logs[i - order->n_fetch];
    if (!pipe ||
        !archive_pack(walk, folder_of(&arena, order), (struct archive_sink){write_pipe, pipe},
                      &result->files, &result->text) ||
        fflush(pipe) != 0)
        return false;
    for (size_t i = 0; i < order->n_fetch; i++)
        if (!walk.found[i] && !blob_equal(chosen[i], blob_of_text(".")))
            note_path(&notes, blob_text(&arena, chosen[i]), "the job made no such file");
    return true;
}

static bool send_archive(struct stage *stage, struct transfer *transfer, struct child *child,
                         struct error *error)
{
    struct upload *upload = upload_start(transfer, stage->order->user_key);
    struct archive_sink sink = upload_sink(upload);
    uint8_t *piece = arena_alloc(&stage->arena, ARCHIVE_PIECE_BYTES);
    Parcel parcel = PARCEL__INIT;
    struct child_result result;
    bool sent = transfer_connect(transfer, error);

    for (ssize_t got; sent && (got = read(child->fd, piece, ARCHIVE_PIECE_BYTES)) > 0;)
        sent = sink.write(sink.context, piece, (size_t)got, error);
    sent = (child_finish(child, &result) || (sent && FAIL(error, "%s", result.text.text))) && sent;
    text_repair(parcel.note = result.text.text);
    parcel.files = result.files;
    sent = sent && upload_finish(upload, &stage->arena, &parcel, error);
    upload_free(upload);
    return sent;
}

/* Its user then learns why there is nothing, and where the files still are. */
static void seal_failure(struct stage *stage, struct transfer *transfer, const char *node,
                         const char *cause)
{
    Parcel parcel = PARCEL__INIT;
    struct error note;

    error_set(&note, "%.400s; they are still in %.200s on node %s%s", cause,
              folder_of(&stage->arena, stage->order), node,
              stage->order->copy.len ? ", for 7 days" : "");
    text_repair(parcel.note = note.text);
    log_line("job %" PRIu64 ": cannot bring its outputs: %s", stage->order->id->job_id, note.text);
    link_part(&transfer->link);
    transfer_ask(transfer, TRANSFER_SEAL, NULL, codec_pack(&stage->arena, &parcel), &note);
}

/* Returns whether the copy is no longer needed. */
static bool send_outputs(struct stage *stage)
{
    struct child child = child_start(stage, pack, true);
    FilesQuery query = FILES_QUERY__INIT;
    JobRef ref = JOB_REF__INIT;
    struct transfer transfer;
    struct member worker;
    struct error error;

    if (!member_load(&worker, stage->state, &error))
        die("%s", error.text);
    ref.id = stage->order->id->job_id;
    query.job = &ref;
    query.serial = stage->order->id->serial;
    query.outputs = true;
    transfer_init(&transfer, &worker, query, NEVER_US);

    /* The broker wants none of an attempt that was requeued, or never ran. */
    bool is_done = send_archive(stage, &transfer, &child, &error) ||
                   (transfer.refused && !transfer.link.rejected);

    if (!is_done && !transfer.refused)
        seal_failure(stage, &transfer, worker.identity.holder->name, error.text);
    transfer_free(&transfer);
    member_free(&worker);
    return is_done;
}

void stage_out(struct stage *stage)
{
    struct path order = stage_order_path(stage, STAGES_FOLDER),
                kept = stage_order_path(stage, KEPT_FOLDER);

    if (stage->order->n_fetch + stage->order->n_logs == 0 || send_outputs(stage) ||
        !stage->order->copy.len) {
        stage_remove_copy(stage);
        unlink(order.text);
    } else if (folders_make_above(kept.text, 0700) && rename(order.text, kept.text) == 0) {
        utimensat(AT_FDCWD, kept.text, NULL, 0);
    }
}
