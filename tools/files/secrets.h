/* Recognizes the files and folders in which programs usually keep passwords, tokens and keys. */
#pragma once

#include "proto/files/walk.h"

/* Judges by the path and, for a small file, by what is in it. */
bool secrets_match(const struct walk_entry *entry);
