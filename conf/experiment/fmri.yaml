# @package _global_
# The TV paper's fMRI figure: 8000 series of 250 frames to train on and 8000 to test.
# On real scans: data=ukbb data.path=DIR, or data=bold data.path=DIR.
defaults:
  - override /data: bold_simulated

lam: 0.1
depth: 11
data:
  lam_scale: dataset

hydra:
  sweeper:
    params:
      solver: lpgd_taut,lpgd_taut_plain,exact,pgd,apgd
      solver.start: pinv,zero
