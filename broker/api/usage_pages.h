/*
 * Lists the attempts that have run, pruned or not. The client adds them up for reports and audits.
 */
#pragma once

#include "broker/service/broker.h"

/*
 * Returns the next page of the attempts that the caller may see, in the broker's arena. `jobs_read`
 * gets the number of jobs that were looked at for it.
 */
UsagePage *usage_page(struct broker *broker, const Principal *caller, const UsageQuery *query,
                      size_t *jobs_read);
/*
 * A person sees their own attempts, and those that an account of theirs paid for. An operator sees
 * their site's users everywhere, and everyone on their site's nodes.
 */
bool usage_is_open_to(struct broker *broker, const Principal *caller, const UsageRow *row);
/* Returns whether the row passes the query's filters. */
bool usage_is_asked_for(struct store *store, const UsageQuery *query, const Principal *caller,
                        const UsageRow *row);
