# @package _global_
# The synthesis, analysis, dual and primal-dual algorithms on a square A.
depth: 1000
data:
  n: 200
  k: 40
  m: 40
  nonzeros: 4
hydra:
  sweeper:
    params:
      solver: exact,ista,fista,pgd,apgd,dual_pgd,dual_apgd,condat_vu,admm
      lam: 0.1,0.8
