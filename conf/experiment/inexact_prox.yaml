# @package _global_
# The error of the inner prox in each layer. pgd_ista is lpgd_lpgd before training.
depth: 20
probes:
  inner_error:
    _target_: proxlab.runner.tv_probes.inner_error
  inner_depth:
    _target_: proxlab.runner.tv_probes.inner_depth
hydra:
  sweeper:
    params:
      solver: pgd_ista,lpgd_lpgd,lpgd_lpgd_plain
      solver.inner_depth: 20,50
      lam: 0.1,0.8
