# @package _global_
# ‖AL‖²/‖A‖² against k. The probe does the work; the solver is only the quickest there is.
defaults:
  - override /solver: exact

probes:
  norm_ratio:
    _target_: proxlab.runner.tv_probes.norm_ratio
    sizes: [10, 18, 32, 56, 100, 178, 316, 562, 1000]
    draws: 50
