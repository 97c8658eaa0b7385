/*
 * Turns the staged pages of a committed site into the broker's own records. The site counts as
 * revoked meanwhile, so none of its members can connect before all of it is there. Nothing here can
 * fail, since the pages were checked when they came.
 */
#pragma once

#include "broker/db/db.h"
#include "broker/service/broker.h"

/* Takes the site's name. Call it in the commit that makes the site this broker's. */
void install_begin(struct broker *broker, const Arrival *arrival);
void install_page(struct broker *broker, const Arrival *arrival, StagedSite *staged,
                  const SitePage *page);
/* Puts the site's policy, rules and balances into force, and lets its members in. */
void install_finish(struct broker *broker, const Arrival *arrival, const StagedSite *staged);
