/*
 * Dependencies. A gate keeps one or more jobs of a submission waiting, and has a watch for each of
 * their prerequisites. A watch takes its verdict from a tracker (trackers.h), and adds a delay.
 */
#pragma once

#include "broker/core/jobs/dependency_trackers.h"

/* For such a job: "its dependency can never be met, since job 4 ended as FAILED", or the like. */
const char *dependency_sets_cause(const struct core *core, struct arena *arena,
                                  const struct job *job);

/* Lets through the jobs whose gates have opened, and cancels those that asked for it otherwise. */
void dependency_sets_review(struct core *core, int64_t now_us);
int64_t dependency_sets_next_us(const struct core *core);
void dependency_set_detach(struct core *core, struct job *job);

void dependency_sets_add(struct core *core, uint64_t first_id, const Prerequisites *prerequisites,
                         int64_t now_us);
