/* Removes reservations, from both the core and the store. */
#pragma once

#include "broker/service/broker.h"

enum {
    SITE_MOST_RESERVATIONS = 256,
    RESERVATION_LIST_MOST_BYTES = 4096
};

/* Returns false if no reservation has this name. */
bool reservations_delete(struct broker *broker, const char *name);
/* Removes those that have ended. */
void reservations_delete_past(struct broker *broker);
/* Removes all that a site's operators have made. The site must not be the first site. */
void reservations_delete_of_site(struct broker *broker, const char *site);
