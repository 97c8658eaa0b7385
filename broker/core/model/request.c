#include "broker/core/model/request.h"

/*
 * The key is the two packed messages, and then the size of the first. It is stored, so keep this
 * layout.
 */
static blob key_of(struct arena *arena, const Resources *wanted, const Reach *reach)
{
    size_t first = resources__get_packed_size(wanted), both = first + reach__get_packed_size(reach);
    uint8_t *key = arena_alloc(arena, both + sizeof(uint32_t));

    resources__pack(wanted, key);
    reach__pack(reach, key + first);
    put_big_endian(key + both, first, sizeof(uint32_t));
    return blob_of(key, both + sizeof(uint32_t));
}

struct resource_request *request_get(struct request_table *requests, const Resources *wanted,
                                     const Reach *reach)
{
    static const Reach anywhere = REACH__INIT;
    struct arena arena = {0};
    blob packed = key_of(&arena, wanted, reach = reach ? reach : &anywhere);
    struct resource_request *request;

    HASH_FIND(hh, requests->table, packed.data, packed.len, request);
    if (request) {
        arena_free(&arena);
    } else {
        request = xcalloc(1, sizeof(*request));
        request->wanted = codec_clone(&arena, wanted);
        request->reach = codec_clone(&arena, reach);
        request->origin =
            *reach->origin ? sites_get(&requests->cluster->sites, reach->origin) : NULL;
        request->arena = arena;
        request->types_version = request->nodes_version = request->headroom_version = UINT64_MAX;
        request->allowed_sites = reach->n_sites ? 0 : UINT64_MAX;
        for (size_t i = 0; i < reach->n_sites; i++)
            request->allowed_sites |=
                site_bit(sites_get(&requests->cluster->sites, reach->sites[i]));
        HASH_ADD_KEYPTR(hh, requests->table, packed.data, packed.len, request);
    }
    request->references++;
    return request;
}

struct resource_request *request_get_for_new_job(struct request_table *requests, Resources wanted,
                                                 const Reach *reach)
{
    if (*wanted.qos || *wanted.account) {
        struct rule_kinds kinds = sites_rule_kinds(
            &requests->cluster->sites, reach ? reach->sites : NULL, reach ? reach->n_sites : 0);

        wanted.qos = kinds.has_qos ? wanted.qos : "";
        wanted.account = kinds.has_groups ? wanted.account : "";
    }
    return request_get(requests, &wanted, reach);
}

blob request_key(const struct resource_request *request)
{
    return blob_of(request->hh.key, request->hh.keylen);
}

struct resource_request *request_of_key(struct request_table *requests, blob key)
{
    size_t both = key.len - MIN(key.len, sizeof(uint32_t));
    size_t first = MIN(get_big_endian(key.data + both, key.len - both), both);
    struct arena arena = {0};
    struct resource_request *request;

    HASH_FIND(hh, requests->table, key.data, key.len, request);
    if (request) {
        request->references++;
        return request;
    }

    const Resources *wanted =
        codec_unpack(&arena, &resources__descriptor, blob_of(key.data, first));
    const Reach *reach =
        codec_unpack(&arena, &reach__descriptor, blob_of(key.data + first, both - first));

    request = wanted && reach ? request_get(requests, wanted, reach) : NULL;
    arena_free(&arena);
    return request;
}

struct resource_request *request_at_site(struct request_table *requests,
                                         const struct resource_request *request, const char *site)
{
    Reach reach = *request->reach;

    reach.sites = (char **)&site;
    reach.n_sites = 1;
    return request_get_for_new_job(requests, *request->wanted, &reach);
}

struct resource_request *request_outline(struct request_table *requests,
                                         struct resource_request *request)
{
    if (request->outline)
        return request->outline;

    Resources wanted = RESOURCES__INIT;
    Reach reach = REACH__INIT;

    wanted.gpus = request->wanted->gpus;
    wanted.gpu_model = request->wanted->gpu_model;
    wanted.partition = request->wanted->partition;
    wanted.qos = request->wanted->qos;
    wanted.account = request->wanted->account;
    reach.origin = request->reach->origin;
    reach.sites = request->reach->sites;
    reach.n_sites = request->reach->n_sites;
    request->outline = request_get(requests, &wanted, &reach);
    /* A request that is its own outline must not keep itself alive. */
    request->references -= request->outline == request;
    return request->outline;
}

const struct qos *request_qos(const struct resource_request *request, const struct site *site)
{
    return rules_qos_for(site->rules, request->wanted->qos);
}

static void request_free(struct request_table *requests, struct resource_request *request)
{
    /* NOLINTNEXTLINE(clang-analyzer-core.NullDereference): it cannot see the table's invariant */
    HASH_DEL(requests->table, request);
    VEC_FREE(request->candidates);
    VEC_FREE(request->exclusions);
    VEC_FREE(request->listed_nodes);
    free(request->obstacle);
    arena_free(&request->arena);
    free(request);
}

void request_release(struct request_table *requests, struct resource_request *request)
{
    struct resource_request *outline = request->outline;

    if (--request->references)
        return;
    if (outline && outline != request && !--outline->references)
        request_free(requests, outline);
    request_free(requests, request);
}
