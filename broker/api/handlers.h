/*
 * The handlers: one function for each message that the broker accepts. broker/routes.c has checked
 * the sender's role before a handler runs. A handler checks the rest, changes the core and the
 * store, and answers with reply() or refuse(), or defers the answer (service/deferred_replies.h).
 *
 * The handlers are in four folders below this one, which may not use each other. This folder holds
 * what they share. This folder may use broker/service and all that it uses; so may those four.
 */
#pragma once

#include "broker/api/request.h"

/* api/auth: connections, joining, sites and revocation. */
void handle_invite(const struct request *request);
void handle_invite_site(const struct request *request);
void handle_join(const struct request *request);
void handle_set_local_login(const struct request *request);
void handle_find_members(const struct request *request);
void handle_revoke_site(const struct request *request);
void handle_announce_move(const struct request *request);
void handle_absent_members(const struct request *request);
void handle_hello(const struct request *request);
void handle_heartbeat(const struct request *request);
void handle_goodbye(const struct request *request);
void handle_present_ticket(const struct request *request);
void handle_site_policy(const struct request *request);
void handle_list_sites(const struct request *request);
void handle_read_keys(const struct request *request);
void handle_change_keys(const struct request *request);
void handle_grant_pair_keys(const struct request *request);

/* api/jobs: submitting, controlling, listing and following jobs. */
void handle_control(const struct request *request);
void handle_release_restored(const struct request *request);
void handle_open_files(const struct request *request);
void handle_read_endings(const struct request *request);
void handle_read_log(const struct request *request);
void handle_log(const struct request *request);
void handle_list_jobs(const struct request *request);
void handle_show(const struct request *request);
void handle_why(const struct request *request);
void handle_read_queue_snapshot(const struct request *request);
void handle_requeue(const struct request *request);
void handle_find_service(const struct request *request);
void handle_submit(const struct request *request);
void handle_tunnel_request(const struct request *request);
void handle_tunnel_reply(const struct request *request);
void handle_seen(const struct request *request);
void handle_wait(const struct request *request);
void handle_watch(const struct request *request);

/* api/nodes: what workers send, and requests about nodes and GPUs. */
void handle_control_node(const struct request *request);
void handle_outcome(const struct request *request);
void handle_list_nodes(const struct request *request);
void handle_list_gpus(const struct request *request);
void handle_summarize(const struct request *request);
void handle_reconcile(const struct request *request);
void handle_registration(const struct request *request);
void handle_report(const struct request *request);
void handle_check_account(const struct request *request);

/* api/admin: rules, users, reservations, money and backups. */
void handle_read_backup(const struct request *request);
void handle_credit(const struct request *request);
void handle_confirm_entries(const struct request *request);
void handle_read_ledger(const struct request *request);
void handle_list_reservations(const struct request *request);
void handle_reserve(const struct request *request);
void handle_load_rules(const struct request *request);
void handle_reload(const struct request *request);
void handle_read_rules(const struct request *request);
void handle_ask_quote(const struct request *request);
void handle_read_usage(const struct request *request);
void handle_list_users(const struct request *request);

/* api/move: moving a site to or from this broker. */
void handle_depart(const struct request *request);
void handle_read_export(const struct request *request);
void handle_unfetched_jobs(const struct request *request);
void handle_arrive(const struct request *request);
