/* The routes. All of them only read, and each needs the token. */
#pragma once

#include "tools/view/subscription.h"
#include "tools/web/history.h"

struct server {
    struct subscription *subscription;
    struct buffer page, policy;
    struct history history;
    struct MHD_Daemon *daemon;
};

/* Give it the feed first. It takes the listening socket over. */
bool server_start(struct server *server, int fd, struct error *error);
void server_stop(struct server *server);
