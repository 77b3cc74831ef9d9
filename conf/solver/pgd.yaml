_target_: proxlab.solvers.tv.pgd.ProximalGradient
depth: ${depth}
start: pinv # or zero
