_target_: proxlab.solvers.dual_pgd.DualPGD
depth: ${depth}
momentum: false
restart: false
