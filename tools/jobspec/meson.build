needs = [tools_files]
tools_jobspec_lib = static_library('tools-jobspec',
  'array.c', 'command.c', 'directives.c', 'draft.c', 'exports.c', 'flags.c', 'gres.c', 'pasted.c',
  'resources.c', 'script_kinds.c', 'script_warnings.c', 'sent_paths.c', 'shell_words.c', 'sites.c',
  'slurm_forms.c', 'spec.c',
  dependencies: needs, kwargs: folder_library)
tools_jobspec = declare_dependency(link_with: tools_jobspec_lib, dependencies: needs)
