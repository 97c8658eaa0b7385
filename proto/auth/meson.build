needs = [base_os, proto_model, sodium]
proto_auth_lib = static_library('proto-auth',
  'certificate.c', 'delegation.c', 'follow.c', 'job_request.c', 'keyring.c', 'keys.c', 'member.c',
  'merkle.c', 'move_notice.c', 'results.c', 'sealed_job.c', 'sealed_submission.c', 'sealing.c',
  'sealing_key.c', 'site_policy.c', 'token.c',
  dependencies: needs, kwargs: folder_library)
proto_auth = declare_dependency(link_with: proto_auth_lib, dependencies: needs)
