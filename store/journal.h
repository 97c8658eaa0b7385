/*
 * A redo log in front of a store: a small commit costs one block and one sync, where LMDB's costs
 * several pages and two. Each block is one commit, and names the generation of the store that it
 * builds on. A real commit starts a new generation, which leaves every block stale.
 */
#pragma once

#include "base/error.h"
#include "proto/codec.h"

struct journal {
    int fd;
    char *path;
    uint64_t generation;
    size_t used_blocks;
    struct buffer changes; /* since the last commit */
};

/* `value` is NULL for a deletion. */
typedef void journal_visitor(void *context, int table, blob key, const blob *value);

/* Hands over every change that was committed in this generation. Close the journal either way. */
bool journal_open(struct journal *journal, const char *folder, uint64_t generation,
                  journal_visitor *redo, void *context, struct error *error);
void journal_close(struct journal *journal);
void journal_note(struct journal *journal, int table, blob key, const blob *value);
/* Makes the noted changes durable. False if they do not fit, and so need a real commit. */
bool journal_commit(struct journal *journal);
void journal_restart(struct journal *journal, uint64_t generation);
