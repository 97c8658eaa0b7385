/* Reads INI files with inih. It forgives quotes and indentation, and its errors name the line. */
#pragma once

#include "base/error.h"

enum {
    INI_FILE_MOST_BYTES = 1024 * 1024
};

struct ini_reader {
    void *context;
    /* `heading` is the text between the brackets. The function may modify it. */
    bool (*open_section)(void *context, char *heading, struct error *error);
    bool (*set)(void *context, const char *key, const char *value, struct error *error);
    /* May be NULL. Checks the file as a whole; on failure, it sets `key` to the one at fault. */
    bool (*complete)(void *context, const char **key, struct error *error);
    /* May be NULL. The value of this key is a shell command, so the quotes inside it are kept. */
    const char *command_key;
};

bool ini_file_read(const char *path, struct ini_reader reader, struct error *error);
/* `name` stands for the text in an error. */
bool ini_text_read(const char *name, const char *text, struct ini_reader reader,
                   struct error *error);
/* Removes all quotes and the surrounding blanks from the text, in place. */
char *setting_bare(char *text);
