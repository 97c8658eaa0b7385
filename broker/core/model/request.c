#include "broker/core/model/request.h"

static void take_rules(const struct rules *rules, struct demand *demand)
{
    static const struct qos none = {"", ""};
    const char *meaning = rules_alias(rules, ALIAS_QOS, demand->wanted->qos);
    const struct qos *named = rules_qos(rules, meaning ? meaning : demand->wanted->qos);
    const struct qos *qos = named ? named : rules_qos(rules, rules->default_qos);

    demand->rules = rules;
    demand->qos = qos ? qos : &none;
    demand->qos_index = qos ? (size_t)(qos - rules->qos.items) : MOST_QOS;
}

void demands_review(struct demands *demands)
{
    for (struct demand *demand = demands->table; demand; demand = demand->hh.next)
        take_rules(demands->rules, demand);
}

/* The two packed messages, and then the size of the first. */
static blob key_of(struct arena *arena, const Resources *wanted, const Reach *reach)
{
    size_t first = resources__get_packed_size(wanted), both = first + reach__get_packed_size(reach);
    uint8_t *key = arena_alloc(arena, both + sizeof(uint32_t));

    resources__pack(wanted, key);
    reach__pack(reach, key + first);
    put_big_endian(key + both, first, sizeof(uint32_t));
    return blob_of(key, both + sizeof(uint32_t));
}

struct demand *demand_get(struct demands *demands, const Resources *wanted, const Reach *reach)
{
    static const Reach anywhere = REACH__INIT;
    struct arena arena = {0};
    blob packed = key_of(&arena, wanted, reach = reach ? reach : &anywhere);
    struct demand *demand;

    HASH_FIND(hh, demands->table, packed.data, packed.len, demand);
    if (demand) {
        arena_free(&arena);
    } else {
        demand = xcalloc(1, sizeof(*demand));
        demand->wanted = codec_clone(&arena, wanted);
        demand->reach = codec_clone(&arena, reach);
        demand->origin = *reach->origin ? sites_get(&demands->cluster->sites, reach->origin) : NULL;
        demand->arena = arena;
        demand->types_version = demand->nodes_version = demand->headroom_version = UINT64_MAX;
        take_rules(demands->rules, demand);
        HASH_ADD_KEYPTR(hh, demands->table, packed.data, packed.len, demand);
    }
    demand->holders++;
    return demand;
}

blob demand_key(const struct demand *demand)
{
    return blob_of(demand->hh.key, demand->hh.keylen);
}

struct demand *demand_of_key(struct demands *demands, blob key)
{
    size_t both = key.len - MIN(key.len, sizeof(uint32_t));
    size_t first = MIN(get_big_endian(key.data + both, key.len - both), both);
    struct arena arena = {0};
    struct demand *demand;

    HASH_FIND(hh, demands->table, key.data, key.len, demand);
    if (demand) {
        demand->holders++;
        return demand;
    }

    const Resources *wanted =
        codec_unpack(&arena, &resources__descriptor, blob_of(key.data, first));
    const Reach *reach =
        codec_unpack(&arena, &reach__descriptor, blob_of(key.data + first, both - first));

    demand = wanted && reach ? demand_get(demands, wanted, reach) : NULL;
    arena_free(&arena);
    return demand;
}

void demand_release(struct demands *demands, struct demand *demand)
{
    if (--demand->holders)
        return;
    HASH_DEL(demands->table, demand);
    VEC_FREE(demand->offers);
    VEC_FREE(demand->absences);
    free(demand->obstacle);
    arena_free(&demand->arena);
    free(demand);
}
