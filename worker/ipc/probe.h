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

/* /dev/nvidiaN has this major, as do the driver's two control files, which every job needs. */
enum {
    NVIDIA_MAJOR = 195,
    NVIDIA_MODESET_MINOR = 254,
    NVIDIA_CONTROL_MINOR = 255
};
