/* The single records of TABLE_META, which describe the broker itself. */
#pragma once

#include "broker/db/db.h"

/* Fills in zeros for a record that has never been saved. */
void meta_load(struct store *store, Counters *counters, RestoreRecord *restore);
void meta_save_counters(struct store *store, const Counters *counters);
void meta_save_restore(struct store *store, const RestoreRecord *restore);

/* Returns the addresses that the broker last used, or NULL before its first start. */
const BrokerRecord *meta_load_addresses(struct store *store, struct arena *arena);
void meta_save_addresses(struct store *store, const BrokerRecord *addresses);

/* Returns NULL while local login is off. */
const LocalLogin *meta_load_local_login(struct store *store, struct arena *arena);
/* A record without a seed turns local login off. */
void meta_save_local_login(struct store *store, const LocalLogin *login);
