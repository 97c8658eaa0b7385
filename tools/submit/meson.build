needs = [tools_jobspec]
tools_submit_lib = static_library('tools-submit',
  'arguments.c', 'await.c', 'context.c', 'destination.c', 'fetch.c', 'fetch_report.c', 'follow.c',
  'group_counts.c', 'input.c', 'interactive.c', 'price.c', 'request_json.c', 'run.c', 'shell.c',
  'submit.c',
  dependencies: needs, kwargs: folder_library)
tools_submit = declare_dependency(link_with: tools_submit_lib, dependencies: needs)
