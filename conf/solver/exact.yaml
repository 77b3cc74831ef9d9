_target_: proxlab.solvers.exact.Exact
depth: ${depth}
