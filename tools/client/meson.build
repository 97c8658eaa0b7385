needs = [proto_net, threads]
tools_client_lib = static_library('tools-client',
  'absent_members.c', 'local_names.c',
  'client.c', 'endings.c', 'group_endings.c', 'invitations.c', 'job_details.c', 'job_greeting.c',
  'job_list.c', 'key_changes.c', 'known_sites.c', 'loan_zone.c', 'node_order.c', 'queue_rows.c',
  'queue_snapshot.c', 'receipts.c', 'sealing_keys.c', 'signed_job.c', 'sites.c', 'subcommand.c',
  'submitted.c', 'system_tools.c', 'tunnel.c',
  dependencies: needs, kwargs: folder_library)
tools_client = declare_dependency(link_with: tools_client_lib, dependencies: needs)
