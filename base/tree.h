/*
 * An intrusive ordered set that also knows each member's rank: a treap with subtree sizes.
 * Every operation takes O(log n). Priorities come from a counter, so runs repeat exactly.
 * A zeroed tree is empty, and a zeroed node is in no tree.
 */
#pragma once

#include "base/alloc.h"

struct tree_node {
    struct tree_node *child[2], *parent;
    uint32_t size, priority;
};

struct tree {
    struct tree_node *root;
    uint32_t insertions;
};

typedef int tree_order(const struct tree_node *a, const struct tree_node *b);

void tree_insert(struct tree *tree, struct tree_node *node, tree_order *order);
/* Does nothing for a node that is in no tree. */
void tree_remove(struct tree *tree, struct tree_node *node);
struct tree_node *tree_first(const struct tree *tree);
struct tree_node *tree_next(const struct tree_node *node);
struct tree_node *tree_previous(const struct tree_node *node);
/* Returns the first member that does not sort before `probe`, or NULL. */
struct tree_node *tree_seek(const struct tree *tree, const struct tree_node *probe,
                            tree_order *order);
/* Returns how many members sort before `node`. */
uint32_t tree_rank(const struct tree_node *node);
uint32_t tree_size(const struct tree *tree);

static inline void *tree_owner(const struct tree_node *node, size_t offset)
{
    return node ? (char *)node - offset : NULL;
}

/* Gives the struct that contains a node, or NULL if the node is NULL. */
#define TREE_ITEM(node, type, member) ((type *)tree_owner(node, offsetof(type, member)))
/* NOLINTBEGIN(bugprone-macro-parentheses): `item` is being declared */
#define TREE_EACH(item, tree, type, member)                                                        \
    for (type *item = TREE_ITEM(tree_first(tree), type, member); item;                             \
         (item) = TREE_ITEM(tree_next(&(item)->member), type, member))
/* NOLINTEND(bugprone-macro-parentheses) */
