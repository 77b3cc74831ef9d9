# @package _global_
# The heart of experiment=simulation, in a minute or two.
hydra:
  sweeper:
    params:
      solver: lpgd_taut,lista,exact,ista,fista,pgd,apgd
      lam: 0.1,0.8
