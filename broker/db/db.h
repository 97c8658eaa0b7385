/*
 * Typed reads and writes of the broker's store. Functions here take a store, and an arena for
 * whatever they return; none of them knows the running broker. Unless it says otherwise, a function
 * does not commit.
 *
 * This folder may use the core's public headers, store, proto and base.
 */
#pragma once

#include "proto/export.pb-c.h"
#include "proto/records.pb-c.h"
#include "proto/wire.pb-c.h"
#include "store/broker_tables.h"
