/*
 * gpool-broker --receive-site, which 'gpool admin leave' runs to fill the state folder of a site's
 * own broker. It answers the same requests as a broker that a site joins, but on its standard
 * input and output, and opens no port.
 */
#pragma once

#include "broker/service/broker.h"

/*
 * Answers until its input ends. `busy` is NULL if this process has the folder's lock. Otherwise it
 * says who has, and only the question of how far the site has come is answered.
 */
bool receive_site(struct broker *broker, const char *state, const char *site, const char *busy,
                  struct error *error);
