/*
 * Reads the broker's rules file into the core's rules and the broker's own settings.
 *
 * This folder may use the core's public headers, proto and base.
 */
#pragma once

#include "base/error.h"
#include "broker/core/query.h"

struct config {
    struct rules rules;
    int64_t heartbeat_us;
    uint32_t keep_s;       /* how long finished jobs are kept; 0 means for ever */
    uint32_t keep_files_s; /* how long sent files and outputs are kept */
    uint64_t send_quota_mib;
    uint32_t grant_s; /* how long a client's access token for a replica is valid */
    const char *hook; /* a shell command, or NULL */
};

/*
 * A NULL path gives the defaults. On success, the caller frees `config->rules`. On failure, the
 * error names the line.
 */
bool config_load(const char *path, struct config *config, struct error *error);
