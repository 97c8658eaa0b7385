# The broker's core uses this folder and does no I/O, so base/os must stay out of this list.
needs = [base_parse, protobuf_c]
proto_model_lib = static_library('proto-model',
  'codec.c', 'constraint.c', 'cost.c', 'gpu_model.c', 'gpu_vendor.c', 'inventory.c',
  'job_checks.c', 'job_spec.c', 'loan.c', 'money.c', 'names.c', schema,
  dependencies: needs, kwargs: folder_library)
proto_model = declare_dependency(link_with: proto_model_lib, sources: schema_headers, dependencies: needs)
