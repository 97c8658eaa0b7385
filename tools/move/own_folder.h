/* Choices about the folder and the address of the broker that a site leaves for. */
#pragma once

#include "base/os/address.h"

/* Fails unless the folder is absent, is empty, or is one that a broker has used. */
bool own_folder_check(const char *state, struct error *error);
/*
 * Returns where the broker listens if the operator does not say. It is open to other machines
 * unless the members are on this one, as `advertise` shows or else their present broker's address.
 * Its port is that of `advertise`, or the usual one, or if that is taken a free one.
 */
struct address_text own_folder_default_listen(const char *present_address, const char *advertise);
