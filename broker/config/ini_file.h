/* INI files as people type them, with errors that name the line. A thin layer over inih. */
#pragma once

#include "base/error.h"

struct ini_reader {
    void *context;
    /* `heading` is what stands between the brackets, and may be changed. */
    bool (*open_section)(void *context, char *heading, struct error *error);
    bool (*set)(void *context, const char *key, const char *value, struct error *error);
    /* Checks what no single line can, and names the key at fault. May be NULL. */
    bool (*complete)(void *context, const char **key, struct error *error);
    /* The key whose value is for a shell, and so keeps the quotes within it. May be NULL. */
    const char *command_key;
};

bool ini_file_read(const char *path, struct ini_reader reader, struct error *error);
/* Drops all quotes, which only a command has a use for, and the surrounding blanks. */
char *setting_bare(char *text);
