/* Reads the headings and the settings of a rules file into a struct config. */
#pragma once

#include "broker/config/keys.h"

/* `heading` is the text between the brackets. The function may modify it. */
bool section_open(struct config *config, char *heading, struct section *section,
                  struct error *error);
bool section_set(struct config *config, const struct section *section, const char *key,
                 const char *value, struct error *error);
/*
 * Call it after the last line. It fills in the defaults that depend on other settings, and checks
 * the file as a whole. On failure, it sets `key` to the one at fault.
 */
bool settings_complete(struct config *config, const char **key, struct error *error);
