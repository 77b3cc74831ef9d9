# @package _global_
# One network for every lam, against one network a lam.
depth: 10
probes:
  across_lam:
    _target_: proxlab.runner.tv_probes.across_lam
    low: 0.05
    high: 0.9
    count: 18
hydra:
  sweeper:
    params:
      solver: apgd,lpgd_one_lam,lpgd_any_lam
      lam: 0.1,0.4,0.8
