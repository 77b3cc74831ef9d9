defaults:
  - submitit_slurm

submitit_folder: ${hydra.sweep.dir}/%j
timeout_min: 240
cpus_per_task: 2
gpus_per_node: ${gpus_for:${trainer.accelerator},${trainer.devices}}
stderr_to_stdout: true
max_num_timeout: 20 # a job that runs out of time goes back in the queue, and resumes
additional_parameters:
  requeue: true # and so does one that is pre-empted
