#include "tools/files/output_wait.h"

#include <inttypes.h>
#include <poll.h>
#include <string.h>

#include "base/log.h"
#include "proto/model/job_spec.h"

#define MENTION_AFTER_US (3 * SECOND_US)
#define ASK_AGAIN_US SECOND_US
#define ABSENT_NODE_PATIENCE_US (120 * SECOND_US)
#define IDLE_NODE_PATIENCE_US (5 * SECOND_US)
enum {
    FIRST_PAUSE_MS = 5,
    LONGEST_PAUSE_MS = 500
};

/*
 * How long to wait for the node: without limit while it is uploading, briefly if it is connected
 * but idle, and longer if it is unreachable.
 */
static int64_t patience_for_node(struct client *client, const char *name)
{
    struct arena arena = {0};
    struct error error;
    const Message *reply = client_ask(client, &arena, EMPTY_MESSAGE(LIST_NODES, list_nodes),
                                      MESSAGE__BODY_NODES, &error);
    int64_t patience_us = ABSENT_NODE_PATIENCE_US;

    for (size_t i = 0; reply && i < reply->nodes->n_nodes; i++) {
        const NodeInfo *node = reply->nodes->nodes[i];

        if (node->reachable && strcmp(node->name, name) == 0)
            patience_us = node->is_sending ? NEVER_US : IDLE_NODE_PATIENCE_US;
    }
    arena_free(&arena);
    return patience_us;
}

bool output_node_is_absent(struct client *client, const char *node)
{
    return patience_for_node(client, node) == ABSENT_NODE_PATIENCE_US;
}

struct node_wait {
    int64_t next_check_us, since_us, patience_us;
};

/* Checks on the node every few seconds, and fails once it has been in one state for too long. */
static bool keep_waiting(struct fetch_session *session, const FilesGrant *grant,
                         struct node_wait *wait, struct error *error)
{
    const char *node = grant->attempt->node;
    uint64_t id = grant->info->id;
    bool was_absent = strcmp(node, session->absent_node) == 0;
    int64_t now_us = clock_steady_us();

    if (now_us < wait->next_check_us && !was_absent)
        return true;

    int64_t patience_us = patience_for_node(session->client, node);

    if (!wait->patience_us && !was_absent)
        log_line("waiting for node %s to upload the files of job %" PRIu64, node, id);
    *wait =
        (struct node_wait){now_us + MENTION_AFTER_US,
                           patience_us == wait->patience_us ? wait->since_us : now_us, patience_us};
    *session->absent_node = '\0';
    if (now_us - wait->since_us < patience_us &&
        !(was_absent && patience_us == ABSENT_NODE_PATIENCE_US))
        return true;
    if (patience_us == IDLE_NODE_PATIENCE_US)
        return FAIL(error,
                    "the broker does not have the files of job %" PRIu64
                    ", and node %s is not uploading them; "
                    "they have expired, or were lost with the broker's disk",
                    id, node);
    snprintf(session->absent_node, sizeof(session->absent_node), "%s", node);
    return FAIL(error,
                "node %s is unreachable, and still has the files of job %" PRIu64
                "; fetch them when it is back",
                node, id);
}

/*
 * Whether the manifest answers this request. One from an earlier request for the same paths will do
 * if it is complete, but an earlier failure says nothing about this request.
 */
static bool is_answer(const FileManifest *manifest, const struct transfer *transfer, uint64_t nonce)
{
    return !transfer->query.paths || manifest->nonce == nonce ||
           (manifest->index.len && !manifest->is_partial);
}

const FileManifest *output_wait_for_manifest(struct fetch_session *session,
                                             struct transfer *transfer, uint64_t nonce,
                                             struct error *error)
{
    struct node_wait wait = {clock_steady_us() + MENTION_AFTER_US};
    int64_t ask_us = clock_steady_us() + ASK_AGAIN_US;

    for (int ms = FIRST_PAUSE_MS;; ms = MIN(ms + ms / 2, LONGEST_PAUSE_MS)) {
        struct transfer_reply reply =
            transfer_ask(transfer, TRANSFER_DESCRIBE, NULL, (blob){0}, error);

        if (reply.code == TRANSFER_FAILED)
            return NULL;
        if (reply.code == TRANSFER_DONE) {
            const FileManifest *manifest =
                codec_unpack(&transfer->arena, &file_manifest__descriptor, reply.body);

            if (!(manifest || FAIL(error, "the list of the job's files is malformed")) ||
                !file_manifest_validate(manifest, error))
                return NULL;
            if (is_answer(manifest, transfer, nonce))
                return manifest;
        }
        if (!keep_waiting(session, transfer->grant, &wait, error))
            return NULL;
        /* The node may have been busy or away when the broker passed the request on. */
        if (transfer->query.paths && clock_steady_us() >= ask_us) {
            transfer_send_query(transfer, error);
            ask_us = clock_steady_us() + ASK_AGAIN_US;
        }
        poll(NULL, 0, ms);
    }
}
