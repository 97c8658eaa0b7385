/* A thread that subscribes to the broker, and makes a new view whenever the grid has changed. */
#pragma once

#include "proto/auth/member.h"
#include "tools/view/view.h"

struct feed;

/* Fails unless the broker answers now. Later it outwaits any absence. */
struct feed *feed_open(struct error *error);
void feed_close(struct feed *feed);

/* Who is looking. */
const struct member *feed_member(const struct feed *feed);
/* An eventfd that turns readable with each new view or trouble. Its user reads it empty. */
int feed_fd(const struct feed *feed);
/* The newest view, to be released. `trouble` says why it is out of date, or is empty. Any thread
 * may call it. */
struct view *feed_view(struct feed *feed, struct error *trouble);
