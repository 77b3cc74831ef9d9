_target_: proxlab.solvers.pgd.ProximalGradient
depth: ${depth}
start: pinv # or zero
