/*
 * Reads a rules file into the core's rules and the broker's own settings. The folder also writes
 * rules as a file again (listing.h), compares them (changes.h), and checks a file that a site's
 * operator has sent (site_file.h).
 *
 * This folder may use the core's public headers, proto and base.
 */
#pragma once

#include "base/error.h"
#include "broker/config/naming.h"
#include "broker/core/query.h"

struct config {
    struct rules rules;
    int64_t heartbeat_us;
    uint32_t keep_s;       /* how long finished jobs are kept; 0 means for ever */
    uint32_t keep_files_s; /* how long sent files and outputs are kept */
    uint64_t send_quota_mib;
    uint32_t grant_s; /* how long a client's access token for a replica is valid */
    const char *hook; /* a shell command, or NULL */

    const char *text; /* the file that this was read from, or NULL */
    struct naming naming;
    uint32_t given_keys; /* a bit for each key of [grid] that the file has, by its row in keys.c */
};

struct config_source {
    const char *name; /* stands for the text in an error */
    const char *text;
    struct naming naming;
    size_t most_sections; /* how many groups, and how many users, there may be; 0 for any number */
};

struct config config_default(void);
/* On success, the caller frees `config->rules`. On failure, the error names the line. */
bool config_parse(struct config_source source, struct config *config, struct error *error);
/* Like config_parse, for a file. A NULL path gives the defaults. */
bool config_load_for(const char *path, struct naming naming, struct config *config,
                     struct error *error);
/* Like config_load_for, for a first site whose name is not known. */
bool config_load(const char *path, struct config *config, struct error *error);
