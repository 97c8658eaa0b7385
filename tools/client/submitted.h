/*
 * Remembers which id the broker gave to each of the user's submissions. The broker chooses the ids,
 * so without this it could answer a question about one job with the genuine results of another.
 */
#pragma once

#include "tools/client/client.h"

/* The job is accepted by now, so a failure to write this down is not reported. */
void submitted_note(const struct client *client, uint64_t first_id, uint32_t count,
                    struct hash request);
bool submitted_is_noted(const struct client *client, uint64_t job_id);
/* Returns false if the user's notes show that this id belongs to another signed job. */
bool submitted_agrees(const struct client *client, uint64_t job_id, struct hash request,
                      uint32_t position);
