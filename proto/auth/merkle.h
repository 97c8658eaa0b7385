/*
 * A Merkle tree over a submission's specs, so that one signature covers all of them and a worker
 * can check one without the rest. The tree is a flat list: the leaves, then each level above.
 * A level's odd last node is carried up unchanged.
 */
#pragma once

#include "proto/auth/keys.h"

enum {
    MERKLE_MOST_DEPTH = 32
};

struct merkle_tree {
    struct hash *nodes; /* the root is the last */
    size_t count;
};

struct merkle_tree merkle_build(struct arena *arena, const blob *leaves, size_t leaf_count);
/*
 * Fills in the positions in the flat list of the hashes that prove one leaf. Returns their count.
 */
size_t merkle_path(size_t leaf_count, size_t leaf, size_t positions[MERKLE_MOST_DEPTH]);
/* Returns whether `proof`, which is those hashes end to end, leads from `content` to the root. */
bool merkle_verify(blob root, size_t leaf_count, size_t leaf, blob content, blob proof);
