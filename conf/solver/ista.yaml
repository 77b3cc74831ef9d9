_target_: proxlab.solvers.tv.ista.ISTA
depth: ${depth}
start: pinv # or zero
