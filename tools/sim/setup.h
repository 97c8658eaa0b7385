/* The options that `trace` and `compare` share, and what they load. */
#pragma once

#include "base/parse/flags.h"
#include "broker/config/config.h"
#include "tools/sim/layout.h"

enum {
    SETUP_CLUSTER,
    SETUP_CONFIG,
    SETUP_THROUGHPUTS,
    SETUP_RAN_ON,
    SETUP_DATES,
    SETUP_ONE_BATCH,
    SETUP_JSON,
    SETUP_FLAG_COUNT
};

#define SETUP_FLAGS                                                                                \
    [SETUP_CLUSTER] = {"cluster", 0, "FILE", "the sites and nodes"},                               \
    [SETUP_CONFIG] = {"config", 0, "FILE", "the queue's and the first site's rules"},              \
    [SETUP_THROUGHPUTS] = {"throughputs", 0, "FILE",                                               \
                           "a Gavel trace's throughputs (gavel-throughputs.tsv beside it)"},       \
    [SETUP_RAN_ON] = {"ran-on", 0, "MODEL",                                                        \
                      "the GPU model that FILE's run times are for (the first node's)"},           \
    [SETUP_DATES] = {"dates", 0, "ORDER", "dmy or mdy, where the file does not show which"},       \
    [SETUP_ONE_BATCH] = {"one-batch", 0, NULL,                                                     \
                         "each user submits all their jobs at the start, as a batch"},             \
    [SETUP_JSON] = {"json", 0, NULL, "print JSON"}

struct setup {
    struct trace trace;
    struct layout layout;
    struct config config;
};

/* Loads the trace, cluster and rules. Exits on wrong usage. Call setup_free even if this fails. */
bool setup_load(struct setup *setup, const struct usage *usage, const char **values,
                const char *path, struct error *error);
/* Reads a rules file as that of the cluster's first site. */
bool setup_load_config(const struct setup *setup, const char *path, struct config *config,
                       struct error *error);
void setup_free(struct setup *setup);
/* Sets the policy, placement or backfill that flags[index] is named after. Exits on wrong usage. */
void setup_change_rule(struct rules *rules, const struct usage *usage, int index,
                       const char *value);
