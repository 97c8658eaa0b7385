/* The limit on the rules file that `gpool admin reload FILE` sends to the broker. */
#pragma once

enum {
    RULES_FILE_MOST_BYTES = 256 * 1024
};
