/*
 * The records of the sites that are moving here, and the work that the broker does on them without
 * being asked: it installs the pages of a committed move, and removes those of an abandoned one.
 */
#pragma once

#include "broker/db/db.h"
#include "broker/service/broker.h"

/* Returns a record at STAGE_NONE if no site of this name has ever begun to come. */
Arrival *staging_load_arrival(struct broker *broker, const char *site);
void staging_save_arrival(struct broker *broker, const Arrival *arrival);
/* Returns NULL unless some of the site is staged. */
StagedSite *staging_load_site(struct broker *broker, const char *site);
void staging_save_site(struct broker *broker, const char *site, const StagedSite *staged);
bool arrival_is_committed(const Arrival *arrival);

/*
 * Installs or removes one staged page. Returns the wall time at which to call it again, which may
 * be NEVER_US. Saving an Arrival sets `broker->arrivals_us`, since that can leave such work.
 */
int64_t arrivals_step(struct broker *broker);
/* Fails while a site of this name, or with NULL of any name, has begun to come but is not here. */
bool arrivals_are_settled(struct store *store, const char *site, struct error *error);
/* Returns whether the site has come into this store as its first site. */
bool arrival_is_of_first_site(struct store *store, const char *site);
