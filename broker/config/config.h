/* The broker's configuration file. */
#pragma once

#include "base/error.h"
#include "broker/core/model/rules.h"

struct config {
    struct rules rules;
    int64_t heartbeat_us;
    uint32_t keep_s; /* of finished jobs; 0 for ever */
    uint32_t keep_files_s;
    uint64_t send_quota_mib;
    uint32_t grant_s;
    const char *hook; /* a shell command, or NULL */
};

/* A NULL path gives the defaults. An error names the line; otherwise free the rules. */
bool config_load(const char *path, struct config *config, struct error *error);
