/*
 * The `gpool` program. main.c finds the subcommand, and most other files here are one subcommand
 * or a few related ones: they parse options, ask the broker, and print its answer. The subcommands
 * that the Slurm front ends share (submit, run, fetch, logs and shell) are in tools/submit.
 *
 * To add a subcommand, declare it here and list it in the menu in main.c or admin.c.
 *
 * This folder may use tools/print, client, files, jobspec, daemons, move and submit, and base and
 * proto.
 */
#pragma once

#include "tools/submit/context.h"

/* The grid. */
command command_admin, command_down, command_gpus, command_join, command_nodes,
    command_reservations, command_rules, command_setup, command_sites, command_status, command_up;
/* Jobs. */
command command_cancel, command_forward, command_hold, command_queue, command_release,
    command_serve, command_show, command_wait, command_why;
/* Money. */
command command_balance, command_cost, command_usage;
/* The subcommands of `gpool admin`. */
command command_audit, command_statement, command_backup, command_credit, command_drain,
    command_invite, command_leave, command_lend, command_lost, command_notice, command_reload,
    command_reserve, command_resume, command_revoke, command_seal, command_trust;
