/* Tells the core what each site lends to the others, as their site policies say. */
#pragma once

#include "broker/service/broker.h"

/* Leaves out loans to a site that is revoked, or whose key is not the one that the loan names. */
void loans_apply(struct broker *broker);
