/*
 * A redo log in front of a store: a small commit costs a block or a few and one sync, where LMDB's
 * costs many pages and two. Each block names the generation of the store that it builds on. A
 * checkpoint starts a new generation, which leaves every block stale.
 */
#pragma once

#include "base/error.h"
#include "proto/model/codec.h"

struct journal {
    int fd;
    char *path;
    uint64_t generation;
    size_t used_blocks;
    struct buffer changes; /* since the last commit */
    bool overflows;        /* they are too many for it, and no longer noted */
};

/* `value` is NULL for a deletion. */
typedef void journal_visitor(void *context, int table, blob key, const blob *value);

void journal_init(struct journal *journal, const char *folder);
void journal_close(struct journal *journal);
/* Hands over every change that was committed in this generation. False if some may be lost. */
bool journal_redo(struct journal *journal, uint64_t generation, journal_visitor *redo,
                  void *context);
/* Makes the file ready to be written. */
bool journal_prepare(struct journal *journal, struct error *error);
void journal_note(struct journal *journal, int table, blob key, const blob *value);
/* Makes the noted changes durable. False if they do not fit, and so need a checkpoint. */
bool journal_commit(struct journal *journal);
/* Forgets all that it holds, which a checkpoint now has. */
void journal_restart(struct journal *journal, uint64_t generation);
