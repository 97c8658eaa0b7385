#include "tools/files/fetch.h"

#include <fcntl.h>
#include <inttypes.h>
#include <sodium.h>
#include <string.h>

#include "base/log.h"
#include "base/parse/units.h"
#include "base/text.h"
#include "proto/files/download.h"
#include "proto/files/paths_request.h"
#include "proto/model/job_spec.h"
#include "tools/client/signed_job.h"
#include "tools/client/system_tools.h"
#include "tools/files/output_wait.h"
#include "tools/print/progress.h"

struct job_fetch {
    struct fetch_session *all;
    struct job_outputs *out;
    JobRef ref;
    struct transfer transfer;
    struct arena arena;
    const JobInfo *job;
    const EarlierAttempt *attempt;
    struct signed_job signed_job;
    struct patterns allowed; /* the paths that the job's outputs may contain */
    struct error *error;
};

static void start_transfer(struct transfer *transfer, const struct client *client, JobRef *ref,
                           Signed *request, int64_t patience_us)
{
    FilesQuery query = FILES_QUERY__INIT;

    query.job = ref;
    query.outputs = true;
    query.paths = request;
    transfer_init(transfer, &client->member, query, patience_us);
}

static bool grant_is_whole(const FilesGrant *grant, struct error *error)
{
    return (job_info_is_whole(grant->info) && grant->attempt && grant->attempt->record) ||
           FAIL(error, "the broker's reply is not understood; upgrade gpool");
}

/*
 * Works out from the signed spec which paths the outputs may contain. Neither the node nor the
 * broker may choose which of the user's files are replaced.
 */
static bool find_allowed(struct job_fetch *fetch)
{
    static const blob everything = {1, (uint8_t *)"."};
    struct arena *session_arena = fetch->all->arena;
    const JobSpec *spec = fetch->signed_job.spec;

    fetch->out->wanted = fetch->all->paths;
    if (!spec) {
        fetch->allowed = (struct patterns){&everything, 1};
        return fetch->all->folder_was_named || fetch->all->paths.count ||
               FAIL(fetch->error,
                    "job %" PRIu64
                    " lost its signature when the broker was restored, so gpool cannot check which "
                    "files it may write here; fetch it into a new folder with --into",
                    fetch->job->id);
    }

    struct name_parts node = name_split(fetch->attempt->node);
    struct job_names names = {fetch->out->id, fetch->signed_job.position,
                              fetch->all->client->member.identity.holder->name,
                              text_is_name(node.name) ? node.name : "node",
                              fetch->signed_job.request->spec_count > 1};
    blob *allowed = ARENA_ARRAY(session_arena, blob, spec->n_fetch + STREAM_COUNT);

    fetch->allowed.all = allowed;
    for (size_t i = 0; i < spec->n_fetch; i++)
        allowed[fetch->allowed.count++] = blob_copy(session_arena, spec->fetch[i]);
    if (!fetch->all->paths.count)
        fetch->out->wanted = fetch->allowed;
    for (int stream = 0; stream < STREAM_COUNT; stream++) {
        const char *path =
            path_of_output(session_arena, spec_output_path(&fetch->arena, spec, stream, &names));

        if (path)
            allowed[fetch->allowed.count++] = blob_of_text(path);
    }
    return true;
}

static const char *directory_of_job(struct job_fetch *fetch)
{
    const JobSpec *spec = fetch->signed_job.spec;
    const JobContext *context = fetch->signed_job.context;

    return blob_text(fetch->all->arena, spec && spec->directory.len ? spec->directory
                                        : context                   ? context->directory
                                                                    : blob_of_text("."));
}

/*
 * Handles a job that has no outputs to download. Fails unless the job ran to its end, in which case
 * it wrote its files directly in its directory.
 */
static bool handle_no_outputs(struct job_fetch *fetch)
{
    const JobRecord *record = fetch->job->record;
    uint64_t id = fetch->job->id;

    if (!job_state_is_final(record->state))
        return FAIL(fetch->error,
                    "job %" PRIu64 " has not ended; wait for it with 'gpool wait %" PRIu64 "'", id,
                    id);
    if (!record->exited)
        return FAIL(fetch->error, "job %" PRIu64 " left nothing to fetch: it ended as %s, %s", id,
                    job_state_name(record->state), record->reason);
    find_allowed(fetch);
    fetch->out->in_place = directory_of_job(fetch);
    fetch->out->started_us = record->started_us - fetch->all->client->clock_offset_us;
    return true;
}

static bool unpack_into(const char *folder, struct patterns allowed, struct archive_source source,
                        struct error *error)
{
    struct unpacking unpacking = {folders_make_above(path_format("%s/", folder).text, 0700)
                                      ? open(folder, O_PATH | O_DIRECTORY | O_CLOEXEC)
                                      : -1,
                                  &allowed};
    bool unpacked = unpacking.folder_fd >= 0
                        ? archive_unpack(&unpacking, source, error)
                        : FAIL(error, "cannot create %s: %s", folder, strerror(errno));

    close_once(&unpacking.folder_fd);
    return unpacked;
}

static bool download_into(struct job_fetch *fetch, struct transfer *transfer,
                          const FileManifest *manifest, struct patterns allowed, const char *folder)
{
    struct path path = fetch_folder_chunks(&fetch->all->work, fetch->out->id);
    struct progress progress = progress_start("fetching", manifest->bytes);
    struct chunk_store chunk_store = {0};

    if (!chunk_store_open(&chunk_store, path.text, fetch->error))
        return false;

    /* Chunks left by an interrupted fetch are reused, so their space counts as free. */
    uint64_t room_bytes =
        MIN(disk_space_at(path.text).free_bytes, INT64_MAX) +
        chunk_store_evict(&chunk_store, &(struct chunk_eviction){.most_bytes = UINT64_MAX});
    struct download *download = download_start(
        transfer,
        (struct download_place){&chunk_store, .consumes = room_bytes / 2 < manifest->bytes},
        manifest);

    transfer->progress = progress_show;
    transfer->progress_context = &progress;

    bool is_filled = (manifest->bytes <= room_bytes ||
                      FAIL(fetch->error, "the files take %s, and %s has less room than that",
                           format_bytes(manifest->bytes).text, fetch->all->work.destination)) &&
                     download_fill(download, NULL, fetch->error),
         is_unpacked =
             is_filled && unpack_into(folder, allowed, download_source(download), fetch->error);

    transfer->progress = NULL;
    transfer->progress_context = NULL;
    progress_clear(&progress);
    download_free(download);
    close(chunk_store.fd);
    /* After a failed download the chunks stay for another try, unless they have filled the disk. */
    if (is_filled || strstr(fetch->error->text, strerror(ENOSPC)) ||
        strstr(fetch->error->text, strerror(EDQUOT)))
        chunk_store_remove(path.text);
    else
        rmdir(path.text);
    return is_unpacked;
}

/*
 * Copies the wanted paths from the folder `whole` to `folder`, and removes `whole`. It packs and
 * unpacks them as the node would have, so a link whose target is not wanted arrives as a copy of
 * that target.
 */
static bool extract(struct job_fetch *fetch, const char *whole, const char *folder)
{
    struct path path = path_format("%s.archive", whole);
    struct walk walk = {fetch->all->paths, .links = LINKS_FOLLOWED_IF_STRANDED};
    FILE *archive = fopen(path.text, "w+e");
    uint64_t files;

    if (!archive)
        return FAIL(fetch->error, "cannot create %s: %s", path.text, strerror(errno));
    unlink(path.text);

    bool packed = archive_pack(walk, whole, archive_file_sink(archive), &files, fetch->error) &&
                  (fseek(archive, 0, SEEK_SET) == 0 ||
                   FAIL(fetch->error, "cannot write %s: %s", path.text, strerror(errno)));

    folder_remove(whole);

    bool extracted =
        packed && unpack_into(folder, walk.chosen, archive_file_source(archive), fetch->error);

    fclose(archive);
    return extracted;
}

/* Downloads and lists the files of a manifest. `allowed` are the paths that it may contain. */
static bool take_manifest(struct job_fetch *fetch, struct transfer *transfer,
                          const FileManifest *manifest, struct patterns allowed)
{
    struct job_outputs *out = fetch->out;
    struct fetch_session *all = fetch->all;

    if (!manifest->index.len)
        return FAIL(fetch->error, "the files of job %s could not be fetched: %s", out->label,
                    manifest->note);
    if (*manifest->note)
        log_line("warning: job %s: %s", out->label, manifest->note);
    out->is_partial = manifest->is_partial;
    out->written = arena_strdup(all->arena, manifest->written);
    out->other_files = all->paths.count ? 0 : manifest->other_files;
    if (manifest->bytes <= ARCHIVE_HEADER_BYTES)
        return true;
    if (!fetch_folder_open(&all->work, fetch->error))
        return FAIL(fetch->error, "%s; choose another folder with --into", fetch->error->text);

    struct path folder = fetch_folder_files(&all->work, out->label),
                whole = path_format("%s%s", folder.text, out->is_an_extract ? ".whole" : "");

    out->list.source = arena_strdup(all->arena, folder.text);
    if (download_into(fetch, transfer, manifest, allowed, whole.text) &&
        (!out->is_an_extract || extract(fetch, whole.text, folder.text)) &&
        output_list_read(&out->list, all->arena, all->paths.count ? all->paths : allowed,
                         fetch->error))
        return true;
    folder_remove(whole.text);
    folder_remove(folder.text);
    return FAIL(fetch->error, "cannot fetch from job %s: %s; choose another folder with --into",
                out->label, fetch->error->text);
}

/* Asks the node to upload the wanted paths. `*was_there` says whether it had any files to give. */
static bool take_from_node(struct job_fetch *fetch, bool *was_there)
{
    struct fetch_session *all = fetch->all;
    struct transfer transfer;
    uint64_t nonce;

    randombytes_buf(&nonce, sizeof(nonce));
    fetch->out->request =
        paths_request_make(all->arena, &all->client->member, fetch->out->id, all->paths, nonce);
    start_transfer(&transfer, all->client, &fetch->ref, fetch->out->request, CLIENT_PATIENCE_US);

    const FileManifest *manifest =
        transfer_connect(&transfer, fetch->error) && grant_is_whole(transfer.grant, fetch->error)
            ? output_wait_for_manifest(all, &transfer, nonce, fetch->error)
            : NULL;
    bool taken = manifest && take_manifest(fetch, &transfer, manifest, all->paths);

    *was_there = manifest && manifest->index.len;
    transfer_free(&transfer);
    return taken;
}

/* Whether the outputs at the broker contain everything that the wanted paths could match. */
static bool manifest_covers_paths(struct job_fetch *fetch, const FileManifest *manifest)
{
    for (size_t i = 0; i < fetch->all->paths.count; i++)
        if (manifest->other_files &&
            !patterns_take(fetch->allowed, blob_text(&fetch->arena, fetch->all->paths.all[i])))
            return false;
    return manifest->index.len && !manifest->is_partial;
}

/*
 * Fetches the paths that the user named. A node keeps its copy of the job's directory if that has
 * files which the broker lacks, or to save a large download, so the node is asked first. If it is
 * unreachable or has nothing, the paths are extracted from the outputs at the broker, provided that
 * those cover them.
 */
static bool take_paths(struct job_fetch *fetch, const FileManifest *manifest)
{
    bool is_at_broker = manifest_covers_paths(fetch, manifest), was_there;

    if (manifest->copy_is_kept &&
        (!is_at_broker || !output_node_is_absent(fetch->all->client, fetch->attempt->node))) {
        bool taken = take_from_node(fetch, &was_there);

        if (was_there || !is_at_broker)
            return taken;
    }
    fetch->out->is_an_extract = true;
    return take_manifest(fetch, &fetch->transfer, manifest, fetch->allowed);
}

static bool fetch_granted(struct job_fetch *fetch)
{
    const JobInfo *job = fetch->job = fetch->transfer.grant->info;
    const Assignment *proof = fetch->transfer.grant->job;

    if (proof && proof->request &&
        !signed_job_open(fetch->all->client, &fetch->arena, proof, &fetch->signed_job,
                         fetch->error))
        return false;
    fetch->attempt = fetch->transfer.grant->attempt;
    fetch->out->written = "";
    fetch->out->label =
        job->in_array ? arena_printf(fetch->all->arena, "%" PRIu64 "_%u", job->group_id, job->index)
                      : arena_printf(fetch->all->arena, "%" PRIu64, fetch->out->id);
    /*
     * Ask even if no outputs are recorded: a node that was declared lost may have come back with
     * some.
     */
    if (!fetch->attempt->record->has_outputs &&
        transfer_ask(&fetch->transfer, TRANSFER_DESCRIBE, NULL, (blob){0}, fetch->error).code !=
            TRANSFER_DONE)
        return handle_no_outputs(fetch);
    if (fetch->attempt->record->state != job->record->state ||
        fetch->attempt->record->serial != job->record->serial)
        log_line("these are the files that attempt %u of job %" PRIu64 " left",
                 fetch->attempt->record->attempts, job->id);

    const FileManifest *manifest =
        find_allowed(fetch)
            ? output_wait_for_manifest(fetch->all, &fetch->transfer, 0, fetch->error)
            : NULL;

    return manifest && (fetch->all->paths.count
                            ? take_paths(fetch, manifest)
                            : take_manifest(fetch, &fetch->transfer, manifest, fetch->allowed));
}

bool fetch_download(struct fetch_session *session, struct job_outputs *job, struct error *error)
{
    struct job_fetch fetch = {session, job, JOB_REF__INIT, .error = error};

    if (!client_has_own_key(session->client, "fetch files", error))
        return false;
    fetch.ref.id = job->id;
    start_transfer(&fetch.transfer, session->client, &fetch.ref, NULL, CLIENT_PATIENCE_US);

    bool fetched = transfer_connect(&fetch.transfer, error) &&
                   grant_is_whole(fetch.transfer.grant, error) && fetch_granted(&fetch);

    transfer_free(&fetch.transfer);
    arena_free(&fetch.arena);
    return fetched;
}

void fetch_confirm(struct fetch_session *session, const struct job_outputs *jobs, size_t count)
{
    JobRef ref = JOB_REF__INIT;
    struct transfer transfer;
    struct error error;

    start_transfer(&transfer, session->client, &ref, NULL, 0);
    for (const struct job_outputs *job = jobs; job < jobs + count; job++) {
        if (!job->is_placed || !job->list.source || job->is_an_extract)
            continue;
        ref.id = job->id;
        transfer.query.paths = job->request;
        /* A failure here is harmless: unconfirmed outputs just stay at the broker for longer. */
        if (!transfer_send_query(&transfer, &error))
            break;
        transfer_ask(&transfer, TRANSFER_FETCHED, NULL, (blob){0}, &error);
    }
    transfer_free(&transfer);
}
