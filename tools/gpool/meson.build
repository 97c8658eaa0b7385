needs = [tools_daemons, tools_move, tools_submit]
tools_gpool_lib = static_library('tools-gpool',
  'admin.c', 'audit.c', 'backup.c', 'balance.c', 'control.c', 'cost.c', 'down.c', 'drain.c',
  'forward.c', 'invite.c', 'job_texts.c', 'join.c', 'ledger_check.c', 'nodes.c', 'queue.c',
  'move.c', 'reload.c', 'seal.c',
  'reservations.c', 'revoke.c', 'rules.c', 'serve.c', 'setup.c', 'show.c', 'sites.c', 'status.c',
  'statement.c', 'statement_print.c', 'statement_proofs.c', 'statement_read.c', 'statement_sums.c',
  'trust.c', 'up.c', 'up_plan.c', 'usage.c', 'usage_amounts.c', 'usage_report.c', 'why.c',
  'notice.c',
  dependencies: needs, kwargs: folder_library)
tools_gpool = declare_dependency(link_with: tools_gpool_lib, dependencies: needs)
