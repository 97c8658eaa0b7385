/* Chooses the nodes and GPUs for a new reservation. */
#include "broker/core/fit/reservations.h"

#include <string.h>
#include <utlist.h>

#include "base/lists.h"
#include "base/parse/units.h"
#include "proto/model/names.h"

static bool overlap(const Reservation *a, const Reservation *b)
{
    return a->start_us < b->end_us && b->start_us < a->end_us;
}

/*
 * Two reservations of a whole node would keep each other's users out, so they may not overlap.
 * Maintenance may overlap anything, since it is meant to keep everyone out.
 */
static bool can_have_whole(const struct node *node, const Reservation *wanted, struct error *error)
{
    VEC_EACH (reserved, node->reservations)
        if (*wanted->users && overlap(reserved->reservation, wanted))
            return FAIL(
                error,
                "node %s is in reservation %s for some of that period; see 'gpool reservations'",
                site_spells(node->site, node->name).text, reserved->reservation->name);
    return true;
}

/* Returns how many of the group's GPUs no other reservation has during the wanted period. */
static int64_t unreserved_gpus(const struct gpu_group *group, const Reservation *wanted)
{
    int64_t gpus = whole_gpus(group->milligpus);

    VEC_EACH (reserved, group->node->reservations)
        if (overlap(reserved->reservation, wanted))
            gpus -= reserved_node_gpus_in(reserved->part, group);
    return MAX(gpus, 0);
}

/* Returns how many of those are sure to be unused at its start, or -1 if the node is closed. */
static int64_t surely_free_gpus(const struct gpu_group *group, const Reservation *wanted)
{
    int64_t gpus = unreserved_gpus(group, wanted) - whole_gpus(group->foreign_milligpus);
    const struct allocation *allocation;

    DL_FOREACH (group->node->allocations, allocation)
        if (allocation->run->limit_us > wanted->start_us)
            gpus -= whole_gpus(allocation_amount_in(allocation, group).milligpus);
    return group->node->open ? gpus : -1;
}

static void add_part(struct arena *arena, Reservation *reservation, const struct gpu_group *group,
                     int64_t gpus)
{
    ARENA_NEW(arena, ReservedNode, part, RESERVED_NODE__INIT);

    part->node_id = group->node->id;
    part->name = arena_strdup(arena, group->node->name);
    part->gpus = (uint32_t)gpus;
    part->gpu_model = arena_strdup(arena, group->gpu_type->model.words);
    reservation->nodes[reservation->n_nodes++] = part;
}

struct node_choice {
    const struct gpu_group *group;
    int64_t surely_free;
};

static int emptiest_first(const void *a, const void *b)
{
    const struct node_choice *x = a, *y = b;

    return x->surely_free != y->surely_free ? COMPARE(y->surely_free, x->surely_free)
                                            : COMPARE(x->group->node->id, y->group->node->id);
}

static bool is_among(const struct node *node, const char *site, const char *list)
{
    return strcmp(node->site->name, site) == 0 && !node->record->revoked &&
           (!*list || node_list_has_at(list, node->name, site, true));
}

bool reservations_plan(const struct core *core, struct arena *arena, const char *site,
                       const ReservationRequest *request, Reservation *reservation,
                       struct error *error)
{
    VEC(struct node_choice) choices = {0};
    int64_t lacking = request->gpus;
    bool is_clear = true;

    TREE_EACH (node, &core->cluster.nodes, struct node, in_cluster)
        for (const struct gpu_group *group = node->groups;
             group < node->groups + (request->gpus ? node->gpu_group_count : 1); group++)
            if (is_among(node, site, request->nodes) &&
                gpu_model_matches(request->gpu_model, group->gpu_type->model.words))
                VEC_PUSH(choices,
                         (struct node_choice){
                             group, request->gpus ? surely_free_gpus(group, reservation) : 0});
    if (choices.len)
        qsort(choices.items, choices.len, sizeof(*choices.items), emptiest_first);
    reservation->nodes = ARENA_ARRAY(arena, ReservedNode *, choices.len);
    reservation->n_nodes = 0;
    VEC_EACH (each, choices) {
        int64_t taken = MIN(lacking, unreserved_gpus(each->group, reservation));

        if (taken || !request->gpus)
            add_part(arena, reservation, each->group, taken);
        lacking -= taken;
        is_clear =
            is_clear && (request->gpus || can_have_whole(each->group->node, reservation, error));
    }
    VEC_FREE(choices);
    if (!is_clear)
        return false;
    if (lacking)
        return FAIL(error,
                    "only %u such GPU%s can be had in that period; see 'gpool gpus' and 'gpool "
                    "reservations'",
                    request->gpus - (uint32_t)lacking, plural(request->gpus - (uint64_t)lacking));
    return reservation->n_nodes ||
           FAIL(error, "no node matches '%s' at site %s; see 'gpool nodes'", request->nodes, site);
}
