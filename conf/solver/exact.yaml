_target_: proxlab.solvers.exact.Exact
depth: ${depth}
default_depth: 1
