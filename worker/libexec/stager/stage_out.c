/* The commands `out` and `paths`: uploads a job's outputs, and removes or keeps its copy. */
#include <fcntl.h>
#include <inttypes.h>
#include <string.h>
#include <sys/eventfd.h>
#include <sys/file.h>

#include "base/log.h"
#include "base/parse/units.h"
#include "base/text.h"
#include "proto/files/copy_mark.h"
#include "proto/files/paths_request.h"
#include "proto/files/sealed_chunks.h"
#include "proto/files/sealed_outputs.h"
#include "proto/files/upload.h"
#include "worker/libexec/stager/stager.h"

#define RETRY_TIMEOUT_US (60 * SECOND_US)

struct sending {
    struct stage *stage;
    struct member worker;
    JobRef ref;
    struct transfer transfer;
    struct child packer;
    const PathsRequest *paths_request; /* NULL when the job's own outputs are sent */
    const FileManifest *committed;     /* what the broker has already, or NULL */
    bool is_whole;                     /* the broker has all of them */
    bool copy_is_kept;                 /* the manifest at the broker says that the copy is kept */
    struct error error;
};

/* The packer is forked before the broker is asked for the quota, so it waits to be told that. */
static bool pack(const struct stage *stage, int fd, struct child_result *result)
{
    eventfd_t quota_bytes;

    if (eventfd_read(stage->child_input_fd, &quota_bytes) != 0)
        return false;
    outputs_survey(stage->request, result);
    return outputs_pack(stage->request, quota_bytes, fd, result);
}

static void start_packer(struct sending *sending)
{
    sending->stage->child_input_fd = eventfd(0, EFD_CLOEXEC);
    sending->packer = child_fork(sending->stage, pack, true);
}

/* Call it after start_packer, so that the packer's memory does not hold the worker's key. */
static bool connect_for(struct sending *sending, const AttemptId *id, Signed *signed_request,
                        int64_t timeout_us)
{
    FilesQuery query = FILES_QUERY__INIT;

    if (!member_load(&sending->worker, sending->stage->state, &sending->error))
        die("%s", sending->error.text);
    sending->ref = (JobRef)JOB_REF__INIT;
    sending->ref.id = id->job_id;
    query.job = &sending->ref;
    query.serial = id->serial;
    query.outputs = true;
    query.paths = signed_request;
    transfer_init(&sending->transfer, &sending->worker, query, timeout_us);
    return transfer_connect(&sending->transfer, &sending->error);
}

static void sending_free(struct sending *sending)
{
    child_abandon(&sending->packer);
    transfer_free(&sending->transfer);
    member_free(&sending->worker);
}

/* A note that tells the user why outputs are missing, and where they still are. */
static char *note_with_place(struct sending *sending, const char *cause)
{
    struct stage *stage = sending->stage;
    char *note = arena_printf(
        &stage->arena, "%.600s; they are still in %.200s on node %s%s", cause,
        outputs_folder(&stage->arena, stage->request), sending->worker.identity.holder->name,
        sending->paths_request ? ""
                               : arena_printf(&stage->arena, ", which tries again every %d minutes",
                                              RETRY_EVERY_MINUTES));

    text_repair(note);
    return note;
}

static FileManifest empty_manifest(const struct sending *sending)
{
    FileManifest manifest = FILE_MANIFEST__INIT;

    manifest.nonce = sending->paths_request ? sending->paths_request->nonce : 0;
    return manifest;
}

/* Returns NULL if the job is not sealed, or if this node no longer knows of it. */
static const uint8_t *job_key_of(const struct stage *stage)
{
    return stage->request && stage->request->job_key.len ? stage->request->job_key.data : NULL;
}

static bool commit(struct sending *sending, FileManifest *manifest)
{
    struct stage *stage = sending->stage;
    Outputs outputs = OUTPUTS__INIT;

    if (!job_key_of(stage))
        return upload_commit(&sending->transfer, manifest, &sending->error);
    outputs.id = stage->request->id;
    outputs.request_id = stage->request->request_id;
    outputs.position = stage->request->position;
    outputs.paths_hash = sending->paths_request ? sending->paths_request->paths_hash : (blob){0};
    outputs.manifest = manifest;

    FileManifest clear = outputs_seal(&stage->arena, &outputs, job_key_of(stage), &sending->worker);

    return upload_commit(&sending->transfer, &clear, &sending->error);
}

static bool send_archive(struct sending *sending)
{
    struct stage *stage = sending->stage;
    const uint8_t *job_key = job_key_of(stage);
    struct hash secret =
        job_key ? chunk_secret_of_job(job_key, stage->request->position) : (struct hash){0};
    struct upload *upload = upload_start(&sending->transfer, job_key ? secret.bytes : NULL);
    struct archive_sink sink = upload_sink(upload);
    uint8_t *piece = arena_alloc(&stage->arena, ARCHIVE_PIECE_BYTES);
    uint64_t quota_bytes = MAX(sending->transfer.grant->quota_mib * MIB_BYTES, 1), bytes = 0;
    struct error *error = &sending->error;
    FileManifest manifest = empty_manifest(sending);
    struct child_result result;
    bool sent = eventfd_write(stage->child_input_fd, quota_bytes) == 0;

    for (ssize_t got; sent && (got = read(sending->packer.fd, piece, ARCHIVE_PIECE_BYTES)) > 0;
         bytes += (uint64_t)got)
        sent = sink.write(sink.context, piece, (size_t)got, error);
    sent = (child_finish(&sending->packer, &result) ||
            (sent && FAIL(error, "%s", result.text.text))) &&
           sent;
    text_repair(manifest.note = result.text.text);
    text_repair(manifest.written = result.written.text);
    manifest.files = result.files;
    manifest.other_files = result.other_files;
    manifest.is_partial = result.is_partial;
    manifest.copy_is_kept =
        stage->request->copy.len &&
        (manifest.other_files || manifest.is_partial || bytes > SMALL_OUTPUTS_BYTES ||
         copy_is_marked(outputs_folder(&stage->arena, stage->request)));
    if (manifest.is_partial)
        manifest.note =
            note_with_place(sending, arena_printf(&stage->arena, "to fit the quota of %s, %s",
                                                  format_bytes(quota_bytes).text, manifest.note));
    sent = sent && upload_finish(upload, &stage->arena, &manifest, error) &&
           commit(sending, &manifest);
    sending->is_whole = sent && !manifest.is_partial;
    sending->copy_is_kept = manifest.copy_is_kept;
    upload_free(upload);
    return sent;
}

/* Commits a manifest that has no files, and only this note. */
static void commit_note(struct sending *sending, char *note)
{
    FileManifest manifest = empty_manifest(sending);

    manifest.is_partial = true;
    manifest.copy_is_kept = !sending->paths_request && sending->stage->request->copy.len;
    manifest.note = note;
    commit(sending, &manifest);
}

static void commit_failure(struct sending *sending)
{
    char *note = note_with_place(sending, sending->error.text);

    log_line("job %" PRIu64 ": cannot upload its outputs: %s", sending->ref.id, note);
    /* It reconnects, since replies to the failed upload would be mistaken for the note's. */
    connection_close(&sending->transfer.connection);
    if (sending->paths_request || !sending->committed || !sending->committed->index.len)
        commit_note(sending, note);
}

/* Sets `is_whole` if the broker already has all that this stager would send. */
static void check_broker(struct sending *sending)
{
    struct transfer_reply reply =
        transfer_ask(&sending->transfer, TRANSFER_DESCRIBE, NULL, (blob){0}, &sending->error);
    const FileManifest *committed = sending->committed =
        reply.code == TRANSFER_DONE
            ? codec_unpack(&sending->stage->arena, &file_manifest__descriptor, reply.body)
            : NULL;

    /* Outputs that the broker has dropped are sent again only when their user asks. */
    sending->is_whole =
        committed && !committed->is_partial && (committed->index.len || !sending->paths_request);
    sending->copy_is_kept = committed && committed->copy_is_kept;
}

static void send_missing(struct sending *sending)
{
    if (!sending->is_whole && !send_archive(sending) && !sending->transfer.refused)
        commit_failure(sending);
}

enum delivery {
    DELIVERY_PENDING, /* the broker lacks outputs, or a later attempt here may need the copy */
    DELIVERY_DONE,
    DELIVERY_DONE_COPY_KEPT
};

static enum delivery send_outputs(struct stage *stage, bool is_retry, int64_t *keep_us)
{
    struct sending sending = {stage};
    const struct transfer *transfer = &sending.transfer;

    start_packer(&sending);
    if (connect_for(&sending, stage->request->id, NULL, is_retry ? RETRY_TIMEOUT_US : NEVER_US)) {
        if (is_retry)
            check_broker(&sending);
        send_missing(&sending);
    }

    /*
     * The broker refuses the outputs of an attempt that never ran, which also ends the delivery. If
     * the job will run again, its copy is kept for a later attempt on this node.
     */
    bool is_done = sending.is_whole ? !transfer->grant->job_goes_on || !stage->request->copy.len
                                    : transfer->refused && !transfer->connection.rejected;

    *keep_us = transfer->grant ? transfer->grant->keep_s * SECOND_US : 0;
    stage->has_delivered = sending.is_whole;
    sending_free(&sending);
    return !is_done                                               ? DELIVERY_PENDING
           : sending.is_whole && sending.copy_is_kept && *keep_us ? DELIVERY_DONE_COPY_KEPT
                                                                  : DELIVERY_DONE;
}

void stage_out(struct stage *stage)
{
    int64_t keep_us = 0;
    enum delivery delivery = stage->request->n_fetch + stage->request->n_logs
                                 ? send_outputs(stage, false, &keep_us)
                                 : DELIVERY_DONE;
    struct stage earlier;

    /* The earlier attempt's copy is not needed, since this attempt began with its outputs. */
    if (stage->has_delivered && stage_find_earlier(stage, false, &earlier)) {
        stage_discard(&earlier, KEPT_FOLDER);
        arena_free(&earlier.arena);
    }
    if (delivery == DELIVERY_PENDING)
        copy_keep(stage, STAGES_FOLDER, KEPT_FOLDER, MAX(keep_us, KEEP_US));
    else if (delivery == DELIVERY_DONE_COPY_KEPT)
        copy_keep_delivered(stage, STAGES_FOLDER, keep_us);
    else
        stage_discard(stage, STAGES_FOLDER);
}

void stage_retry(struct stage *stage)
{
    int64_t keep_us;
    enum delivery delivery = send_outputs(stage, true, &keep_us);

    if (delivery == DELIVERY_DONE_COPY_KEPT)
        copy_keep_delivered(stage, KEPT_FOLDER, keep_us);
    else if (delivery == DELIVERY_DONE)
        stage_discard(stage, KEPT_FOLDER);
}

/*
 * Whether the request comes from the key that signed the job, or from a later key of its user. That
 * must also have the job's key, which only an operator of the user's site can have passed on. The
 * broker can make certificates for local login, so one of those cannot stand for an invited user.
 */
static bool is_from_user(struct stage *stage, const PathsRequest *paths_request)
{
    struct identity signer, asker;
    struct error error;

    return blob_equal(stage->request->user_key, paths_request->user_key) ||
           (job_key_of(stage) &&
            certificate_read(&stage->arena, stage->request->user, &signer, &error) &&
            certificate_verify(&stage->arena, paths_request->user, &asker, &error) &&
            identity_is_person(&asker) && blob_equal(asker.holder->key, paths_request->user_key) &&
            blob_equal(asker.site->key, signer.site->key) &&
            strcmp(asker.holder->name, signer.holder->name) == 0 &&
            (!asker.is_local || signer.is_local));
}

/*
 * Finds the copy of the requester's job, and locks it against eviction until this process ends. The
 * stage's request then names the paths that were asked for.
 */
static bool find_copy(struct stage *stage, const PathsRequest *paths_request)
{
    /* A request moves through the folders in this order, so a concurrent move cannot hide it. */
    static const char *const folders[] = {STAGES_FOLDER, KEPT_FOLDER, DELIVERED_FOLDER};
    struct patterns paths;
    struct error error;
    size_t at = 0;

    while (at < ARRAY_LEN(folders) &&
           !stage_read_request(stage, stage_request_path(stage, folders[at]).text, &error))
        at++;
    if (at == ARRAY_LEN(folders)) {
        stage->request = NULL;
        return false;
    }
    if (!is_from_user(stage, paths_request))
        die("job %" PRIu64 ": refused to give its files to a key that did not sign the job",
            paths_request->job_id);
    if (!paths_request_read(&stage->arena, paths_request, stage->request->job_key, &paths))
        die("job %" PRIu64
            ": refused a request for files that is malformed, or lacks the job's key",
            paths_request->job_id);

    ARENA_NEW(&stage->arena, StageRequest, request, *stage->request);

    request->fetch = (blob *)paths.all;
    request->n_fetch = paths.count;
    request->n_logs = 0;
    stage->request = request;
    copy_lock(stage, LOCK_SH);
    return path_exists(blob_text(&stage->arena, request->copy));
}

void stage_send_paths(struct stage *stage, const SendPaths *asked)
{
    struct sending sending = {
        stage, .paths_request =
                   codec_unpack(&stage->arena, &paths_request__descriptor, asked->request->body)};
    bool is_there = find_copy(stage, sending.paths_request);

    if (is_there)
        start_packer(&sending);
    if (connect_for(&sending, asked->id, asked->request, RETRY_TIMEOUT_US)) {
        check_broker(&sending);
        if (is_there)
            send_missing(&sending);
        else if (!sending.is_whole)
            commit_note(&sending,
                        arena_printf(&stage->arena,
                                     "node %s no longer has the job's copy; the oldest copies go "
                                     "when a node needs the room",
                                     sending.worker.identity.holder->name));
    }
    sending_free(&sending);
}
