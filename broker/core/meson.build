core_needs = [libm, types]
core_lib = static_library('core',
  'alternatives.c', 'attempts.c', 'availability.c', 'banks.c', 'billing.c', 'bookings.c',
  'cluster.c', 'core.c', 'deadlines.c', 'demand.c', 'errand.c', 'faster.c', 'fit.c', 'forecast.c',
  'gates.c', 'headroom.c', 'lending.c', 'lifecycle.c', 'measures.c', 'minmin.c', 'misfit.c',
  'namesakes.c', 'nodes.c', 'obstacles.c', 'offers.c', 'other_sites.c', 'pass.c', 'placement.c',
  'plan.c', 'plans.c', 'policy.c', 'preempt.c', 'queue.c', 'quotas.c', 'reasons.c', 'recall.c',
  'reserve.c', 'rules.c', 'run_times.c', 'schedule.c', 'search/descent.c', 'search/etc.c',
  'search/evolution.c', 'search/genetic.c', 'search/heuristics.c', 'search/polish.c',
  'search/prices.c', 'search/quantum.c', 'search/search.c', 'sites.c', 'steering.c', 'trackers.c',
  'travel.c', 'turns.c', 'why.c',
  dependencies: core_needs)
core = declare_dependency(link_with: core_lib, dependencies: core_needs)
