_target_: proxlab.solvers.ct.tvs.TVSuperiorisation
depth: ${depth}
default_depth: 20
weight: null # the length of the first step down TV; null tunes it
decay: null # step k is exp(-decay·k) times as long; null tunes it
