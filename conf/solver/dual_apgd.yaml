_target_: proxlab.solvers.dual_pgd.DualPGD
depth: ${depth}
momentum: true
restart: false
