needs = [core_jobs]
core_schedule_lib = static_library('core-schedule',
  'batch_plan.c', 'batch_plans.c', 'batch_turn.c', 'pass.c', 'placement.c', 'plan_slots.c',
  'preempt.c', 'schedule.c', 'search_task.c', 'wait_for_faster.c',
  dependencies: needs, kwargs: folder_library)
core_schedule = declare_dependency(link_with: core_schedule_lib, dependencies: needs)
