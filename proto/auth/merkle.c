#include "proto/auth/merkle.h"

#include <string.h>

static struct hash hash_leaf(blob content)
{
    return hash_of("gpool leaf", content);
}

static struct hash hash_pair(const struct hash pair[2])
{
    return hash_of("gpool pair", blob_of(pair, 2 * sizeof(*pair)));
}

struct merkle_tree merkle_build(struct arena *arena, const blob *leaves, size_t leaf_count)
{
    struct merkle_tree tree = {ARENA_ARRAY(arena, struct hash, 2 * leaf_count + MERKLE_MOST_DEPTH),
                               0};

    for (size_t i = 0; i < leaf_count; i++)
        tree.nodes[tree.count++] = hash_leaf(leaves[i]);
    for (size_t width = leaf_count; width > 1; width = (width + 1) / 2) {
        const struct hash *level = tree.nodes + tree.count - width;

        for (size_t i = 0; i < width; i += 2)
            tree.nodes[tree.count++] = i + 1 < width ? hash_pair(level + i) : level[i];
    }
    return tree;
}

size_t merkle_path(size_t leaf_count, size_t leaf, size_t positions[MERKLE_MOST_DEPTH])
{
    size_t count = 0, start = 0;

    for (size_t width = leaf_count; width > 1; start += width, width = (width + 1) / 2, leaf /= 2)
        if ((leaf ^ 1) < width)
            positions[count++] = start + (leaf ^ 1);
    return count;
}

bool merkle_verify(blob root, size_t leaf_count, size_t leaf, blob content, blob proof)
{
    struct hash climbing = hash_leaf(content), pair[2];
    size_t used = 0;

    if (leaf >= leaf_count)
        return false;
    for (size_t width = leaf_count; width > 1; width = (width + 1) / 2, leaf /= 2) {
        if ((leaf ^ 1) >= width)
            continue;
        if (proof.len - used < HASH_BYTES)
            return false;
        pair[leaf & 1] = climbing;
        memcpy(pair[!(leaf & 1)].bytes, proof.data + used, HASH_BYTES);
        used += HASH_BYTES;
        climbing = hash_pair(pair);
    }
    return used == proof.len && blob_equal(root, blob_of(climbing.bytes, HASH_BYTES));
}
