/* How many entries the lists of a QueueSnapshot have for each job. */
#pragma once

enum {
    QUEUE_SNAPSHOT_KEY_PARTS = 4,
    QUEUE_SNAPSHOT_LABELS = 3,
    QUEUE_SNAPSHOT_FIGURES = 4
};
