/* Waits until a node has uploaded a job's outputs to the broker. */
#pragma once

#include "proto/files/transfer.h"
#include "tools/files/fetch.h"

/*
 * The transfer must be connected. If its query names paths, `nonce` is that of the request. Returns
 * NULL on failure, which includes a node that stays unreachable or uploads nothing.
 */
const FileManifest *output_wait_for_manifest(struct fetch_session *session,
                                             struct transfer *transfer, uint64_t nonce,
                                             struct error *error);
/* Whether the broker does not list the node as reachable. */
bool output_node_is_absent(struct client *client, const char *node);
