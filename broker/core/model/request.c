#include "broker/core/model/request.h"

static void look_up_qos(const struct rules *rules, struct resource_request *request)
{
    static const struct qos none = {"", ""};
    const char *meaning = rules_alias(rules, ALIAS_QOS, request->wanted->qos);
    const struct qos *named = rules_qos(rules, meaning ? meaning : request->wanted->qos);
    const struct qos *qos = named ? named : rules_qos(rules, rules->default_qos);

    request->rules = rules;
    request->qos = qos ? qos : &none;
    request->qos_index = qos ? (size_t)(qos - rules->qos.items) : MOST_QOS;
}

void request_table_review(struct request_table *requests)
{
    for (struct resource_request *request = requests->table; request; request = request->hh.next)
        look_up_qos(requests->rules, request);
}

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
        look_up_qos(requests->rules, request);
        HASH_ADD_KEYPTR(hh, requests->table, packed.data, packed.len, request);
    }
    request->references++;
    return request;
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

void request_release(struct request_table *requests, struct resource_request *request)
{
    if (--request->references)
        return;
    HASH_DEL(requests->table, request);
    VEC_FREE(request->candidates);
    VEC_FREE(request->exclusions);
    VEC_FREE(request->listed_nodes);
    free(request->obstacle);
    arena_free(&request->arena);
    free(request);
}
