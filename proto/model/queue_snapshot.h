/* How many entries a Standings message has for each job. */
#pragma once

enum {
    STANDING_TURN_NUMBERS = 4,
    STANDING_LABELS = 3,
    STANDING_FIGURES = 4
};
