_target_: proxlab.solvers.tv.dual_pgd.DualPGD
depth: ${depth}
momentum: true
restart: false
