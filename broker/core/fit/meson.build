needs = [core_queue, core_search]
core_fit_lib = static_library('core-fit',
  'accounts.c', 'admission.c', 'backfill.c', 'fit.c', 'forecast.c', 'headroom.c', 'job_query.c',
  'lending.c', 'limits.c', 'locality.c', 'never_fits.c', 'node_filter.c', 'prices.c',
  'reservation_plan.c', 'reservations.c', 'site_causes.c',
  dependencies: needs, kwargs: folder_library)
core_fit = declare_dependency(link_with: core_fit_lib, dependencies: needs)
