#include "tools/slurm/names.h"

#include <string.h>

#include "base/lists.h"
#include "base/os/process.h"
#include "proto/model/names.h"

const char *names_grid_user(struct client *client, struct arena *arena, const char *typed)
{
    const char *login = getenv("USER");

    return strcmp(typed, account_name()) == 0 || (login && strcmp(typed, login) == 0)
               ? client_own_name(client, arena)
               : typed;
}

bool names_include_node(const char *list, const char *node)
{
    return node_list_has(list, node) || node_list_has(list, name_split(node).name);
}
