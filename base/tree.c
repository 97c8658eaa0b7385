#include "base/tree.h"

static uint32_t size_of(const struct tree_node *node)
{
    return node ? node->size : 0;
}

static uint32_t scramble(uint32_t x)
{
    x = (x ^ x >> 16) * 0x85ebca6bU;
    x = (x ^ x >> 13) * 0xc2b2ae35U;
    return x ^ x >> 16;
}

static void replace(struct tree *tree, const struct tree_node *old, struct tree_node *replacement)
{
    if (old->parent)
        old->parent->child[old->parent->child[1] == old] = replacement;
    else
        tree->root = replacement;
    if (replacement)
        replacement->parent = old->parent;
}

static void rotate_up(struct tree *tree, struct tree_node *node)
{
    struct tree_node *parent = node->parent;
    int side = parent->child[1] == node;
    struct tree_node *inner = node->child[!side];

    replace(tree, parent, node);
    parent->child[side] = inner;
    if (inner)
        inner->parent = parent;
    node->child[!side] = parent;
    parent->parent = node;
    node->size = parent->size;
    parent->size = size_of(parent->child[0]) + size_of(parent->child[1]) + 1;
}

void tree_insert(struct tree *tree, struct tree_node *node, tree_order *order)
{
    struct tree_node **place = &tree->root, *parent = NULL;

    while (*place) {
        parent = *place;
        parent->size++;
        place = &parent->child[order(node, parent) >= 0];
    }
    *node =
        (struct tree_node){.parent = parent, .size = 1, .priority = scramble(++tree->insertions)};
    *place = node;
    while (node->parent && node->parent->priority < node->priority)
        rotate_up(tree, node);
}

void tree_remove(struct tree *tree, struct tree_node *node)
{
    if (!node->size)
        return;
    while (node->child[0] && node->child[1])
        rotate_up(tree, node->child[node->child[1]->priority > node->child[0]->priority]);
    replace(tree, node, node->child[0] ? node->child[0] : node->child[1]);
    for (struct tree_node *above = node->parent; above; above = above->parent)
        above->size--;
    *node = (struct tree_node){0};
}

static struct tree_node *leftmost(struct tree_node *node)
{
    while (node && node->child[0])
        node = node->child[0];
    return node;
}

struct tree_node *tree_first(const struct tree *tree)
{
    return leftmost(tree->root);
}

struct tree_node *tree_next(const struct tree_node *node)
{
    if (node->child[1])
        return leftmost(node->child[1]);
    while (node->parent && node->parent->child[1] == node)
        node = node->parent;
    return node->parent;
}

struct tree_node *tree_previous(const struct tree_node *node)
{
    struct tree_node *below = node->child[0];

    while (below && below->child[1])
        below = below->child[1];
    while (!below && node->parent && node->parent->child[0] == node)
        node = node->parent;
    return below ? below : node->parent;
}

struct tree_node *tree_seek(const struct tree *tree, const struct tree_node *probe,
                            tree_order *order)
{
    struct tree_node *found = NULL;

    for (struct tree_node *node = tree->root; node;) {
        bool before = order(node, probe) < 0;

        if (!before)
            found = node;
        node = node->child[before];
    }
    return found;
}

uint32_t tree_rank(const struct tree_node *node)
{
    uint32_t rank = size_of(node->child[0]);

    for (; node->parent; node = node->parent)
        if (node->parent->child[1] == node)
            rank += node->parent->size - node->size;
    return rank;
}

uint32_t tree_size(const struct tree *tree)
{
    return size_of(tree->root);
}
