needs = [worker_exec, worker_sandbox]
worker_attempt_lib = static_library('worker-attempt',
  'accept.c', 'attempt.c', 'control.c', 'endings.c', 'finish.c', 'gpu_checks.c', 'health.c',
  'lifecycle.c', 'node_report.c', 'outcomes.c', 'sandboxes.c', 'scratch_space.c', 'stage_request.c',
  'staging.c', 'state.c', 'table.c',
  dependencies: needs, kwargs: folder_library)
worker_attempt = declare_dependency(link_with: worker_attempt_lib, dependencies: needs)
