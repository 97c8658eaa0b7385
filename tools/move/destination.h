/*
 * The broker to which a site moves. It is either that of another grid, reached with a site's token,
 * or the site's own, which this runs on its state folder for as long as the move takes.
 */
#pragma once

#include "tools/client/client.h"

struct own_broker {
    const char *state;
    const char *site;
    const char *listen, *advertise; /* NULL unless the operator gave them */
    const char *default_listen;
};

struct destination {
    struct own_broker own; /* `state` is NULL for another grid's broker */
    pid_t pid;             /* of the site's own broker, once it has been started */
    int fd;
    struct client client; /* for another grid's broker; it acts with the token's key */
    bool has_refused;     /* the last request failed because of the broker's answer */
};

/* Neither of these reaches the broker yet. Both borrow their arguments. */
void destination_of_token(struct destination *destination, const Token *token);
void destination_of_folder(struct destination *destination, struct own_broker own);
/* Returns false if asking the broker anything would first create its folder. */
bool destination_exists(const struct destination *destination);
/* Returns NULL on failure. The reply's `grid` says how members reach the broker. */
const Arrival *destination_ask(struct destination *destination, struct arena *arena,
                               const ArrivalRequest *request, struct error *error);
/* Waits until the site's own broker has released its folder. */
void destination_close(struct destination *destination);
