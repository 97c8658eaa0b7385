/*
 * Where the systemd services keep their files. The units in tools/packaging must agree with this.
 */
#pragma once

#define SERVICES_FOLDER "/etc/gpool"

struct service {
    const char *name; /* the name of both the unit and its program */
    const char *state;
    const char *options; /* the unit's EnvironmentFile */
};

static const struct service broker_service = {"gpool-broker", "/var/lib/gpool",
                                              SERVICES_FOLDER "/broker.env"};
static const struct service worker_service = {"gpool-worker", "/var/lib/gpool-worker",
                                              SERVICES_FOLDER "/worker.env"};
