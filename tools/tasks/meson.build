needs = [proto_tasks, tools_client, libm]
tools_tasks_lib = static_library('tools-tasks',
  'balancer.c', 'broker_call.c', 'client.c', 'histogram.c', 'replica_set.c', 'window.c',
  dependencies: needs, kwargs: folder_library)
tools_tasks = declare_dependency(link_with: tools_tasks_lib, dependencies: needs)
