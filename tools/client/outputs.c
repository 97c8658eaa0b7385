#include "tools/client/outputs.h"

#include <fcntl.h>
#include <inttypes.h>
#include <poll.h>
#include <string.h>

#include "base/clock.h"
#include "base/log.h"
#include "base/names.h"
#include "base/text.h"
#include "base/units.h"
#include "proto/files/download.h"
#include "proto/job_request.h"
#include "proto/job_spec.h"
#include "proto/merkle.h"
#include "tools/client/progress.h"

#define MENTION_AFTER_US (3 * SECOND_US)
#define ABSENT_NODE_PATIENCE_US (120 * SECOND_US)
#define IDLE_NODE_PATIENCE_US (5 * SECOND_US)
enum {
    FIRST_PAUSE_MS = 5,
    LONGEST_PAUSE_MS = 500
};

struct fetch {
    struct client *client;
    struct fetching *out;
    struct transfer transfer;
    struct arena arena;
    const JobInfo *job;
    const EarlierAttempt *attempt;
    struct patterns allowed;
    struct error *error;
};

/* Neither the node nor the broker may choose which of the user's files are replaced. */
static bool find_allowed(struct fetch *fetch)
{
    const struct member *self = &fetch->client->member;
    const Assignment *proof = fetch->transfer.grant->job;
    const JobRequest *request =
        proof && proof->request
            ? request_unpack(&fetch->arena, proof->request, self->membership->grid->broker_key,
                             proof->context, true, fetch->error)
            : NULL;
    const JobSpec *spec = request && merkle_holds(request->spec_root, request->spec_count,
                                                  request->spec_count > 1 ? proof->position : 0,
                                                  proof->spec, proof->proof)
                              ? spec_unpack(&fetch->arena, proof->spec, fetch->error)
                              : NULL;
    static const blob everything = {1, (uint8_t *)"."};

    if (!spec || !signed_holds(proof->request, self->keys.public, PURPOSE_REQUEST)) {
        fetch->allowed = (struct patterns){&everything, 1};
        return fetch->out->folder_was_named ||
               FAIL(fetch->error,
                    "job %" PRIu64 " does not carry your present key's signature, so what it asked "
                    "for cannot be told; give --into a new folder",
                    fetch->job->id);
    }

    struct name_parts node = name_split(fetch->attempt->node);
    struct job_names names = {fetch->out->job_id, proof->position, self->identity.holder->name,
                              text_is_name(node.name) ? node.name : "node",
                              request->spec_count > 1};
    blob *allowed = ARENA_ARRAY(&fetch->arena, blob, spec->n_fetch + STREAM_COUNT);

    fetch->allowed.all = allowed;
    for (size_t i = 0; i < spec->n_fetch; i++)
        allowed[fetch->allowed.count++] = spec->fetch[i];
    for (int stream = 0; stream < STREAM_COUNT; stream++) {
        const char *path =
            path_of_output(&fetch->arena, spec_output_path(&fetch->arena, spec, stream, &names));

        if (path)
            allowed[fetch->allowed.count++] = blob_of_text(path);
    }
    return true;
}

/* For a job whose node brings nothing. */
static bool explain_absence(struct fetch *fetch)
{
    const JobRecord *record = fetch->job->record;
    uint64_t id = fetch->job->id;

    if (!job_state_is_final(record->state))
        return FAIL(fetch->error,
                    "job %" PRIu64 " has not ended; 'gpool wait %" PRIu64 "' waits for that", id,
                    id);
    if (!record->exited)
        return FAIL(fetch->error, "job %" PRIu64 " left nothing to fetch: it ended as %s, %s", id,
                    job_state_name(record->state), record->reason);
    fetch->out->is_in_place = true;
    return true;
}

/* How long the node is worth waiting for, as it is now. */
static int64_t patience_for_node(struct fetch *fetch)
{
    struct arena arena = {0};
    struct error error;
    const Message *reply = client_ask(fetch->client, &arena, EMPTY_MESSAGE(LIST_NODES, list_nodes),
                                      MESSAGE__BODY_NODES, &error);
    int64_t patience_us = ABSENT_NODE_PATIENCE_US;

    for (size_t i = 0; reply && i < reply->nodes->n_nodes; i++) {
        const NodeInfo *node = reply->nodes->nodes[i];

        if (node->reachable && strcmp(node->name, fetch->attempt->node) == 0)
            patience_us = node->is_sending ? NEVER_US : IDLE_NODE_PATIENCE_US;
    }
    arena_free(&arena);
    return patience_us;
}

struct vigil {
    int64_t look_us, since_us, patience_us;
};

static bool keep_waiting(struct fetch *fetch, struct vigil *vigil)
{
    const char *node = fetch->attempt->node;
    bool was_absent = strcmp(node, fetch->out->absent_node) == 0;
    int64_t now_us = clock_steady_us();

    if (now_us < vigil->look_us && !was_absent)
        return true;

    int64_t patience_us = patience_for_node(fetch);

    if (!vigil->patience_us && !was_absent)
        log_line("waiting for node %s to bring the files of job %" PRIu64, node, fetch->job->id);
    *vigil =
        (struct vigil){now_us + MENTION_AFTER_US,
                       patience_us == vigil->patience_us ? vigil->since_us : now_us, patience_us};
    *fetch->out->absent_node = '\0';
    if (now_us - vigil->since_us < patience_us &&
        !(was_absent && patience_us == ABSENT_NODE_PATIENCE_US))
        return true;
    if (patience_us == IDLE_NODE_PATIENCE_US)
        return FAIL(fetch->error,
                    "the broker lacks the files of job %" PRIu64 ", and node %s is bringing none; "
                    "they have expired, or were lost with the broker's disk",
                    fetch->job->id, node);
    snprintf(fetch->out->absent_node, sizeof(fetch->out->absent_node), "%s", node);
    return FAIL(fetch->error,
                "node %s is unreachable, and still has the files of job %" PRIu64
                "; fetch them when it is back",
                node, fetch->job->id);
}

static struct transfer_reply look(struct fetch *fetch)
{
    return transfer_ask(&fetch->transfer, TRANSFER_LOOK, NULL, (blob){0}, fetch->error);
}

static const Parcel *await_parcel(struct fetch *fetch)
{
    struct vigil vigil = {clock_steady_us() + MENTION_AFTER_US};
    struct transfer_reply reply;

    for (int ms = FIRST_PAUSE_MS;
         (reply = look(fetch)).code == TRANSFER_MISSING && keep_waiting(fetch, &vigil);
         ms = MIN(ms + ms / 2, LONGEST_PAUSE_MS))
        poll(NULL, 0, ms);
    if (reply.code != TRANSFER_DONE)
        return NULL;

    const Parcel *parcel = codec_unpack(&fetch->arena, &parcel__descriptor, reply.body);

    return (parcel || FAIL(fetch->error, "the list of the job's files is malformed")) &&
                   parcel_validate(parcel, fetch->error)
               ? parcel
               : NULL;
}

static bool bring(struct fetch *fetch, const Parcel *parcel, int folder_fd)
{
    struct path path = path_format("%s/.gpool-fetch-%" PRIu64, fetch->out->folder, fetch->job->id);
    struct progress progress = progress_start("fetching", parcel->bytes);
    struct unpacking unpacking = {folder_fd, &fetch->allowed};
    struct shelf shelf = {0};

    if (!shelf_open(&shelf, path.text, fetch->error))
        return false;

    struct download_place place = {&shelf, .consumes = disk_space_at(path.text).free_bytes / 2 <
                                                       parcel->bytes};
    struct download *download = download_start(&fetch->transfer, place, parcel);

    fetch->transfer.progress = progress_show;
    fetch->transfer.progress_context = &progress;

    bool is_filled = download_fill(download, NULL, fetch->error),
         brought = is_filled && archive_unpack(&unpacking, download_source(download), fetch->error);

    fetch->transfer.progress_context = NULL;
    progress_clear(&progress);
    download_free(download);
    close(shelf.fd);
    if (is_filled)
        shelf_remove(path.text);
    else
        rmdir(path.text);
    if (brought)
        transfer_ask(&fetch->transfer, TRANSFER_FETCHED, NULL, (blob){0}, fetch->error);
    fetch->out->is_partial |= parcel->is_partial;
    fetch->out->files += unpacking.files;
    fetch->out->bytes += unpacking.bytes;
    return brought || FAIL(fetch->error, "cannot fetch from job %" PRIu64 ": %s%s", fetch->job->id,
                           fetch->error->text, is_filled ? "; --into names another folder" : "");
}

static bool fetch_granted(struct fetch *fetch)
{
    const char *folder = fetch->out->folder;

    fetch->job = fetch->transfer.grant->info;
    fetch->attempt = fetch->transfer.grant->attempt;
    if (!job_info_is_whole(fetch->job) || !fetch->attempt || !fetch->attempt->record)
        return FAIL(fetch->error, "the broker's reply is not understood; upgrade gpool");
    /* A node that was given up may have come back with some. */
    if (!fetch->attempt->record->has_outputs && look(fetch).code != TRANSFER_DONE)
        return explain_absence(fetch);
    if (fetch->attempt->record->state != fetch->job->record->state ||
        fetch->attempt->record->serial != fetch->job->record->serial)
        log_line("these are the files that attempt %u of job %" PRIu64 " left",
                 fetch->attempt->record->attempts, fetch->job->id);

    const Parcel *parcel = find_allowed(fetch) ? await_parcel(fetch) : NULL;

    if (!parcel || (!parcel->index.len &&
                    !FAIL(fetch->error, "the files of job %" PRIu64 " could not be brought: %s",
                          fetch->job->id, parcel->note)))
        return false;
    if (*parcel->note)
        log_line("warning: job %" PRIu64 ": %s", fetch->job->id, parcel->note);

    int fd = folders_make_above(path_format("%s/", folder).text, ACCESSPERMS)
                 ? open(folder, O_PATH | O_DIRECTORY | O_CLOEXEC)
                 : -1;
    bool brought =
        (fd >= 0 || FAIL(fetch->error, "cannot write in %s: %s", folder, strerror(errno))) &&
        (parcel->bytes <= disk_space_at(folder).free_bytes ||
         FAIL(fetch->error, "the files have %s, and %s has less room; --into names another folder",
              format_bytes(parcel->bytes).text, folder)) &&
        bring(fetch, parcel, fd);

    close_once(&fd);
    return brought;
}

bool outputs_fetch(struct client *client, struct fetching *fetching, struct error *error)
{
    struct fetch fetch = {client, fetching, .error = error};
    FilesQuery query = FILES_QUERY__INIT;
    JobRef ref = JOB_REF__INIT;

    ref.id = fetching->job_id;
    query.job = &ref;
    query.outputs = true;
    if (!client_has_own_key(client, "fetch files", error))
        return false;
    transfer_init(&fetch.transfer, &client->member, query, CLIENT_PATIENCE_US);

    bool fetched = transfer_connect(&fetch.transfer, error) && fetch_granted(&fetch);

    transfer_free(&fetch.transfer);
    arena_free(&fetch.arena);
    return fetched;
}
