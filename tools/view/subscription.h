/* A thread that subscribes to the broker, and publishes a new view whenever the grid changes. */
#pragma once

#include "proto/auth/member.h"
#include "tools/view/view.h"

struct subscription;

/*
 * Reads the first view, and fails if the broker does not answer. After that, the subscription
 * reconnects by itself for as long as the broker is away.
 */
struct subscription *subscription_open(struct error *error);
void subscription_close(struct subscription *subscription);

/* Returns the user whose view of the grid it is. */
const Claim *subscription_user(const struct subscription *subscription);
/*
 * Returns an eventfd that becomes readable after each new view, and after each failure to get one.
 * The caller resets it by reading it.
 */
int subscription_fd(const struct subscription *subscription);
/*
 * Returns the newest view, which the caller must release. `stale_reason` is set to why that view is
 * out of date, or is left empty. Any thread may call this.
 */
struct view *subscription_view(struct subscription *subscription, struct error *stale_reason);
