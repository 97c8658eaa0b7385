/* Recognizes the files and folders in which programs usually keep passwords, tokens and keys. */
#pragma once

#include "proto/files/walk.h"

/* Whether the entry looks secret, judging by its path and, for a small file, by its contents. */
bool secrets_match(const struct walk_entry *entry);
