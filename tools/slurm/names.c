#include "tools/slurm/names.h"

#include <string.h>

#include "base/lists.h"
#include "base/os/process.h"
#include "proto/model/names.h"
#include "tools/client/local_names.h"
#include "tools/client/node_order.h"

static const NodeList no_nodes = NODE_LIST__INIT;

const char *names_grid_user(struct client *client, struct arena *arena, const char *typed)
{
    const char *login = getenv("USER");

    return strcmp(typed, account_name()) == 0 || (login && strcmp(typed, login) == 0)
               ? client_own_name(client, arena)
               : typed;
}

/* If the broker does not answer, every node counts as present, so that no other site's is taken for
 * it. */
static bool home_has_node(struct typed_nodes *typed, const char *plain)
{
    if (!typed->grid) {
        const Message *reply =
            client_ask(typed->client, typed->arena, EMPTY_MESSAGE(LIST_NODES, list_nodes),
                       MESSAGE__BODY_NODES, &(struct error){""});

        typed->grid = reply ? reply->nodes : &no_nodes;
    }

    size_t count = typed->grid->n_nodes;

    if (!count)
        return typed->grid == &no_nodes;
    if (!typed->sorted) {
        typed->sorted = arena_copy(typed->arena, typed->grid->nodes, count * sizeof(NodeInfo *));
        qsort(typed->sorted, count, sizeof(NodeInfo *), nodes_by_place);
    }

    const NodeInfo *wanted =
        &(NodeInfo){.name = (char *)plain, .site = (char *)client_home(typed->client)};

    return bsearch(&wanted, typed->sorted, count, sizeof(NodeInfo *), nodes_by_place);
}

struct typed_nodes names_typed_nodes(struct client *client, struct arena *arena, const char *list,
                                     const NodeList *grid)
{
    return (struct typed_nodes){
        client, arena, list ? local_name_of_job_node(arena, client_home(client), list) : NULL,
        grid};
}

bool names_include_node(struct typed_nodes *typed, const char *node, const char *site)
{
    if (!typed->list)
        return true;

    const char *home = client_home(typed->client);
    struct name_parts parts = name_split(node);

    return node_list_has_at(typed->list, node, site, false) ||
           (node_list_has(typed->list, parts.name) &&
            (strcmp(site, home) == 0 || !home_has_node(typed, parts.name)));
}
