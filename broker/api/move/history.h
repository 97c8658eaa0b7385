/*
 * The history that moves with a site: the attempts that its users ran, and those that its nodes
 * ran. The new broker keeps them as pages that never change, apart from its own jobs. They follow
 * those in the usage that the site's own members read, and no other site ever sees them.
 */
#pragma once

#include "broker/db/db.h"
#include "broker/service/broker.h"

/* As a UsageQuery's `from_id`, this plus N asks for page N of the history that was brought here. */
#define HISTORY_FIRST_ID (UINT64_C(1) << 62)

/*
 * Returns the next of the attempts that ran in this grid, or NULL if this page has none. It moves
 * the cursor on, whose `number` is 0 after the last page.
 */
FormerUsage *history_export(struct broker *broker, const Principal *caller, ExportCursor *cursor);
/* Returns the `next_id` at which the site's history goes on after this many pages, or 0. */
uint64_t history_next_id(struct broker *broker, const char *site, uint64_t pages);
/* Answers a query whose `from_id` is at least HISTORY_FIRST_ID. */
UsagePage *history_page(struct broker *broker, const Principal *caller, const UsageQuery *query,
                        size_t *rows_read);
