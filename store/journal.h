/*
 * A redo log in front of a store. A small commit here costs a few blocks and one sync, where an
 * LMDB commit costs many pages and two syncs.
 *
 * Each block records the generation of the LMDB file that it builds on. A checkpoint writes the
 * changes to that file and starts a new generation, which makes every block stale.
 */
#pragma once

#include "base/error.h"
#include "proto/model/codec.h"

struct journal {
    int fd;
    char *path;
    uint64_t generation;
    size_t used_blocks;
    struct buffer changes; /* noted since the last commit */
    bool overflows;        /* the changes are too large for the journal, so no more are noted */
};

/* `value` is NULL for a deletion. */
typedef void journal_visitor(void *context, int table, blob key, const blob *value);

void journal_init(struct journal *journal, const char *folder);
void journal_close(struct journal *journal);
/*
 * Passes every change that was committed in this generation to `redo`. Returns false if damage may
 * have lost some.
 */
bool journal_redo(struct journal *journal, uint64_t generation, journal_visitor *redo,
                  void *context);
/* Creates the file if necessary, and opens it for writing. */
bool journal_prepare(struct journal *journal, struct error *error);
void journal_note(struct journal *journal, int table, blob key, const blob *value);
/*
 * Makes the noted changes durable. Returns false if they do not fit and need a checkpoint instead.
 */
bool journal_commit(struct journal *journal);
/* Empties the journal after a checkpoint, and continues under this generation. */
void journal_restart(struct journal *journal, uint64_t generation);
