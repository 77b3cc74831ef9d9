_target_: proxlab.solvers.ista.ISTA
depth: ${depth}
start: pinv # or zero
