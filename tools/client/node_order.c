#include "tools/client/node_order.h"

#include <string.h>

#include "base/alloc.h"
#include "proto/wire.pb-c.h"

int places_order(const char *site_a, const char *node_a, const char *site_b, const char *node_b)
{
    int order = strverscmp(site_a, site_b);

    return order ? order : strverscmp(node_a, node_b);
}

int nodes_by_place(const void *a, const void *b)
{
    const NodeInfo *x = *(NodeInfo *const *)a, *y = *(NodeInfo *const *)b;

    return places_order(x->site, x->name, y->site, y->name);
}

int gpus_by_place(const void *a, const void *b)
{
    const GpuInfo *x = *(GpuInfo *const *)a, *y = *(GpuInfo *const *)b;
    int order = places_order(x->site, x->node, y->site, y->node);

    return order ? order : COMPARE(x->gpu->index, y->gpu->index);
}
