/*
 * The worker writes one of these bytes to gpool-probe's standard input, and reads a message from
 * its standard output, after the message's length in four bytes.
 */
#pragma once

enum {
    PROBE_ASK_TOPOLOGY = 'T',
    PROBE_ASK_GPUS = 'G',
    PROBE_LENGTH_BYTES = 4
};
