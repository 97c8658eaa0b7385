/* A thread that subscribes to the broker, and makes a new view whenever the grid has changed. */
#pragma once

#include "proto/auth/member.h"
#include "tools/view/view.h"

struct subscription;

/* Fails unless the broker answers now. Later it outwaits any absence. */
struct subscription *subscription_open(struct error *error);
void subscription_close(struct subscription *subscription);

/* Who is looking. */
const struct member *subscription_member(const struct subscription *subscription);
/* An eventfd that turns readable with each new view or trouble. Its user reads it empty. */
int subscription_fd(const struct subscription *subscription);
/* The newest view, to be released. `trouble` says why it is out of date, or is empty. Any thread
 * may call it. */
struct view *subscription_view(struct subscription *subscription, struct error *stale_reason);
