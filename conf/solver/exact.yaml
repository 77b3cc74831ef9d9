_target_: proxlab.solvers.tv.exact.Exact
depth: ${depth}
default_depth: 1
