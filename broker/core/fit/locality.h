/*
 * Where a job's files are: which nodes lack its directory or the room for its files, and how long
 * its parcel takes to each.
 */
#pragma once

#include "broker/core/fit/fit_query.h"
#include "broker/core/model/state.h"

/* Until the job could start there, by the site's link and the node's cache. */
int64_t locality_time_us(const struct resource_request *request, const struct node *node);
bool locality_lacks_directory(const struct fit_query *query, const struct node *node);
/* The job's node has handed it back for that. Nodes are tried again, ever more rarely. */
void locality_note_no_directory(struct core *core, struct job *job, int64_t now_us);
bool locality_lacks_disk_space(const struct fit_query *query, const struct node *node);
/* The node has handed the job back because its snapshot or its output file did not fit. */
void locality_note_no_room(struct core *core, struct job *job, const char *cause, int64_t now_us);
/* When a node that lacked the directory or the room is next worth a try. */
int64_t locality_next_try_us(const struct fit_query *query);
