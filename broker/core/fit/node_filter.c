#include "broker/core/fit/node_filter.h"

#include "broker/core/fit/lending.h"
#include "broker/core/fit/locality.h"

static bool excludes_user(const struct fit_query *query, const struct gpu_group *group)
{
    if (query->excluded_for)
        VEC_EACH (exclusion, query->excluded_for->exclusions)
            if (exclusion->node_id == group->node->id &&
                (exclusion->is_firm || !query->only_firm_exclusions))
                return true;
    return false;
}

static bool is_limited(const struct fit_query *query, const struct gpu_group *group)
{
    return query->limits
               ? fit_query_limit_on(query, request_candidate(query->request, group->gpu_type))
               : query->limit;
}

enum obstacle node_filter(const struct fit_query *query, const struct gpu_group *group)
{
    if (!request_accepts(query->request, group))
        return OBSTACLE_RULED_OUT;
    if (!amount_covers(gpu_group_total(group), request_least(query->request, group)))
        return OBSTACLE_SIZE;
    if (lending_denies_group(query, group))
        return OBSTACLE_NOT_LENT;
    if (locality_lacks_directory(query, group->node))
        return OBSTACLE_NO_DIRECTORY;
    if (locality_lacks_disk_space(query, group->node))
        return OBSTACLE_NO_DISK_SPACE;
    if (is_limited(query, group))
        return OBSTACLE_LIMIT;
    return excludes_user(query, group) ? OBSTACLE_EXCLUDED : OBSTACLE_NONE;
}

bool node_filter_denies_all(const struct fit_query *query, const struct candidate *candidate)
{
    return fit_query_limit_on(query, candidate) || lending_denies_candidate(query, candidate);
}
