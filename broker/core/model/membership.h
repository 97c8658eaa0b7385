/*
 * A user's groups, QoS and accounts at one site. A site may list thousands of members and a pass
 * asks about every job that it tries, so the lists are read once for each user and version of the
 * rules.
 */
#pragma once

#include "broker/core/model/job.h"

/* Whether a list of users and of the site's groups includes the user. */
bool user_is_listed(const struct user *user, const struct site *site, const char *list);
bool user_may_use_qos(const struct user *user, struct site_qos where);
/* These are groups_named_account and groups_account, with the site's groups. */
const char *user_named_account(const struct user *user, const struct site *site, const char *name);
const char *user_account(const struct user *user, const struct site *site, const char *named);
void user_free_memberships(struct user *user);
