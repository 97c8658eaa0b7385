#include "broker/db/meta.h"

#include "proto/auth/keys.h"

/* These keys are in every store and backup, so they cannot change. */
#define COUNTERS_KEY key_of_text("counters")
#define RESTORE_KEY key_of_text("restore")
#define ADDRESSES_KEY key_of_text("broker")
#define LOCAL_LOGIN_KEY key_of_text("local")

void meta_load(struct store *store, Counters *counters, RestoreRecord *restore)
{
    struct arena arena = {0};
    const Counters *stored =
        store_load(store, TABLE_META, COUNTERS_KEY, &arena, &counters__descriptor);
    const RestoreRecord *last =
        store_load(store, TABLE_META, RESTORE_KEY, &arena, &restore_record__descriptor);

    *counters = stored ? *stored : (Counters)COUNTERS__INIT;
    *restore = last ? *last : (RestoreRecord)RESTORE_RECORD__INIT;
    /* Unknown fields would point into the arena. */
    counters->base.n_unknown_fields = restore->base.n_unknown_fields = 0;
    arena_free(&arena);
}

void meta_save_counters(struct store *store, const Counters *counters)
{
    store_save(store, TABLE_META, COUNTERS_KEY, counters);
}

void meta_save_restore(struct store *store, const RestoreRecord *restore)
{
    store_save(store, TABLE_META, RESTORE_KEY, restore);
}

const BrokerRecord *meta_load_addresses(struct store *store, struct arena *arena)
{
    return store_load(store, TABLE_META, ADDRESSES_KEY, arena, &broker_record__descriptor);
}

void meta_save_addresses(struct store *store, const BrokerRecord *addresses)
{
    store_save(store, TABLE_META, ADDRESSES_KEY, addresses);
}

const LocalLogin *meta_load_local_login(struct store *store, struct arena *arena)
{
    const LocalLogin *login =
        store_load(store, TABLE_META, LOCAL_LOGIN_KEY, arena, &local_login__descriptor);

    return login && login->seed.len == KEY_BYTES ? login : NULL;
}

void meta_save_local_login(struct store *store, const LocalLogin *login)
{
    store_save(store, TABLE_META, LOCAL_LOGIN_KEY, login);
}
