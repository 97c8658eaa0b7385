#include "tools/files/fetch.h"

#include <fcntl.h>
#include <inttypes.h>
#include <string.h>

#include "base/log.h"
#include "base/parse/units.h"
#include "proto/files/download.h"
#include "proto/files/paths_request.h"
#include "proto/model/job_spec.h"
#include "tools/client/system_tools.h"
#include "tools/files/output_source.h"
#include "tools/files/output_wait.h"
#include "tools/print/progress.h"

struct job_fetch {
    struct fetch_session *all;
    struct job_outputs *out;
    JobRef ref;
    struct transfer transfer;
    struct arena arena;
    struct output_source source;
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
    out->is_empty = manifest->bytes <= ARCHIVE_HEADER_BYTES;
    if (out->is_empty)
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

/* Waits for the outputs, or for the answer to `request` unless that is NULL, and checks them. */
static const FileManifest *await_manifest(struct job_fetch *fetch, struct transfer *transfer,
                                          const PathsRequest *request)
{
    const FileManifest *manifest =
        output_wait_for_manifest(fetch->all, transfer, request ? request->nonce : 0, fetch->error);

    return manifest ? output_source_check(&fetch->source, manifest,
                                          request ? request->paths_hash : (blob){0}, fetch->error)
                    : NULL;
}

/* Asks the node to upload the wanted paths. `*was_there` says whether it had any files to give. */
static bool take_from_node(struct job_fetch *fetch, bool *was_there)
{
    struct fetch_session *all = fetch->all;
    const struct member *user = &all->client->member;
    PathsRequest request =
        paths_request_make(&fetch->arena, user, fetch->out->id, fetch->source.job.key, all->paths);
    struct transfer transfer;

    fetch->out->request = paths_request_sign(all->arena, user, &request);
    start_transfer(&transfer, all->client, &fetch->ref, fetch->out->request, CLIENT_PATIENCE_US);

    const FileManifest *manifest =
        transfer_connect(&transfer, fetch->error) && grant_is_whole(transfer.grant, fetch->error)
            ? await_manifest(fetch, &transfer, &request)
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
        (!is_at_broker ||
         !output_node_is_absent(fetch->all->client, fetch->source.grant->attempt->node))) {
        bool taken = take_from_node(fetch, &was_there);

        if (was_there || !is_at_broker)
            return taken;
    }
    fetch->out->is_an_extract = true;
    return take_manifest(fetch, &fetch->transfer, manifest, fetch->allowed);
}

static bool fetch_granted(struct job_fetch *fetch)
{
    const FilesGrant *grant = fetch->transfer.grant;
    struct output_source *source = &fetch->source;
    struct job_outputs *out = fetch->out;
    struct fetch_session *all = fetch->all;

    if (!output_source_open(source, &fetch->arena, all, grant, &fetch->ref, fetch->error))
        return false;
    fetch->allowed = output_source_allowed(source, all->arena);
    out->wanted = all->paths.count || !source->job.spec
                      ? all->paths
                      : (struct patterns){fetch->allowed.all, source->job.spec->n_fetch};
    out->written = "";
    out->label = output_source_label(source, all->arena);
    /*
     * Ask even if no outputs are recorded: a node that was declared lost may have come back with
     * some.
     */
    if (!grant->attempt->record->has_outputs &&
        transfer_ask(&fetch->transfer, TRANSFER_DESCRIBE, NULL, (blob){0}, fetch->error).code !=
            TRANSFER_DONE) {
        out->in_place = output_source_directory(source, all->arena, fetch->error);
        out->started_us = grant->info->record->started_us - all->client->clock_offset_us;
        return out->in_place;
    }
    output_source_mention_attempt(source);

    const FileManifest *manifest = await_manifest(fetch, &fetch->transfer, NULL);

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
        if (!job->is_placed || !(job->list.source || job->is_empty) || job->is_an_extract)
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
