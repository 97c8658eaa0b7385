/* Waits until a node has brought a job's outputs to the broker, for as long as there is hope. */
#pragma once

#include "proto/files/transfer.h"
#include "tools/files/fetch.h"

/*
 * The transfer has its grant. If its query asks for paths, `nonce` is that of the request. Returns
 * NULL on failure.
 */
const FileManifest *output_wait_for_manifest(struct fetch_session *session,
                                             struct transfer *transfer, uint64_t nonce,
                                             struct error *error);
bool output_node_is_absent(struct client *client, const char *node);
