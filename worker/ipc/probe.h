/*
 * The protocol between a worker and gpool-probe. The worker writes a question of one byte to the
 * probe's standard input. The probe answers on its standard output with a length, in four
 * big-endian bytes, and then a Topology or a Probe message (proto/probe.proto).
 */
#pragma once

enum {
    PROBE_ASK_TOPOLOGY = 'T',
    PROBE_ASK_GPUS = 'G',
    PROBE_LENGTH_BYTES = 4
};
