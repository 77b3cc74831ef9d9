# @package _global_
# The F-FPN paper's comparison on ellipses, at budgets that suit two cores. docs/ct.md has the full scale.
defaults:
  - override /data: ellipses
  - override /solver: ffpn

data:
  n_val: 4
  n_test: 8
probes:
  training_memory:
    _target_: proxlab.runner.ct_probes.training_memory
hydra:
  sweeper:
    params:
      solver: fbp,fbp_tuned,tvs,tvm,tv,unrolled,ffpn_paper,ffpn
