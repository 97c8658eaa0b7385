/* The HTTP server and its routes. No route changes anything, and each needs the token. */
#pragma once

#include "tools/view/subscription.h"
#include "tools/web/history.h"

struct server {
    struct subscription *subscription;
    struct buffer page, policy;
    struct history history;
    struct MHD_Daemon *daemon;
};

/* Set `subscription` first. The server takes over the listening socket `fd`. */
bool server_start(struct server *server, int fd, struct error *error);
void server_stop(struct server *server);
