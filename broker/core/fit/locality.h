/*
 * Where a job's files are: which nodes lack its directory or the disk space for its files, and how
 * long it takes to copy them to each node.
 */
#pragma once

#include "broker/core/fit/fit_query.h"
#include "broker/core/model/state.h"

/*
 * Returns how long it would take to get the job to the node, given the site's link and its cache.
 */
int64_t locality_time_us(const struct resource_request *request, const struct node *node);
bool locality_lacks_directory(const struct fit_query *query, const struct node *node);
/* Notes that the job's node could not see its directory. The node is tried again later. */
void locality_note_no_directory(struct core *core, struct job *job, int64_t now_us);
bool locality_lacks_disk_space(const struct fit_query *query, const struct node *node);
/* Notes that the job's node had no space for its files or its output. It is tried again later. */
void locality_note_no_disk_space(struct core *core, struct job *job, const char *cause,
                                 int64_t now_us);
/* Returns when the next such node is due to be tried again, or NEVER_US. */
int64_t locality_next_try_us(const struct fit_query *query);
