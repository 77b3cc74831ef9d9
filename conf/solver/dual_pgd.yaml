_target_: proxlab.solvers.tv.dual_pgd.DualPGD
depth: ${depth}
momentum: false
restart: false
