needs = [tools_submit]
tools_slurm_lib = static_library('tools-slurm',
  'columns.c', 'duration.c', 'job_values.c', 'mpi_check.c', 'names.c', 'node_values.c',
  'partitions.c', 'rank_input.c', 'rank_streams.c', 'ranks.c', 'sacct.c', 'sacctmgr.c', 'sbatch.c',
  'scancel.c', 'scontrol.c', 'scontrol_show.c', 'selection.c', 'sinfo.c', 'squeue.c', 'srun.c',
  'step.c', 'step_share.c',
  dependencies: needs, kwargs: folder_library)
tools_slurm = declare_dependency(link_with: tools_slurm_lib, dependencies: needs)
